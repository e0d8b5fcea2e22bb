keymill_library(km_store . km_common PkgConfig::pq)

# migrations/NNN_name.sql, in order, become the strings of an array that migrate.c includes.
file(GLOB migrations CONFIGURE_DEPENDS migrations/*.sql)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${migrations})
set(strings "")
foreach(migration ${migrations})
    file(READ "${migration}" hex HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
    string(APPEND strings "\"${escaped}\",\n")
endforeach()
file(CONFIGURE OUTPUT migrations.inc CONTENT "${strings}")
target_include_directories(km_store PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
