// kmsctl doctor: runs every check, and prints what each finds.
#include "client/kmsctl/offline/doctor/doctor.h"

#include <stdarg.h>
#include <stdio.h>

#include "client/kmsctl/cli/output.h"
#include "common/base/utf8.h"
#include "common/formats/json.h"

enum { MAX_FINDINGS_OF_CHECK = 1000 };

// The workers come first: their announcements in the snapshot go stale within seconds.
static const struct {
    const char *name;
    KM_RESULT (*run)(km_doctor *doctor);
} checks[] = {
    {"workers", km_doctor_check_workers},     {"cards", km_doctor_check_cards},
    {"root keys", km_doctor_check_root_keys}, {"keys", km_doctor_check_keys},
    {"access", km_doctor_check_access},       {"audit", km_doctor_check_audit},
    {"backups", km_doctor_check_backups},     {"database", km_doctor_check_database},
};

void km_doctor_report(km_doctor *doctor, km_finding finding, const char *format, ...) {
    static const char *const levels[] = {"ok", "warning", "problem"};
    doctor->counts[finding]++;
    if (doctor->findings_of_check++ >= MAX_FINDINGS_OF_CHECK)
        return;
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    km_utf8_make_printable(text);
    if (!km_cli_wants_json(doctor->cli))
        printf("%-8s %s: %s\n", levels[finding], doctor->check, text);

    km_json_begin_object(&doctor->json, NULL);
    km_json_put_text(&doctor->json, "check", doctor->check);
    km_json_put_text(&doctor->json, "level", levels[finding]);
    km_json_put_text(&doctor->json, "message", text);
    km_json_end_object(&doctor->json);
}

static KM_RESULT examine(km_cli *cli) {
    KM_AUTO(km_offline) offline = {0};
    KM_TRY(km_offline_open(cli, &offline));
    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(offline.store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    KM_TRY(km_offline_reload(&offline));

    km_doctor doctor = {.cli = cli, .offline = &offline};
    km_json_begin_object(&doctor.json, NULL);
    km_json_begin_array(&doctor.json, "findings");
    for (size_t i = 0; i < KM_COUNT(checks); i++) {
        doctor.check = checks[i].name;
        doctor.findings_of_check = 0;
        km_status status = checks[i].run(&doctor);
        if (status.code != KM_OK)
            km_doctor_report(&doctor, KM_FINDING_PROBLEM, "%s", status.message);
    }

    size_t problems = doctor.counts[KM_FINDING_PROBLEM], warnings = doctor.counts[KM_FINDING_WARNING];
    km_json_end_array(&doctor.json);
    km_json_put_uint(&doctor.json, "problems", problems);
    km_json_put_uint(&doctor.json, "warnings", warnings);
    km_json_end_object(&doctor.json);
    if (km_cli_wants_json(cli))
        km_cli_write_line(km_buffer_span(&doctor.json));
    km_buffer_free(&doctor.json);
    if (problems > 0 || (warnings > 0 && km_cli_given(cli, "strict")))
        return km_fail(KM_PRECONDITION, "problems: %zu; warnings: %zu", problems, warnings);
    return KM_SUCCESS;
}

static const km_option doctor_options[] = {
    {"strict", KM_OPTION_SWITCH, .help = "Fail on warnings too."},
    {0},
};

const km_command km_doctor_commands[] = {
    {.name = "doctor",
     .summary = "Check that every stored version unwraps, list orphans on cards, and warn of unsafe settings.",
     .example = "kmsctl doctor --root-key root.key",
     .traits = KM_CLI_OFFLINE | KM_CLI_RPC,
     .options = doctor_options,
     .run = examine},
    {0},
};
