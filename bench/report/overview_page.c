// index.html: each study's findings, first chart and verdict, then the machine and the method.
#include "bench/report/chart.h"
#include "bench/report/page.h"
#include "bench/results/noise.h"

static void put_study(km_buffer *out, const km_study *study) {
    km_markup(out, "<section><h2><a href=\"%s.html\">%s</a>", study->id, study->title);
    km_page_marks(out, study->marks);
    km_markup(out, "</h2>\n<p class=\"soft\">%s <a href=\"%s.html\">All figures</a></p>\n", study->about, study->id);
    km_page_alerts(out, study);
    km_markup(out, "<div class=\"pair\">");
    if (study->charts)
        km_chart_to_svg(study->charts, out);
    km_page_findings(out, study);
    km_markup(out, "</div>\n");
    const km_curve *drawn = study->charts && study->charts->lines ? study->charts->lines->curve : NULL;
    if (drawn && drawn->verdict)
        km_markup(out, "<p class=\"verdict\">%s</p>\n", drawn->verdict);
    km_markup(out, "</section>\n");
}

static void put_method(km_buffer *out) {
    static const char *const terms[][2] = {
        {"Rounds", "Keys are made and every point is warmed up first. Points then take turns, in alternating order."},
        {"Interval", "It runs between two of the rounds, and holds the true median with a confidence of at least 90% "
                     "when there are five rounds or more. It assumes nothing about their distribution."},
        {"Efficiency", "Operations per CPU-second of all coordinators and workers, over those of a bare OpenSSL loop."},
        {"Oversubscribed",
         "More workers and front threads than cores. Such a point shows the cost of sharing, not how Keymill scales."},
        {"One host", "The nodes are network namespaces, which share one host's cores and have no wire between them."},
        {"Projected", "Worked out from measured figures, for a size that was not measured."},
        {"Emulated, modelled", "Measured against an emulator, or computed from a model, rather than on the hardware."},
    };
    km_markup(out, "<h2>How to read this report</h2>\n<dl>");
    for (size_t i = 0; i < KM_COUNT(terms); i++)
        km_markup(out, "<dt>%s</dt><dd>%s</dd>\n", terms[i][0], terms[i][1]);
    km_markup(out, "</dl>\n");
}

void km_overview_page(const km_results *results, km_buffer *out) {
    km_page_begin(out, results, NULL, "Overview");
    km_markup(out,
              "<h1>Keymill performance</h1>\n<p class=\"soft\">%s · Cores: %s · %s · <a href=\"#run\">About this "
              "run</a></p>\n",
              km_results_find_fact(results, "Processor"), km_results_find_fact(results, "Cores"),
              km_results_find_fact(results, "Date"));
    km_noise_warning noise = km_results_noise(results);
    if (noise.text[0])
        km_markup(out, "<p class=\"alert\">%s</p>\n", noise.text);
    KM_EACH(study, results->studies) {
        put_study(out, study);
    }
    km_markup(out, "<h2 id=\"run\">This run</h2>\n<dl>");
    KM_EACH(item, results->facts) {
        km_markup(out, "<dt>%s</dt><dd>%s</dd>\n", item->name, item->text);
    }
    km_markup(out, "</dl>\n");
    put_method(out);
    km_page_end(out);
}
