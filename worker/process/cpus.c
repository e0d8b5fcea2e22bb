#include "worker/process/cpus.h"

#include "common/base/buffer.h"

int km_cpus_next(const cpu_set_t *cpus, int after) {
    for (int cpu = after + 1; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus))
            return cpu;
    return -1;
}

static KM_RESULT not_allowed(uint64_t cpu, const cpu_set_t *allowed) {
    KM_AUTO(km_buffer) list = {0};
    for (int each = km_cpus_next(allowed, -1); each >= 0; each = km_cpus_next(allowed, each))
        km_buffer_printf(&list, "%s%d", list.len ? "," : "", each);
    return km_fail(KM_INVALID, "--cpus names core %llu, which this process may not use; it has %s",
                   (unsigned long long)cpu, km_buffer_text(&list));
}

// Reads "3" or "2-5".
static bool parse_range(km_span range, uint64_t *first, uint64_t *last) {
    bool has_end = range.len > 0 && memchr(range.data, '-', range.len);
    km_span start = km_span_trim(km_span_split(&range, '-'));
    km_span end = has_end ? km_span_trim(range) : start;
    return km_span_to_u64(start, first) && km_span_to_u64(end, last) && *first <= *last;
}

km_status km_cpus_parse(const char *text, const cpu_set_t *allowed, cpu_set_t *out) {
    km_span rest = km_span_trim(km_span_of(text));
    if (km_span_is(rest, "all")) {
        *out = *allowed;
        return KM_SUCCESS;
    }

    CPU_ZERO(out);
    do {
        uint64_t first = 0, last = 0;
        if (!parse_range(km_span_split(&rest, ','), &first, &last))
            return km_fail(KM_INVALID, "--cpus takes 'all' or a list such as 0,2-5, not '%.64s'", text);
        for (uint64_t cpu = first; cpu <= last; cpu++) {
            if (cpu >= CPU_SETSIZE || !CPU_ISSET(cpu, allowed))
                return not_allowed(cpu, allowed);
            CPU_SET(cpu, out);
        }
    } while (rest.len > 0);
    return KM_SUCCESS;
}
