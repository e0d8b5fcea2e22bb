// Writing the report's folder.
#pragma once

#include "bench/results/results.h"

// Makes the folder and its parents, and checks that it can be written, so that a long run does not find out at its end.
KM_RESULT km_report_make_folder(const char *dir);
// Writes results.json, whole or not at all.
KM_RESULT km_report_save_results(const km_results *results, const char *dir);
// Prints the summary, and writes the tables, pages, charts and flamegraphs. Files of the same names are replaced.
KM_RESULT km_report_publish(const km_results *results, const char *dir);
