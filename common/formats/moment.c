#include "common/formats/moment.h"

#include <ctype.h>

#include "common/base/clock.h"
#include "common/formats/duration.h"

// Takes text of that shape, in which '9' stands for any digit, and reads it. strptime alone would also take white
// space, and numbers with fewer digits.
static bool take(const char **text, const char *shape, const char *format, struct tm *parts) {
    size_t len = strlen(shape);
    for (size_t i = 0; i < len; i++)
        if (shape[i] == '9' ? !isdigit((unsigned char)(*text)[i]) : (*text)[i] != shape[i])
            return false;
    if (strptime(*text, format, parts) != *text + len)
        return false;
    *text += len;
    return true;
}

static int64_t take_fraction_us(const char **text) {
    int64_t us = 0;
    if ((*text)[0] != '.' || !isdigit((unsigned char)(*text)[1]))
        return 0;
    ++*text;
    for (int64_t worth = KM_US_PER_SECOND / 10; isdigit((unsigned char)**text); ++*text, worth /= 10)
        us += (**text - '0') * worth;
    return us;
}

static bool take_zone(const char **text, int64_t *offset_seconds) {
    if (strcasecmp(*text, "Z") == 0 || strcasecmp(*text, " UTC") == 0) {
        *text += strlen(*text);
        return true;
    }
    if (**text != '+' && **text != '-')
        return false;
    int64_t sign = **text == '-' ? -1 : 1;
    struct tm zone = {0};
    ++*text;
    if (!take(text, "99:99", "%H:%M", &zone) && !take(text, "9999", "%H%M", &zone))
        return false;
    *offset_seconds = sign * (zone.tm_hour * 60 + zone.tm_min) * 60;
    return true;
}

static KM_RESULT refuse(km_span text) {
    return km_fail(KM_INVALID,
                   "'%.*s' is not a time; give a date such as 2025-01-31, a time such as 2025-01-31T09:30:00Z, or an "
                   "age such as 24h",
                   KM_SHOW(text));
}

km_status km_moment_parse_date(km_span text, int64_t *out_us) {
    char copy[64];
    const char *rest = copy;
    struct tm day = {0}, clock = {0};
    if (!km_span_to_text(text, copy, sizeof copy) || !take(&rest, "9999-99-99", "%Y-%m-%d", &day))
        return refuse(text);
    // timegm moves a day that the month does not have into the next month.
    int month = day.tm_mon;
    int64_t seconds = timegm(&day), offset_seconds = 0, fraction_us = 0;
    if (day.tm_mon != month)
        return km_fail(KM_INVALID, "'%.10s' is not a date: that month has no such day", copy);

    if (*rest == 'T' || *rest == 't' || *rest == ' ') {
        rest++;
        if (take(&rest, "99:99:99", "%H:%M:%S", &clock))
            fraction_us = take_fraction_us(&rest);
        else if (!take(&rest, "99:99", "%H:%M", &clock))
            return refuse(text);
        if (!*rest)
            return km_fail(KM_INVALID, "'%s' has no time zone; add Z for UTC, or an offset such as +01:00", copy);
        if (!take_zone(&rest, &offset_seconds))
            return refuse(text);
    }
    if (*rest)
        return refuse(text);

    seconds += ((int64_t)clock.tm_hour * 60 + clock.tm_min) * 60 + clock.tm_sec - offset_seconds;
    *out_us = seconds * KM_US_PER_SECOND + fraction_us;
    return KM_SUCCESS;
}

km_status km_moment_parse(km_span text, int64_t now_us, int64_t *out_us) {
    int64_t age_ms = 0;
    if (km_duration_parse(text, &age_ms).code != KM_OK) {
        KM_TRY(km_moment_parse_date(km_span_trim(text), out_us));
        *out_us = KM_MAX(*out_us, 0);
        return KM_SUCCESS;
    }
    *out_us = age_ms > now_us / KM_US_PER_MS ? 0 : now_us - age_ms * KM_US_PER_MS;
    return KM_SUCCESS;
}
