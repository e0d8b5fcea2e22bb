keymill_library(km_bench . km_client km_vault_client km_cryptech_driver)
target_include_directories(km_bench SYSTEM PRIVATE ${p11kit_INCLUDE_DIRS})
keymill_program(keymill-bench . km_bench)

# An installed bench finds the PKCS#11 module from its own place, so the prefix may move.
file(RELATIVE_PATH libdir_from_bindir "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
target_compile_definitions(km_bench PRIVATE "KM_LIBDIR_FROM_BINDIR=\"${libdir_from_bindir}\"")

# The header is also written now, so that clang-tidy finds it in a tree that was only configured.
set(header "${CMAKE_CURRENT_BINARY_DIR}/bench_build.h")
set(write_header "${CMAKE_COMMAND}" "-DSOURCE_DIR=${PROJECT_SOURCE_DIR}" "-DBUILD_TYPE=${CMAKE_BUILD_TYPE}"
                 "-DHEADER=${header}" -P "${CMAKE_CURRENT_SOURCE_DIR}/build_facts.cmake")
execute_process(COMMAND ${write_header})
add_custom_target(km_bench_build_facts COMMAND ${write_header} BYPRODUCTS "${header}" VERBATIM)
add_dependencies(km_bench km_bench_build_facts)
target_include_directories(km_bench PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
