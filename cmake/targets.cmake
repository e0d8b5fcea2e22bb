# A folder is a static library of all its C files but main.c, so that tests can link it; a program is a main.c.

# keymill_library(NAME FOLDER DEPENDENCY... [EXCEPT PATH...])
# EXCEPT names the files and sub-folders that belong to another target.
function(keymill_library name folder)
    cmake_parse_arguments(PARSE_ARGV 2 library "" "" EXCEPT)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/${folder}/*.c")
    foreach(path main.c ${library_EXCEPT})
        list(FILTER sources EXCLUDE REGEX "/${path}(/[a-z0-9_]+\\.c)?$")
    endforeach()
    add_library(${name} STATIC ${sources})
    target_link_libraries(${name} PUBLIC ${library_UNPARSED_ARGUMENTS})
endfunction()

# keymill_program(NAME FOLDER LIBRARY...)
function(keymill_program name folder)
    add_executable(${name} "${folder}/main.c")
    target_link_libraries(${name} PRIVATE ${ARGN})
    install(TARGETS ${name})
endfunction()
