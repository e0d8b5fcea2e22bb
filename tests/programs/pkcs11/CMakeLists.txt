# Hosts of the PKCS#11 module. They load it with dlopen, as applications do, and do not link libkeymill.

# A sanitized module needs the shared runtime, and a process can have only one.
string(REPLACE " -static-libasan -static-libubsan" "" CMAKE_EXE_LINKER_FLAGS "${CMAKE_EXE_LINKER_FLAGS}")

add_library(km_pkcs11_host STATIC host.c signers.c ../../support/forked_child.c ../../support/own_process.c)
target_include_directories(km_pkcs11_host SYSTEM PUBLIC ${p11kit_INCLUDE_DIRS})
target_link_libraries(km_pkcs11_host PUBLIC km_common PkgConfig::cmocka ${CMAKE_DL_LIBS})

foreach(name calls exit guest operations sessions templates threads)
    add_executable(programs_pkcs11_${name} ${name}.c)
    target_link_libraries(programs_pkcs11_${name} PRIVATE km_pkcs11_host)
    add_dependencies(programs_pkcs11_${name} keymill-pkcs11)
endforeach()

# This one has the module's code inside, since the linker can only wrap the calls that it sees.
add_executable(programs_pkcs11_exhaustion exhaustion.c)
target_link_libraries(programs_pkcs11_exhaustion PRIVATE km_pkcs11_host km_pkcs11_module)
