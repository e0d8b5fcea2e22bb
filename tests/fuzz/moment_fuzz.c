// A time as --since takes it. Whatever is accepted reads back the same from RFC 3339.
#include <stdio.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/formats/moment.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int64_t us = 0, again = 0;
    if (km_moment_parse((km_span){data, size}, 1800000000 * KM_US_PER_SECOND, &us).code != KM_OK)
        return 0;
    time_t seconds = us / KM_US_PER_SECOND;
    struct tm parts;
    if (us < 0 || !gmtime_r(&seconds, &parts))
        abort();
    if (parts.tm_year + 1900 > 9999) // An offset can lead past the last year that RFC 3339 has.
        return 0;

    char text[64];
    size_t len = strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(text + len, sizeof text - len, ".%06dZ", (int)(us % KM_US_PER_SECOND));
    if (km_moment_parse(km_span_of(text), 0, &again).code != KM_OK || again != us)
        abort();
    return 0;
}
