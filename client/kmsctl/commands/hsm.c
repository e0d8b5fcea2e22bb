// kmsctl hsm check: runs the trials for each type of key, and prints what they find.
#include <signal.h>

#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/offline/hsm_check/hsm_check.h"
#include "common/base/clock.h"
#include "worker/backends/pkcs11/families.h"

static const unsigned calls_in_flight[] = {1, 2, 4, KM_LOCAL_WORKER_SESSIONS};
static atomic_bool interrupted;

// Both forms are written as the trials go, and one is printed at the end.
typedef struct {
    km_cli *cli;
    km_buffer json;
    km_table results, rates;
    size_t failures, usable_types;
} report;

static void report_free(report *self) {
    km_buffer_free(&self->json);
    km_table_free(&self->results);
    km_table_free(&self->rates);
}

static void on_signal(int number) {
    (void)number;
    interrupted = true;
}

// The first signal lets the call in flight end and the keys be destroyed. A second of its kind ends the process.
static void catch_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < KM_COUNT(numbers); i++) {
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART},
                      NULL);
    }
}

// Adds the members "result" and "detail" to an open object, and a row to the table.
static void put_result(report *out, const char *subject, const char *operation, km_status status, const char *note) {
    bool failed = status.code != KM_OK && status.code != KM_UNSUPPORTED;
    const char *result = failed ? "failed" : "unsupported", *detail = status.message;
    if (status.code == KM_OK) {
        result = "ok";
        detail = note;
    }
    out->failures += failed;
    km_table_row(&out->results, subject, operation, result, detail);
    km_json_put_text(&out->json, "result", result);
    km_json_put_text(&out->json, "detail", detail);
}

static void put_operation(report *out, const km_key_type *type, const char *name, km_status status, const char *note) {
    km_json_begin_object(&out->json, NULL);
    km_json_put_text(&out->json, "name", name);
    put_result(out, type->name, name, status, note);
    km_json_end_object(&out->json);
}

// What a type is chiefly for, which is what its rate is measured with.
static km_method_id main_method(const km_key_type *type) {
    return type->uses & KM_USE_SIGN ? KM_METHOD_SIGN : KM_METHOD_ENCRYPT;
}

// True if the type's main method works.
static bool run_trials(const km_hsm_key *key, report *out) {
    const km_key_type *type = key->type;
    bool any_works = false, main_works = false;
    for (const km_hsm_trial *trial = km_hsm_trials; trial->name && !interrupted; trial++) {
        if (!(type->uses & trial->key_use) || (type->takes & trial->takes) != trial->takes)
            continue;
        KM_AUTO(km_buffer) note = {0};
        km_status status = trial->run(key, &note);
        put_operation(out, type, trial->name, status, km_buffer_text(&note));
        any_works |= status.code == KM_OK;
        main_works |= status.code == KM_OK && strcmp(trial->name, km_job_capability(main_method(type))) == 0;
    }
    out->usable_types += any_works;
    return main_works;
}

static void report_size_limit(const km_hsm_key *key, report *out) {
    size_t limit = 0;
    km_status status = km_hsm_find_size_limit(key, &limit);
    const char *name = "encrypt-large";
    km_json_begin_object(&out->json, NULL);
    km_json_put_text(&out->json, "name", name);
    put_result(out, key->type->name, name, status, km_arena_printf(&out->cli->arena, "up to %zu bytes", limit));
    if (status.code == KM_OK)
        km_json_put_uint(&out->json, "max_plaintext_bytes", limit);
    km_json_end_object(&out->json);
}

// Appends the items of the array "rates".
static KM_RESULT measure_rates(const km_hsm_key *key, report *out, km_buffer *json) {
    int64_t duration_us = km_options_number(out->cli->options, "duration") * KM_US_PER_MS;
    km_method_id method = main_method(key->type);
    for (size_t i = 0; i < KM_COUNT(calls_in_flight) && duration_us > 0 && !interrupted; i++) {
        km_hsm_rate rate;
        KM_TRY(km_hsm_measure_rate(key, method, calls_in_flight[i], duration_us, &rate));
        km_table_row(&out->rates, key->type->name, km_job_capability(method),
                     km_cli_number(out->cli, calls_in_flight[i]),
                     km_arena_printf(&out->cli->arena, "%.1f", rate.calls_per_second),
                     km_cli_number(out->cli, rate.failed_calls));
        km_json_begin_object(json, NULL);
        km_json_put_text(json, "operation", km_job_capability(method));
        km_json_put_uint(json, "in_flight", calls_in_flight[i]);
        km_json_put_double(json, "calls_per_second", rate.calls_per_second);
        km_json_put_uint(json, "failed_calls", rate.failed_calls);
        km_json_end_object(json);
    }
    return KM_SUCCESS;
}

static KM_RESULT try_operations(km_hsm_check *check, const km_key_type *type, report *out, km_buffer *rates) {
    KM_AUTO(km_buffer) record = {0};
    km_status made = km_local_worker_generate(&check->worker, type, &record);
    put_operation(out, type, "generate", made, "");
    if (made.code != KM_OK)
        return KM_SUCCESS;

    const km_hsm_key key = {.check = check, .type = type, .record = km_buffer_span(&record)};
    if (run_trials(&key, out)) {
        if (!type->is_asymmetric)
            report_size_limit(&key, out);
        KM_TRY(measure_rates(&key, out, rates));
    }
    put_operation(out, type, "destroy", km_local_worker_destroy(&check->worker, key.record), "");
    return KM_SUCCESS;
}

