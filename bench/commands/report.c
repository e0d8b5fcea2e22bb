// keymill-bench report.
#include "bench/commands/commands.h"

#include <libgen.h>
#include <sys/stat.h>

#include "bench/report/report.h"
#include "bench/results/results_json.h"

static const km_option options_table[] = {
    {"out", KM_OPTION_TEXT, "DIR", .help = "where to write the report; beside the results by default"},
    {0},
};

static const km_command_line command = {
    .name = "keymill-bench report",
    .summary = "Draws a report again from its results.json, and prints its findings as Markdown.",
    .operands = "RESULTS",
    .min_operands = 1,
    .max_operands = 1,
    .example = "keymill-bench report results.json --out report",
    .tables = (const km_option *const[]){options_table, NULL},
};

static bool holds_same_run(const char *dir, const km_results *results) {
    KM_AUTO(km_results) there = {0};
    if (km_results_load(dir, &there).code != KM_OK)
        return false;
    KM_AUTO(km_buffer) ours = {0};
    KM_AUTO(km_buffer) theirs = {0};
    km_results_to_json(results, &ours);
    km_results_to_json(&there, &theirs);
    return km_span_equal(km_buffer_span(&ours), km_buffer_span(&theirs));
}

static KM_RESULT redraw(const char *path, const char *dir) {
    KM_AUTO(km_results) results = {0};
    KM_TRY(km_results_load(path, &results));
    struct stat about;
    if (!dir && stat(path, &about) == 0 && S_ISDIR(about.st_mode))
        dir = path;
    else if (!dir)
        dir = dirname(km_arena_text(&results.arena, km_span_of(path)));

    KM_TRY(km_report_make_folder(dir));
    if (stat(km_arena_printf(&results.arena, "%s/results.json", dir), &about) != 0)
        KM_TRY(km_report_save_results(&results, dir));
    else if (!holds_same_run(dir, &results))
        return km_fail(KM_EXISTS, "%s holds the results of another run; choose a folder with --out", dir);
    return km_report_publish(&results, dir);
}

int km_bench_report_command(int argc, char **argv) {
    KM_AUTO_PTR(km_options) options = km_options_parse_or_exit(&command, argc, argv);
    km_status status = redraw(km_options_operands(options)[0], km_options_text(options, "out"));
    return status.code == KM_OK ? KM_EXIT_DONE : km_bench_print_failure(status, KM_EXIT_FAILED);
}
