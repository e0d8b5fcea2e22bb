# The console's files, bundled from its TypeScript and Debian's React and Chart.js. The coordinator embeds them.
find_program(ESBUILD esbuild REQUIRED)
find_path(NODE_MODULES_DIR react-dom/package.json PATHS /usr/share/nodejs NO_CMAKE_FIND_ROOT_PATH REQUIRED)
find_file(CHART_JS chart.esm.js PATHS /usr/share/javascript/chart.js NO_CMAKE_FIND_ROOT_PATH REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/* static/*)

# The names of KMIP's values come from the table that the C code has, as a list of [tag, number, name].
set(kmip_table "${PROJECT_SOURCE_DIR}/common/kmip/values.def")
set(kmip_values "${CMAKE_CURRENT_BINARY_DIR}/kmip_values.js")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${kmip_table}")
file(STRINGS "${kmip_table}" rows REGEX "^KM_KMIP_VALUE")
list(TRANSFORM rows REPLACE "^KM_KMIP_VALUE\\(([A-Z0-9_]+), [^,]+, (.+)\\)$" "[\"\\1\", \\2]")
list(JOIN rows ",\n" rows)
file(CONFIGURE OUTPUT "${kmip_values}" CONTENT "export default [${rows}];\n")

set(dist "${CMAKE_CURRENT_BINARY_DIR}/dist")
set(files index.html icon.svg console.js console.css charts.js)
list(TRANSFORM files PREPEND "${dist}/")

# The charts are a bundle of their own, which only the page that draws them loads.
add_custom_command(OUTPUT ${files} DEPENDS ${sources} tsconfig.json "${kmip_values}" "${CHART_JS}"
                   WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" VERBATIM
                   COMMAND "${CMAKE_COMMAND}" -E env "NODE_PATH=${NODE_MODULES_DIR}" "${ESBUILD}"
                           console=src/main.tsx charts=src/cluster/charts.ts --bundle --minify --format=esm
                           --target=es2022 "--alias:chart.js=${CHART_JS}" "--alias:kmip-values=${kmip_values}"
                           --log-level=warning "--outdir=${dist}"
                   COMMAND "${CMAKE_COMMAND}" -E copy static/index.html static/icon.svg "${dist}")
add_custom_target(km_console_bundle DEPENDS ${files})
