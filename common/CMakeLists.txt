keymill_library(km_common . km_proto OpenSSL::SSL OpenSSL::Crypto Threads::Threads nng llhttp PkgConfig::event
                PkgConfig::nghttp2 PkgConfig::yajl PkgConfig::zstd m)
target_include_directories(km_common PUBLIC "${PROJECT_SOURCE_DIR}" include ../client/include)
target_compile_definitions(km_common PUBLIC KM_VERSION="${PROJECT_VERSION}")
