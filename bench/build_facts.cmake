# Writes the header that tells the bench its commit. It runs at every build, and touches the file only on a change.
set(commit "")
if(EXISTS "${SOURCE_DIR}/.git")
    execute_process(COMMAND git -C "${SOURCE_DIR}" describe --always --dirty --abbrev=12 --exclude=*
                    OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT commit)
    set(commit "unknown")
endif()
file(CONFIGURE OUTPUT "${HEADER}" CONTENT "#define KM_BUILD_COMMIT \"${commit}\"\n#define KM_BUILD_TYPE \"${BUILD_TYPE}\"\n")
