// The report's HTML pages. They need no network and no script.
#pragma once

#include "bench/report/format.h"
#include "bench/results/profile.h"

extern const char km_report_style[];

// The name of a point's page without its ending, such as "ecdsa-sign.2.1". Its flamegraphs' names start with it.
km_short_text km_point_stem(const km_curve *curve, const km_point *point);

void km_overview_page(const km_results *results, km_buffer *out);
void km_study_page(const km_results *results, const km_study *study, km_buffer *out);
void km_point_page(const km_results *results, const km_curve *curve, const km_point *point, bool with_png,
                   km_buffer *out);

// Parts that pages share. `study` is the one that the page belongs to, or NULL.
void km_page_begin(km_buffer *out, const km_results *results, const km_study *study, const char *title);
void km_page_end(km_buffer *out);
void km_page_marks(km_buffer *out, unsigned marks);
// Says why a study did not finish, and which of its points had errors.
void km_page_alerts(km_buffer *out, const km_study *study);
void km_page_findings(km_buffer *out, const km_study *study);
// A bar of the share of samples in each area.
void km_page_shares(km_buffer *out, const km_profile *profile);
