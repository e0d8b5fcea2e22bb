// keymill-bench size.
#include "bench/commands/measuring.h"

#include <stdio.h>

#include "bench/process/progress.h"
#include "bench/sizing/print.h"
#include "common/base/limits.h"

// Past 64 calls in flight a call gets little cheaper, and few clients would keep more for each worker.
enum { QUICK_ROUND_US = 400000, USUAL_IN_FLIGHT = 64, MAX_IN_FLIGHT = KM_MAX_LOAD_CLIENTS * KM_CALLS_PER_CONNECTION };

static const km_option options_table[] = {
    {"op", KM_OPTION_TEXT, "NAME", .help = "the operation, as for 'load'", .required = true},
    {"rate", KM_OPTION_TEXT, "N", .help = "calls a second at the peak", .required = true},
    {"front", KM_OPTION_TEXT, "NAME", "libkeymill", .help = "how clients call: libkeymill, grpc or transit"},
    {"tls", KM_OPTION_SWITCH, .help = "with TLS from clients and from workers"},
    {"audit", KM_OPTION_SWITCH, .help = "with an audit record for each call"},
    {"payload", KM_OPTION_BYTES, "BYTES", "64", "the size of each input", .max = KM_MAX_INPUT_BYTES},
    {"in-flight", KM_OPTION_NUMBER, "N",
     .help = "calls that clients keep in flight for each worker: 64, or fewer if they are slow or large", .min = 1,
     .max = MAX_IN_FLIGHT},
    {"utilization", KM_OPTION_NUMBER, "PERCENT", "60", "how busy a worker or a thread may be", .min = 1, .max = 100},
    {"json", KM_OPTION_SWITCH, .help = "print one JSON object"},
    {0},
};

static const km_command_line command = {
    .name = "keymill-bench size",
    .summary = "Measures a set-up on this machine, and prints the cluster that a rate needs, with its Helm values.",
    .example = "keymill-bench size --op ecdsa-sign --rate 50000 --front grpc --tls --audit",
    .tables = (const km_option *const[]){options_table, km_plan_options, NULL},
};

static KM_RESULT read_question(const km_options *options, km_sizing_question *question) {
    *question = (km_sizing_question){
        .plan = km_plan_read(options, QUICK_ROUND_US),
        .workload.payload_bytes = (size_t)km_options_number(options, "payload"),
        .tls = km_options_switch(options, "tls"),
        .audit = km_options_switch(options, "audit"),
        .in_flight = (size_t)km_options_number(options, "in-flight"),
        .utilization = (double)km_options_number(options, "utilization") / 100,
    };
    KM_TRY(km_bench_op_find(km_options_text(options, "op"), &question->workload.op));
    KM_TRY(km_bench_front_find(km_options_text(options, "front"), &question->front));
    KM_TRY(km_workload_check_spec(&question->workload));
    if (question->in_flight == 0) {
        size_t fitting = KM_MAX_BYTES_IN_FLIGHT / KM_MAX(question->workload.payload_bytes, 1);
        size_t usual = KM_MIN(USUAL_IN_FLIGHT, question->workload.op->saturating_in_flight);
        question->in_flight = KM_MIN(usual, fitting);
    }
    return km_bench_positive_option(options, "rate", KM_MAX_BENCH_RATE, &question->rate);
}

static KM_RESULT run(const km_sizing_question *question, bool json, int argc, char **argv) {
    KM_AUTO(km_results) results = {0};
    KM_TRY(km_plan_begin(&question->plan, argc, argv, &results));
    km_sizing_answer answer;
    km_status status = km_sizing_measure(question, &results, &answer);
    km_progress_clear();
    KM_TRY(status);
    KM_TRY(km_measuring_check_no_errors(&results));

    KM_AUTO(km_buffer) text = {0};
    if (json)
        km_sizing_to_json(question, &answer, &results, &text);
    else
        km_sizing_to_text(question, &answer, &results, &text);
    fputs(km_buffer_text(&text), stdout);
    return KM_SUCCESS;
}

int km_bench_size_command(int argc, char **argv) {
    KM_AUTO_PTR(km_options) options = km_options_parse_or_exit(&command, argc, argv);
    km_sizing_question question;
    km_status status = read_question(options, &question);
    if (status.code != KM_OK)
        return km_bench_print_failure(status, KM_EXIT_USAGE);
    return km_measuring_exit_status(run(&question, km_options_switch(options, "json"), argc, argv));
}
