# The console's files, bundled from its TypeScript and Debian's React and Chart.js. The coordinator embeds them.
find_program(ESBUILD esbuild REQUIRED)
find_path(NODE_MODULES_DIR react-dom/package.json PATHS /usr/share/nodejs NO_CMAKE_FIND_ROOT_PATH REQUIRED)
find_file(CHART_JS chart.esm.js PATHS /usr/share/javascript/chart.js NO_CMAKE_FIND_ROOT_PATH REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/* static/*)

set(dist "${CMAKE_CURRENT_BINARY_DIR}/dist")
set(files index.html icon.svg console.js console.css charts.js)
list(TRANSFORM files PREPEND "${dist}/")

# The charts are a bundle of their own, which only the page that draws them loads.
add_custom_command(OUTPUT ${files} DEPENDS ${sources} tsconfig.json "${CHART_JS}"
                   WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" VERBATIM
                   COMMAND "${CMAKE_COMMAND}" -E env "NODE_PATH=${NODE_MODULES_DIR}" "${ESBUILD}"
                           console=src/main.tsx charts=src/charts.ts --bundle --minify --format=esm --target=es2022
                           "--alias:chart.js=${CHART_JS}" --external:./charts.js --log-level=warning "--outdir=${dist}"
                   COMMAND "${CMAKE_COMMAND}" -E copy static/index.html static/icon.svg "${dist}")
add_custom_target(km_console_bundle DEPENDS ${files})
