keymill_library(km_common . km_proto OpenSSL::SSL OpenSSL::Crypto Threads::Threads nng llhttp PkgConfig::event
                PkgConfig::nghttp2 PkgConfig::yajl PkgConfig::zstd m ${CMAKE_DL_LIBS}
                EXCEPT net/nng/nng_workarounds.c net/http/http_client.c net/http/issuer_url.c)
target_include_directories(km_common PUBLIC "${PROJECT_SOURCE_DIR}" include ../client/include)
target_include_directories(km_common SYSTEM PRIVATE ${p11kit_INCLUDE_DIRS})
target_compile_definitions(km_common PUBLIC KM_VERSION="${PROJECT_VERSION}")

# It replaces functions of libc and of nng, so only the programs that use the nng library link it.
add_library(km_nng_workarounds OBJECT net/nng/nng_workarounds.c)
target_link_libraries(km_nng_workarounds PUBLIC km_common)

# Only the programs that call other servers depend on libcurl. The worker and libkeymill do not.
add_library(km_http_client STATIC net/http/http_client.c net/http/issuer_url.c)
target_link_libraries(km_http_client PUBLIC km_common PkgConfig::curl)
