#include "coordinator/memory/bounds.h"

#include "common/base/log.h"
#include "common/system/cgroup.h"
#include "coordinator/memory/defaults.h"

// What no bound counts: the program, the worker link, some hundreds of connections, and the one request by which the
// Transit and KMIP ports may each pass their bounds.
#define FIXED_BYTES KM_MIB(96)
// The smallest bounds add up to more than this, but they are not all reached at once: large requests are refused when
// the process is near its limit. Under the heaviest load tried, it took four fifths of this.
#define SMALLEST_SAFE_LIMIT_BYTES KM_MIB(256)
// An idle coordinator takes half of this, so a smaller --memory-limit must be a slip, such as a missing unit.
#define SMALLEST_GIVEN_LIMIT_BYTES KM_MIB(32)
// A TLS connection takes 20 to 40 KiB, so one full port takes about half of the limit. A larger figure would lower the
// Transit port's default under the Helm chart's 1 GiB, and so close connections that release 1.0.0 kept.
#define LIMIT_BYTES_PER_CONNECTION KM_KIB(64)
enum { FULL_SCALE = 256 };

const km_option km_memory_options[] = {
    {"memory-limit", KM_OPTION_BYTES, "SIZE",
     .help = "Lower the bounds on memory that are not set, so that the process stays under this; 0 for no limit. Its "
             "control group's limit by default"},
    {0},
};

static const struct {
    size_t usual_mib;
    size_t least_mib; // Enough for the largest request and its reply.
    // The memory that the process takes for 100 bytes of the bound, with the copies that the bound does not count.
    size_t cost_percent;
    size_t full_from_scale; // The caches are small and save the database, so they are the last to shrink.
} rules[KM_BOUND_COUNT] = {
    [KM_BOUND_CALLS] = {.usual_mib = KM_DEFAULT_CALLS_MIB,
                        .least_mib = 24,
                        .cost_percent = 400,
                        .full_from_scale = FULL_SCALE},
    [KM_BOUND_CLIENT_BUFFERED] = {.usual_mib = KM_DEFAULT_CLIENT_BUFFERED_MIB,
                                  .least_mib = 32,
                                  .cost_percent = 140,
                                  .full_from_scale = FULL_SCALE},
    [KM_BOUND_GRPC_BUFFERED] = {.usual_mib = KM_DEFAULT_GRPC_BUFFERED_MIB,
                                .least_mib = 32,
                                .cost_percent = 150,
                                .full_from_scale = FULL_SCALE / 4},
    [KM_BOUND_TRANSIT_BUFFERED] = {.usual_mib = 256,
                                   .least_mib = 34,
                                   .cost_percent = 150,
                                   .full_from_scale = FULL_SCALE},
    [KM_BOUND_TRANSIT_OPEN] = {.usual_mib = 256, .least_mib = 4, .cost_percent = 200, .full_from_scale = FULL_SCALE},
    [KM_BOUND_KMIP_BUFFERED] = {.usual_mib = 64,
                                .least_mib = 18,
                                .cost_percent = 150,
                                .full_from_scale = FULL_SCALE / 2},
    [KM_BOUND_KMIP_OPEN] = {.usual_mib = 256, .least_mib = 4, .cost_percent = 200, .full_from_scale = FULL_SCALE},
    [KM_BOUND_KEY_CACHE] = {.usual_mib = KM_DEFAULT_KEY_CACHE_MIB,
                            .least_mib = 4,
                            .cost_percent = 100,
                            .full_from_scale = FULL_SCALE / 32},
    [KM_BOUND_TOKEN_CACHE] = {.usual_mib = KM_DEFAULT_TOKEN_CACHE_MIB,
                              .least_mib = 2,
                              .cost_percent = 100,
                              .full_from_scale = FULL_SCALE / 32},
    [KM_BOUND_JWKS_CACHE] = {.usual_mib = 32, .least_mib = 2, .cost_percent = 100, .full_from_scale = FULL_SCALE / 4},
};

static km_memory_bounds scaled(size_t scale, const size_t given[KM_BOUND_COUNT]) {
    km_memory_bounds bounds = {.needed_bytes = FIXED_BYTES};
    for (size_t i = 0; i < KM_BOUND_COUNT; i++) {
        size_t mib = KM_MIN(rules[i].usual_mib * scale / rules[i].full_from_scale, rules[i].usual_mib);
        bounds.bytes[i] = given[i] ?: KM_MIB(KM_MAX(mib, rules[i].least_mib));
        // No machine has this much, and the sum must not wrap around.
        bounds.needed_bytes += KM_MIN(bounds.bytes[i], KM_MIB(1 << 30)) * rules[i].cost_percent / 100;
    }
    return bounds;
}

