add_subdirectory(console)

keymill_library(km_client lib km_common)

# libkeymill.so.1. It is never unloaded, because a host may unload it with a client, and so its threads, still open.
add_library(keymill SHARED $<TARGET_OBJECTS:km_client>)
target_link_libraries(keymill PRIVATE km_common)
target_link_options(keymill PRIVATE "-Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/shared/exports.map" -Wl,-z,nodelete)
set_target_properties(keymill PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)

# The PKCS#11 module has its own copy of libkeymill, and stays loaded for the same reason. With -Bsymbolic its function
# list points at its own functions, even in a host that has other C_* functions loaded.
keymill_library(km_pkcs11_module pkcs11 km_client)
target_include_directories(km_pkcs11_module SYSTEM PUBLIC ${p11kit_INCLUDE_DIRS})
add_library(keymill-pkcs11 MODULE $<TARGET_OBJECTS:km_pkcs11_module>)
target_link_libraries(keymill-pkcs11 PRIVATE km_client)
target_link_options(keymill-pkcs11 PRIVATE "-Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/pkcs11/exports.map"
                    -Wl,-z,nodelete -Wl,-Bsymbolic)

keymill_library(km_vault_client vault km_http_client)

# The offline operator commands need the store and the root key's backend.
keymill_library(km_kmsctl kmsctl km_client km_store km_worker km_vault_client PkgConfig::gfshare PkgConfig::yaml
                "${CSV_LIBRARY}")
keymill_program(kmsctl kmsctl km_kmsctl)

keymill_library(km_kms_plugin kms_plugin km_client)
keymill_program(keymill-kms-plugin kms_plugin km_kms_plugin)