static KM_RESULT try_type(km_hsm_check *check, const km_key_type *type, report *out) {
    km_cli_say("Trying %s.", type->name);
    KM_AUTO(km_buffer) rates = {0};
    km_json_begin_object(&out->json, NULL);
    km_json_put_text(&out->json, "type", type->name);
    km_json_begin_array(&out->json, "operations");
    KM_TRY(try_operations(check, type, out, &rates));
    km_json_end_array(&out->json);
    km_json_begin_array(&out->json, "rates");
    km_buffer_append(&out->json, km_buffer_span(&rates));
    km_json_end_array(&out->json);
    km_json_end_object(&out->json);
    return KM_SUCCESS;
}

static KM_RESULT try_token(km_hsm_check *check, const bool *chosen, report *out) {
    km_table_row(&out->results, "KEY", "OPERATION", "RESULT", "DETAIL");
    km_json_begin_object(&out->json, NULL);
    km_json_put_text(&out->json, "token", check->worker.instance.info.card);
    km_json_begin_object(&out->json, "root_key");
    km_status root_key = km_hsm_check_root_key(check);
    put_result(out, "root key", "seal", root_key, "");
    out->usable_types += root_key.code == KM_OK;
    km_json_end_object(&out->json);

    km_json_begin_array(&out->json, "types");
    for (size_t i = 0; i < km_key_type_count && !interrupted; i++)
        if (chosen[i])
            KM_TRY(try_type(check, &km_key_types[i], out));
    km_json_end_array(&out->json);
    km_json_put_uint(&out->json, "failures", out->failures);
    km_json_end_object(&out->json);
    return interrupted ? km_fail(KM_ABORTED, "the check was interrupted; its keys are destroyed") : KM_SUCCESS;
}

static void print_report(report *out) {
    if (km_cli_wants_json(out->cli)) {
        km_cli_write_line(km_buffer_span(&out->json));
        return;
    }
    km_table_print(&out->results);
    if (out->rates.rows.len == 0)
        return;
    km_cli_write_line(km_span_of(""));
    KM_AUTO(km_table) rates = {0};
    km_table_row(&rates, "KEY", "OPERATION", "IN FLIGHT", "CALLS/S", "FAILED");
    km_buffer_append(&rates.rows, km_buffer_span(&out->rates.rows));
    km_table_print(&rates);
}

// Without --type, all those of the families that a token can hold.
static KM_RESULT choose_types(km_cli *cli, bool *chosen) {
    for (size_t i = 0; i < km_key_type_count && !km_cli_given(cli, "type"); i++) {
        const km_p11_family *family = NULL;
        chosen[i] = km_p11_family_find(&km_key_types[i], &family).code == KM_OK;
    }
    for (const char *const *name = km_options_list(cli->options, "type"); *name; name++) {
        const km_key_type *type = NULL;
        km_status status = km_key_type_find_native(km_span_of(*name), &type);
        if (status.code != KM_OK)
            return km_cli_misuse(cli, "%s", status.message);
        chosen[type - km_key_types] = true;
    }
    return KM_SUCCESS;
}

static KM_RESULT check_token(km_cli *cli) {
    bool *chosen = KM_ARENA_NEW(&cli->arena, bool, km_key_type_count);
    KM_TRY(choose_types(cli, chosen));
    catch_signals();
    KM_AUTO(km_hsm_check) check = {.uri = km_cli_operand(cli, 0), .interrupted = &interrupted};
    km_status opened = km_hsm_check_open(&check);
    KM_TRY(opened.code == KM_INVALID ? km_cli_misuse(cli, "%s", opened.message) : opened);
    const char *label = km_buffer_text(&check.label);
    km_cli_say("Checking %s with throwaway keys labelled %s.", check.worker.instance.info.card, label);

    KM_AUTO(report) out = {.cli = cli};
    km_status status = try_token(&check, chosen, &out);
    km_status cleaned = km_hsm_check_clean_up(&check);
    if (status.code == KM_OK)
        print_report(&out);
    if (cleaned.code != KM_OK)
        return km_fail(cleaned.code, "delete the objects labelled %s with the token's own tools: %s", label,
                       cleaned.message);
    KM_TRY(status);
    if (out.failures > 0)
        return km_fail(KM_PRECONDITION, "operations that failed: %zu", out.failures);
    return out.usable_types > 0 ? KM_SUCCESS : km_fail(KM_UNSUPPORTED, "the token supports nothing that was tried");
}

static const km_option check_options[] = {
    {"type", KM_OPTION_LIST, "TYPES", .help = "Try only these types of key, and the root key."},
    {"duration", KM_OPTION_DURATION, "TIME", "500ms", .max = 60LL * 1000,
     .help = "How long to measure each rate, a minute at most. 0 measures none."},
    {0},
};

const km_command km_hsm_commands[] = {
    {.name = "hsm check",
     .summary = "Try a PKCS#11 token with throwaway keys: what works, whether it can hold the root key, and how fast.",
     .operands = "URI",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl hsm check 'pkcs11:token=prod?module-path=/usr/lib/libvendor.so&pin-source=pin.txt'",
     .traits = KM_CLI_JSON,
     .options = check_options,
     .run = check_token},
    {0},
};