km_memory_bounds km_memory_bounds_fit(size_t limit_bytes, const size_t given[KM_BOUND_COUNT]) {
    size_t scale = FULL_SCALE;
    while (limit_bytes > 0 && scale > 0 && scaled(scale, given).needed_bytes > limit_bytes)
        scale--;
    km_memory_bounds bounds = scaled(scale, given);
    bounds.limit_bytes = limit_bytes;
    return bounds;
}

static size_t given_bytes(const km_options *options, const char *name) {
    return km_options_given(options, name) ? (size_t)km_options_number(options, name) : 0;
}

#define IN_MIB(bytes) KM_LOG_NUMBER(((bytes) + KM_MIB(1) - 1) / KM_MIB(1))

static void log_bounds(const km_memory_bounds *bounds, const char *source) {
    const size_t *bytes = bounds->bytes;
    km_log(KM_LOG_INFO, "memory bounds in MiB", "limit", bounds->limit_bytes ? IN_MIB(bounds->limit_bytes) : "none",
           "limit_from", source, "calls", IN_MIB(bytes[KM_BOUND_CALLS]), "client_buffered",
           IN_MIB(bytes[KM_BOUND_CLIENT_BUFFERED]), "grpc_buffered", IN_MIB(bytes[KM_BOUND_GRPC_BUFFERED]),
           "transit_buffered", IN_MIB(bytes[KM_BOUND_TRANSIT_BUFFERED]), "transit_open",
           IN_MIB(bytes[KM_BOUND_TRANSIT_OPEN]), "kmip_buffered", IN_MIB(bytes[KM_BOUND_KMIP_BUFFERED]), "kmip_open",
           IN_MIB(bytes[KM_BOUND_KMIP_OPEN]), "key_cache", IN_MIB(bytes[KM_BOUND_KEY_CACHE]), "token_cache",
           IN_MIB(bytes[KM_BOUND_TOKEN_CACHE]), "jwks_cache", IN_MIB(bytes[KM_BOUND_JWKS_CACHE]));
}

static void warn_if_unsafe(const km_memory_bounds *bounds) {
    const char *remedy =
        "raise the limit, or lower or leave out --max-call-bytes, --client-max-buffered, --grpc-max-buffered, "
        "--key-cache-size and --token-cache-size";
    size_t smallest_bytes = scaled(0, (size_t[KM_BOUND_COUNT]){0}).needed_bytes;
    if (bounds->limit_bytes < SMALLEST_SAFE_LIMIT_BYTES)
        km_log(KM_LOG_WARNING,
               "the memory limit is too small: large requests may be refused, or get the process killed", "limit_mib",
               IN_MIB(bounds->limit_bytes), "remedy", "give the coordinator at least 256 MiB");
    else if (bounds->needed_bytes > KM_MAX(bounds->limit_bytes, smallest_bytes))
        km_log(KM_LOG_WARNING,
               "the bounds that options set do not fit the memory limit: large requests may get the process killed",
               "limit_mib", IN_MIB(bounds->limit_bytes), "needed_mib", IN_MIB(bounds->needed_bytes), "remedy", remedy);
}

km_status km_memory_bounds_choose(const km_options *options, km_memory_bounds *out) {
    bool is_given = km_options_given(options, "memory-limit");
    size_t limit_bytes = is_given ? given_bytes(options, "memory-limit") : km_cgroup_memory_limit(KM_OWN_CGROUPS);
    if (is_given && limit_bytes > 0 && limit_bytes < SMALLEST_GIVEN_LIMIT_BYTES)
        return km_fail(
            KM_INVALID,
            "a coordinator cannot run in a --memory-limit of %zu bytes; give at least 256MiB, or 0 for no limit",
            limit_bytes);

    const size_t given[KM_BOUND_COUNT] = {[KM_BOUND_CALLS] = given_bytes(options, "max-call-bytes"),
                                          [KM_BOUND_CLIENT_BUFFERED] = given_bytes(options, "client-max-buffered"),
                                          [KM_BOUND_GRPC_BUFFERED] = given_bytes(options, "grpc-max-buffered"),
                                          [KM_BOUND_KEY_CACHE] = given_bytes(options, "key-cache-size"),
                                          [KM_BOUND_TOKEN_CACHE] = given_bytes(options, "token-cache-size")};
    *out = km_memory_bounds_fit(limit_bytes, given);
    log_bounds(out, is_given ? "--memory-limit" : "control group");
    if (limit_bytes > 0)
        warn_if_unsafe(out);
    return KM_SUCCESS;
}

unsigned km_memory_bounds_connections(const km_memory_bounds *bounds, const km_options *options, const char *name) {
    size_t wanted = (size_t)km_options_number(options, name);
    if (bounds->limit_bytes == 0 || km_options_given(options, name))
        return (unsigned)wanted;
    return (unsigned)KM_MIN(wanted,
                            KM_MAX(bounds->limit_bytes, SMALLEST_GIVEN_LIMIT_BYTES) / LIMIT_BYTES_PER_CONNECTION);
}
