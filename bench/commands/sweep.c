// keymill-bench sweep.
#include "bench/commands/measuring.h"

#include "bench/sweep/sweep.h"
#include "common/base/clock.h"
#include "common/base/limits.h"
#include "common/options/option_value.h"

enum { QUICK_ROUND_US = 200000 };

static const km_option options_table[] = {
    {"ops", KM_OPTION_LIST, "NAMES", "aes-gcm-encrypt,ecdsa-sign,rsa-oaep-decrypt",
     .help = "operations, as for 'load'"},
    {"workers", KM_OPTION_LIST, "COUNTS", "1,2,4,8", .help = "the sizes of the clusters"},
    {"in-flight", KM_OPTION_LIST, "COUNTS", "1,16,64,512", .help = "requests in flight"},
    {"payload", KM_OPTION_LIST, "SIZES", "64,16KiB",
     .help = "the smallest meets every count in flight; the others run at one, for AES"},
    {"front-threads", KM_OPTION_LIST, "COUNTS",
     .help = "the coordinators' front threads: the smallest meets every other setting, and several are compared on "
             "each front"},
    {"open-loop", KM_OPTION_SWITCH, .fallback = "true", .help = "also measure latency against offered load"},
    {"flamegraph", KM_OPTION_SWITCH, .help = "profile each operation and worker count with perf"},
    {"profile-seconds", KM_OPTION_DURATION, "S", .help = "the length of a profile: 5 s, or 1 s with --quick",
     .min = 100, .max = INT64_C(300000)},
    {0},
};

static const km_command_line command = {
    .name = "keymill-bench sweep",
    .summary = "Starts clusters of several sizes, measures how each operation scales, and writes a report.",
    .example = "keymill-bench sweep --quick --flamegraph --out report",
    .tables = (const km_option *const[]){options_table, km_measuring_options, km_plan_options, NULL},
};

// `item` gives the name, the kind and the range of each value.
static KM_RESULT read_sizes(const km_options *options, km_option item, km_sizes *out) {
    for (const char *const *word = km_options_list(options, item.name); *word; word++) {
        KM_AUTO(km_option_value) parsed = {0};
        km_status status = km_option_value_add(&parsed, &item, km_span_of(*word));
        size_t value = (size_t)parsed.number;
        if (status.code != KM_OK)
            return km_fail(status.code, "--%s: %s", item.name, status.message);

        size_t place = 0;
        while (place < out->count && out->values[place] < value)
            place++;
        if (place < out->count && out->values[place] == value)
            continue;
        if (out->count == KM_MAX_SWEEP_VALUES)
            return km_fail(KM_INVALID, "--%s takes at most %d values", item.name, KM_MAX_SWEEP_VALUES);
        memmove(&out->values[place + 1], &out->values[place], (out->count - place) * sizeof *out->values);
        out->values[place] = value;
        out->count++;
    }
    return out->count > 0 ? KM_SUCCESS : km_fail(KM_INVALID, "--%s needs at least one value", item.name);
}

static KM_RESULT read_ops(const km_options *options, km_sweep *sweep) {
    for (const char *const *name = km_options_list(options, "ops"); *name; name++) {
        const km_bench_op *op = NULL;
        KM_TRY(km_bench_op_find(*name, &op));
        for (size_t i = 0; i < sweep->op_count; i++)
            if (sweep->ops[i] == op)
                return km_fail(KM_INVALID, "--ops names %s twice", op->name);
        sweep->ops[sweep->op_count++] = op;
    }
    return sweep->op_count > 0 ? KM_SUCCESS : km_fail(KM_INVALID, "--ops needs at least one operation");
}

static KM_RESULT read_options(const km_options *options, km_sweep *sweep) {
    sweep->plan = km_measuring_plan(options, QUICK_ROUND_US);
    if (sweep->plan.existing && km_options_given(options, "workers"))
        return km_fail(KM_INVALID, "an existing cluster is measured with the workers that it has; leave out --workers");
    if (sweep->plan.existing && km_options_given(options, "front-threads"))
        return km_fail(KM_INVALID, "an existing cluster keeps its own front threads; leave out --front-threads");
    KM_TRY(read_ops(options, sweep));
    KM_TRY(read_sizes(options, (km_option){"workers", KM_OPTION_NUMBER, .min = 1, .max = KM_MAX_TESTBED_WORKERS},
                      &sweep->workers));
    KM_TRY(read_sizes(options, (km_option){"in-flight", KM_OPTION_NUMBER, .min = 1, .max = KM_MAX_IN_FLIGHT},
                      &sweep->in_flight));
    KM_TRY(
        read_sizes(options, (km_option){"payload", KM_OPTION_BYTES, .max = KM_MAX_INPUT_BYTES}, &sweep->payload_bytes));
    if (km_options_given(options, "front-threads"))
        KM_TRY(read_sizes(options,
                          (km_option){"front-threads", KM_OPTION_NUMBER, .min = 1, .max = KM_MAX_TESTBED_FRONT_THREADS},
                          &sweep->front_threads));
    sweep->open_loop = km_options_switch(options, "open-loop");
    sweep->profile_us = km_options_number(options, "profile-seconds") * KM_US_PER_MS;
    if (sweep->profile_us == 0 && km_options_switch(options, "flamegraph"))
        sweep->profile_us = (sweep->plan.quick ? 1 : 5) * KM_US_PER_SECOND;
    return km_sweep_check(sweep);
}

int km_bench_sweep_command(int argc, char **argv) {
    KM_AUTO_PTR(km_options) options = km_options_parse_or_exit(&command, argc, argv);
    km_sweep sweep = {0};
    km_status status = read_options(options, &sweep);
    if (status.code != KM_OK)
        return km_bench_print_failure(status, KM_EXIT_USAGE);
    KM_AUTO(km_results) results = {0};
    status = km_measuring_begin(options, &sweep.plan, argc, argv, &results);
    if (status.code == KM_OK)
        status = km_sweep_run(&sweep, &results);
    return km_measuring_end(options, &results, status);
}
