// keymill-bench load: one run of load against the cluster that the environment names.
#include "bench/commands/commands.h"

#include <inttypes.h>
#include <stdio.h>

#include "bench/load/load.h"
#include "common/base/clock.h"
#include "common/base/limits.h"

enum { DAY_MS = 24 * 3600 * 1000 };

static const km_option options_table[] = {
    {"op", KM_OPTION_TEXT, "NAME", "aes-gcm-encrypt",
     .help = "aes-gcm-encrypt, aes-gcm-decrypt, rsa-oaep-decrypt, ecdsa-sign, ed25519-sign, rsa-sign, rsa-4096-sign, "
             "mldsa-sign, mlkem-decapsulate or ecdh-agree"},
    {"in-flight", KM_OPTION_NUMBER, "N", .help = "calls kept in flight: 64, or with --rate at most 4096", .min = 1,
     .max = KM_MAX_IN_FLIGHT},
    {"seconds", KM_OPTION_DURATION, "S", "5", "how long to run", .min = 1, .max = DAY_MS},
    {"rate", KM_OPTION_TEXT, "R", .help = "send R calls a second, and count latency from when each was due"},
    {"warm-up", KM_OPTION_DURATION, "S", .help = "run this long first, without counting", .max = DAY_MS},
    {"payload", KM_OPTION_BYTES, "BYTES", "64", "the size of each input", .max = KM_MAX_INPUT_BYTES},
    {"keys", KM_OPTION_NUMBER, "N", "1", "spread the calls over N keys", .min = 1, .max = KM_MAX_WORKLOAD_KEYS},
    {"key", KM_OPTION_TEXT, "NAME", .help = "use this key, in place of the bench's own"},
    {"backend", KM_OPTION_TEXT, "NAME", .help = "make the bench's keys on this backend"},
    {"group", KM_OPTION_TEXT, "NAME", .help = "and in this group of cards"},
    {"json", KM_OPTION_SWITCH, .help = "print one JSON object"},
    {0},
};

static const km_command_line command = {
    .name = "keymill-bench load",
    .summary = "Drives the cluster at KEYMILL_ADDR with one operation, and checks the replies.",
    .example = "keymill-bench load --op ecdsa-sign --in-flight 512 --seconds 5",
    .tables = (const km_option *const[]){options_table, NULL},
};

static KM_RESULT read_options(const km_options *options, km_workload_spec *workload, km_load_spec *load) {
    *workload = (km_workload_spec){
        .payload_bytes = (size_t)km_options_number(options, "payload"),
        .keys = (size_t)km_options_number(options, "keys"),
        .key = km_options_text(options, "key"),
        .backend = km_options_text(options, "backend"),
        .group = km_options_text(options, "group"),
    };
    KM_TRY(km_bench_op_find(km_options_text(options, "op"), &workload->op));
    *load = (km_load_spec){
        .in_flight = (size_t)km_options_number(options, "in-flight"),
        .duration_us = km_options_number(options, "seconds") * KM_US_PER_MS,
    };
    KM_TRY(km_bench_positive_option(options, "rate", KM_MAX_BENCH_RATE, &load->rate));
    if (load->in_flight == 0)
        load->in_flight = load->rate > 0 ? KM_OPEN_LOOP_IN_FLIGHT : 64;
    return KM_SUCCESS;
}

static void print_result(const km_bench_op *op, const km_load_result *result, bool json) {
    double rate = (double)result->ops / result->seconds;
    double p50 = km_histogram_percentile_us(&result->latency, 50);
    double p90 = km_histogram_percentile_us(&result->latency, 90);
    double p99 = km_histogram_percentile_us(&result->latency, 99);
    double p999 = km_histogram_percentile_us(&result->latency, 99.9);
    double max = km_histogram_percentile_us(&result->latency, 100);
    if (json)
        printf("{\"ops\":%" PRIu64 ",\"errors\":%" PRIu64 ",\"ops_per_second\":%.1f,\"p50_us\":%.1f,\"p90_us\":%.1f,"
               "\"p99_us\":%.1f,\"p999_us\":%.1f,\"max_us\":%.1f,\"seconds\":%.3f,\"generator_cpu_seconds\":%.3f}\n",
               result->ops, result->errors, rate, p50, p90, p99, p999, max, result->seconds, result->cpu_seconds);
    else
        printf("%s: %.0f a second (%" PRIu64 " in %.1f s), %" PRIu64 " errors\n"
               "latency in ms: p50 %.3f, p90 %.3f, p99 %.3f, p99.9 %.3f, max %.3f\n",
               op->title, rate, result->ops, result->seconds, result->errors, p50 / 1000, p90 / 1000, p99 / 1000,
               p999 / 1000, max / 1000);
}

static KM_RESULT run(const km_options *options, const km_workload_spec *spec, const km_load_spec *load) {
    KM_AUTO_PTR(km_client) client = NULL;
    KM_TRY(km_client_open(NULL, NULL, &client));
    KM_AUTO_PTR(km_workload) workload = NULL;
    KM_TRY(km_workload_prepare(client, spec, &workload));

    km_load_result result;
    km_load_spec warm_up = *load;
    warm_up.duration_us = km_options_number(options, "warm-up") * KM_US_PER_MS;
    if (warm_up.duration_us > 0)
        km_load_run(workload, &warm_up, &result);
    km_load_run(workload, load, &result);
    print_result(spec->op, &result, km_options_switch(options, "json"));
    if (result.errors > 0)
        return km_fail(result.first_error.code, "%" PRIu64 " errors; the first: %s", result.errors,
                       result.first_error.message);
    return KM_SUCCESS;
}

int km_bench_load_command(int argc, char **argv) {
    KM_AUTO_PTR(km_options) options = km_options_parse_or_exit(&command, argc, argv);
    km_workload_spec workload;
    km_load_spec load;
    km_status status = read_options(options, &workload, &load);
    if (status.code != KM_OK)
        return km_bench_print_failure(status, KM_EXIT_USAGE);
    status = run(options, &workload, &load);
    return status.code == KM_OK ? KM_EXIT_DONE : km_bench_print_failure(status, KM_EXIT_FAILED);
}
