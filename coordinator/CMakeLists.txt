keymill_library(km_coordinator . km_common km_store)
keymill_program(keymill-coordinator . km_coordinator km_nng_workarounds)
