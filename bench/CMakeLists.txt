# km_worker is for the Cryptech driver, which the card experiment times.
keymill_library(km_bench . km_client km_worker)
keymill_program(keymill-bench . km_bench)
