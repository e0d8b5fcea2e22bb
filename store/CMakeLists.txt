keymill_library(km_store . km_common PkgConfig::pq)
