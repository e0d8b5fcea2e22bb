keymill_library(km_worker . km_common PkgConfig::seccomp ${p11kit_LINK_LIBRARIES} ${CMAKE_DL_LIBS})
target_include_directories(km_worker SYSTEM PUBLIC ${p11kit_INCLUDE_DIRS})
keymill_program(keymill-worker . km_worker)
