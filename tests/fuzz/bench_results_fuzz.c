// results.json, and everything that is drawn from one that was accepted.
#include <stdlib.h>

#include "bench/report/compare.h"
#include "bench/report/page.h"
#include "bench/report/tables.h"
#include "bench/results/results_json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_results) results = {0};
    if (km_results_from_json((km_span){data, size}, "the input", &results).code != KM_OK)
        return 0;
    KM_AUTO(km_buffer) pages = {0};
    km_overview_page(&results, &pages);
    KM_EACH(study, results.studies) {
        km_study_page(&results, study, &pages);
        KM_EACH(curve, study->curves) {
            KM_EACH(point, curve->points) {
                km_point_page(&results, curve, point, true, &pages);
            }
        }
    }
    if (strstr(km_buffer_text(&pages), "<script"))
        abort();

    KM_AUTO(km_buffer) rest = {0};
    km_results_to_json(&results, &rest);
    km_results_to_csv(&results, &rest);
    km_results_to_markdown(&results, &rest);
    km_results_compare(&results, &results, 0.1, &rest);
    return 0;
}
