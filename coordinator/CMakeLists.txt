keymill_library(km_coordinator . km_common km_http_client km_store)
keymill_program(keymill-coordinator . km_coordinator km_nng_workarounds)
