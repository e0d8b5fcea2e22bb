keymill_library(km_client lib km_common)

# The offline operator commands need the store and the root key's backend.
keymill_library(km_kmsctl kmsctl km_client km_store km_worker)
keymill_program(kmsctl kmsctl km_kmsctl)

keymill_library(km_kms_plugin kms_plugin km_client)
keymill_program(keymill-kms-plugin kms_plugin km_kms_plugin)
