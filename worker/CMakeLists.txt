# The bench times this driver by itself, so it is a library of its own.
keymill_library(km_cryptech_driver drivers/cryptech km_common)

keymill_library(km_worker . km_cryptech_driver PkgConfig::seccomp ${p11kit_LINK_LIBRARIES} EXCEPT drivers/cryptech)
target_include_directories(km_worker SYSTEM PUBLIC ${p11kit_INCLUDE_DIRS})
keymill_program(keymill-worker . km_worker km_nng_workarounds)
