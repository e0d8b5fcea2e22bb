# A folder is a static library of all its C files but main.c, so that tests can link it; a program is a main.c.

# keymill_library(NAME FOLDER DEPENDENCY...)
function(keymill_library name folder)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/${folder}/*.c")
    list(FILTER sources EXCLUDE REGEX "/(main|link_process)\\.c$")
    add_library(${name} STATIC ${sources})
    target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

# keymill_program(NAME FOLDER LIBRARY)
function(keymill_program name folder library)
    add_executable(${name} "${folder}/main.c")
    target_link_libraries(${name} PRIVATE ${library} km_own_process)
    install(TARGETS ${name})
endfunction()
