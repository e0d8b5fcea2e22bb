// CSV for spreadsheets, and a Markdown summary for terminals and documents.
#include "bench/report/tables.h"

#include "bench/report/format.h"
#include "bench/results/noise.h"

// A finding has no curve and no point.
static void put_csv_rows(km_buffer *out, const km_study *study, const km_curve *curve, const km_point *point) {
    unsigned marks = study->marks | (curve ? curve->marks : 0) | (point ? point->marks : 0);
    KM_EACH(figure, point ? point->figures : study->findings) {
        if (figure->count == 0)
            continue;
        km_short_text mark_names = km_format_marks(marks | figure->marks);
        const char *fields[] = {study->id,           curve ? curve->name : "",           point ? point->label : "",
                                figure->metric.name, km_unit_names[figure->metric.unit], mark_names.text};
        for (size_t i = 0; i < KM_COUNT(fields); i++) {
            km_escape_csv(out, fields[i]);
            km_buffer_append_byte(out, ',');
        }
        if (point)
            km_buffer_printf(out, "%.10g", point->x);
        km_estimate estimate = km_figure_estimate(figure);
        km_buffer_printf(out, ",%.7g,%.7g,%.7g,%.3f,%zu\r\n", estimate.median, estimate.low, estimate.high,
                         estimate.confidence, figure->count);
    }
}

void km_results_to_csv(const km_results *results, km_buffer *out) {
    km_buffer_append_text(out, "study,curve,point,figure,unit,marks,x,median,low,high,confidence,rounds\r\n");
    KM_EACH(study, results->studies) {
        put_csv_rows(out, study, NULL, NULL);
        KM_EACH(curve, study->curves) {
            KM_EACH(point, curve->points) {
                put_csv_rows(out, study, curve, point);
            }
        }
    }
}

static void begin_row(km_buffer *out, const char *title, const char *label) {
    km_buffer_append_text(out, "| ");
    km_escape_markdown(out, title);
    km_buffer_append_text(out, " | ");
    km_escape_markdown(out, label);
}

void km_results_to_markdown(const km_results *results, km_buffer *out) {
    km_buffer_append_text(out, "| study | figure | median (interval) | goal |\n|---|---|---|---|\n");
    KM_EACH(study, results->studies) {
        const char *title = study->title;
        KM_EACH(finding, study->findings) {
            if (finding->count == 0)
                continue;
            begin_row(out, title, finding->metric.label);
            title = "";
            if (study->marks | finding->marks)
                km_buffer_printf(out, " (%s)", km_format_marks(study->marks | finding->marks).text);
            const char *outcome = km_figure_meets_goal(finding) ? ": met" : ": missed";
            km_buffer_printf(out, " | %s | %s%s |\n", km_format_figure(finding).text, km_format_goal(finding).text,
                             finding->goal != 0 ? outcome : "");
        }
        if (study->not_run) {
            begin_row(out, title, study->not_run);
            km_buffer_append_text(out, " | not finished | |\n");
        }
    }
    km_noise_warning noise = km_results_noise(results);
    if (noise.text[0])
        km_buffer_printf(out, "\nWarning: %s\n", noise.text);
}
