# The console's files as C arrays, each as it is and gzipped. With -n, gzip records neither a name nor a time.
find_program(GZIP gzip REQUIRED)
set(embed "${PROJECT_SOURCE_DIR}/cmake/embed.cmake")
set(console_sources)
foreach(name index.html icon.svg console.js console.css charts.js)
    set(bundled "${PROJECT_BINARY_DIR}/client/console/dist/${name}")
    set(copy "${CMAKE_CURRENT_BINARY_DIR}/console/${name}")
    string(MAKE_C_IDENTIFIER "km_console_${name}" symbol)
    add_custom_command(OUTPUT "${copy}.c" "${copy}.gz.c" DEPENDS km_console_bundle "${bundled}" "${embed}" VERBATIM
                       COMMAND "${CMAKE_COMMAND}" -E copy "${bundled}" "${copy}"
                       COMMAND "${GZIP}" -9 -n -k -f "${copy}"
                       COMMAND "${CMAKE_COMMAND}" "-DINPUT=${copy}" "-DOUTPUT=${copy}.c" "-DNAME=${symbol}"
                               -P "${embed}"
                       COMMAND "${CMAKE_COMMAND}" "-DINPUT=${copy}.gz" "-DOUTPUT=${copy}.gz.c" "-DNAME=${symbol}_gz"
                               -P "${embed}")
    list(APPEND console_sources "${copy}.c" "${copy}.gz.c")
endforeach()
add_library(km_console_files STATIC ${console_sources})

keymill_library(km_coordinator . km_common km_http_client km_store km_console_files)
keymill_program(keymill-coordinator . km_coordinator km_nng_workarounds)
