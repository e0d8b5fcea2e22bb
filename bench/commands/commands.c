// What the commands share.
#include "bench/commands/commands.h"

#include <stdio.h>
#include <stdlib.h>

int km_bench_print_failure(km_status status, int exit_status) {
    fprintf(stderr, "keymill-bench: %s\n", status.message);
    return exit_status;
}

km_status km_bench_positive_option(const km_options *options, const char *name, double max, double *out) {
    const char *text = km_options_text(options, name);
    if (!text)
        return KM_SUCCESS;
    char *end = NULL;
    double value = strtod(text, &end);
    if (*end || !(value > 0 && value <= max))
        return km_fail(KM_INVALID, "--%s takes a number above 0 and up to %.0f, not '%.40s'", name, max, text);
    *out = value;
    return KM_SUCCESS;
}
