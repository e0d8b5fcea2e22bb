keymill_library(km_worker . km_common PkgConfig::seccomp ${CMAKE_DL_LIBS})
include_directories(SYSTEM ${p11kit_INCLUDE_DIRS})
keymill_program(keymill-worker . km_worker)
