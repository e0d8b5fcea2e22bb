cmake_minimum_required(VERSION 3.22)
project(keymill VERSION 1.1.0 LANGUAGES C)

option(KEYMILL_TESTS "Build the unit tests and test programs" OFF)
option(KEYMILL_FUZZ "Build the libFuzzer harnesses (needs clang)" OFF)
option(KEYMILL_WERROR "Treat warnings as errors" OFF)
set(KEYMILL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

include(GNUInstallDirs)
include(cmake/flags.cmake)
include(cmake/libraries.cmake)
include(cmake/targets.cmake)

foreach(folder proto common store worker coordinator client bench tests)
    add_subdirectory(${folder})
endforeach()

include(cmake/install.cmake)
