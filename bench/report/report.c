// Writing the report's folder.
#include "bench/report/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/process/child.h"
#include "bench/process/progress.h"
#include "bench/report/chart.h"
#include "bench/report/flamegraph.h"
#include "bench/report/page.h"
#include "bench/report/tables.h"
#include "bench/results/results_json.h"
#include "common/system/file.h"

typedef struct {
    const km_results *results;
    const char *dir;
    km_status rasteriser; // Whether PNGs can be made.
    bool lacked_png;
    km_buffer text; // The file that is being put together.
    km_arena arena;
} writer;

static void writer_free(writer *self) {
    km_buffer_free(&self->text);
    km_arena_free(&self->arena);
}

km_status km_report_make_folder(const char *dir) {
    KM_AUTO(km_buffer) path = {0};
    for (km_span rest = km_span_of(dir); rest.len > 0;) {
        km_buffer_append(&path, km_span_split(&rest, '/'));
        km_buffer_append_byte(&path, '/');
        if (mkdir(km_buffer_text(&path), 0777) != 0 && errno != EEXIST)
            return km_fail(KM_INVALID, "cannot make the folder %s: %s", dir, strerror(errno));
    }
    if (access(km_buffer_text(&path), W_OK | X_OK) != 0)
        return km_fail(KM_INVALID, "cannot write to the folder '%s': %s", dir, strerror(errno));
    return KM_SUCCESS;
}

static const char *path_of(writer *self, const char *name) {
    return km_arena_printf(&self->arena, "%s/%s", self->dir, name);
}

// Unlike results.json, these hundreds of files can be drawn again, so they are not synced one by one.
static KM_RESULT save(writer *self, const char *name) {
    const char *path = path_of(self, name);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return km_fail(KM_INTERNAL, "cannot write %s: %s", path, strerror(errno));
    km_status status = km_write_all(fd, km_buffer_span(&self->text), path);
    close(fd);
    km_buffer_truncate(&self->text, 0);
    return status;
}

static KM_RESULT write_flamegraph(writer *self, const km_curve *curve, const km_point *point,
                                  const km_profile *profile) {
    km_arena *arena = &self->arena;
    KM_TRY(km_report_make_folder(path_of(self, "flamegraphs")));
    const char *name = km_arena_printf(arena, "flamegraphs/%s.%s", km_point_stem(curve, point).text, profile->role);
    const char *svg = km_arena_printf(arena, "%s.svg", name), *png = km_arena_printf(arena, "%s.png", name);
    km_flamegraph_to_svg(
        profile, km_arena_printf(arena, "%s, %s: %s", curve->study->title, point->label, profile->role), &self->text);
    KM_TRY(save(self, svg));
    self->lacked_png = self->rasteriser.code != KM_OK;
    if (self->lacked_png)
        return KM_SUCCESS;
    return km_child_run(KM_WORDS("rsvg-convert", "--width=1800", "--keep-aspect-ratio", "--output", path_of(self, png),
                                 "--", path_of(self, svg)),
                        NULL);
}

static KM_RESULT write_study(writer *self, const km_study *study) {
    km_study_page(self->results, study, &self->text);
    KM_TRY(save(self, km_arena_printf(&self->arena, "%s.html", study->id)));
    size_t number = 0;
    KM_EACH(chart, study->charts) {
        km_chart_to_svg(chart, &self->text);
        KM_TRY(save(self, km_arena_printf(&self->arena, "charts/%s.%zu.svg", study->id, ++number)));
    }
    KM_EACH(curve, study->curves) {
        KM_EACH(point, curve->points) {
            km_point_page(self->results, curve, point, self->rasteriser.code == KM_OK, &self->text);
            KM_TRY(save(self, km_arena_printf(&self->arena, "%s.html", km_point_stem(curve, point).text)));
            KM_EACH(profile, point->profiles) {
                KM_TRY(write_flamegraph(self, curve, point, profile));
            }
        }
    }
    return KM_SUCCESS;
}

km_status km_report_save_results(const km_results *results, const char *dir) {
    KM_AUTO(writer) self = {.dir = dir};
    km_results_to_json(results, &self.text);
    return km_file_write(path_of(&self, "results.json"), km_buffer_span(&self.text), 0644, true);
}

km_status km_report_publish(const km_results *results, const char *dir) {
    KM_AUTO(writer)
    self = {.results = results, .dir = dir, .rasteriser = km_program_require("rsvg-convert", "librsvg2-bin")};
    KM_TRY(km_report_make_folder(path_of(&self, "charts")));
    km_results_to_markdown(results, &self.text);
    fputs(km_buffer_text(&self.text), stdout);
    fflush(stdout);
    km_buffer_truncate(&self.text, 0);

    static const struct {
        const char *name;
        void (*write)(const km_results *, km_buffer *);
    } files[] = {
        {"results.csv", km_results_to_csv}, {"summary.md", km_results_to_markdown}, {"index.html", km_overview_page}};
    for (size_t i = 0; i < KM_COUNT(files); i++) {
        files[i].write(results, &self.text);
        KM_TRY(save(&self, files[i].name));
    }
    km_buffer_append_text(&self.text, km_report_style);
    KM_TRY(save(&self, "style.css"));
    KM_EACH(study, results->studies) {
        KM_TRY(write_study(&self, study));
    }
    if (self.lacked_png)
        km_progress_warn("the flamegraphs have no PNG: %s, and run 'keymill-bench report'", self.rasteriser.message);
    fprintf(stderr, "The report is %s/index.html\n", dir);
    return KM_SUCCESS;
}
