// kmsctl audit: the log of changes and denials.
#include "client/kmsctl/cli/backoff.h"
#include "client/kmsctl/cli/paging.h"
#include "common/base/clock.h"

static const km_option list_options[] = {
    {"principal", KM_OPTION_TEXT, "NAME", .help = "Only this principal's records."},
    {"operation", KM_OPTION_TEXT, "GRANT", .help = "Only this operation, such as key.rotate."},
    {"subject", KM_OPTION_TEXT, "NAME", .help = "Only records about this key, policy or accessor."},
    {"outcome", KM_OPTION_TEXT, "ok|denied", .help = "Only this outcome."},
    {"since", KM_OPTION_DURATION, "TIME", .help = "Only records at most this old, such as 24h."},
    {"until", KM_OPTION_DURATION, "TIME", .help = "Only records at least this old."},
    {0},
};

static const char *text_or_empty(const km_cli *cli, const char *option) {
    const char *text = km_options_text(cli->options, option);
    return text ? text : "";
}

static int64_t time_ago(const km_cli *cli, const char *option) {
    if (!km_options_given(cli->options, option))
        return 0;
    return KM_MAX(km_unix_us() / KM_US_PER_SECOND - (int64_t)km_cli_seconds(cli, option), 1);
}

static void add_row(km_cli *cli, km_table *table, const void *item) {
    const Pb__AuditRecord *record = item;
    km_table_row(table, km_cli_number(cli, record->sequence), km_cli_time(cli, record->time_us / KM_US_PER_SECOND),
                 record->principal, record->operation, record->subject, record->outcome, record->detail);
}

static KM_RESULT list(km_cli *cli) {
    Pb__ListAuditRequest request = PB__LIST_AUDIT_REQUEST__INIT;
    request.principal = text_or_empty(cli, "principal");
    request.operation = text_or_empty(cli, "operation");
    request.subject = text_or_empty(cli, "subject");
    request.outcome = text_or_empty(cli, "outcome");
    request.since_time = time_ago(cli, "since");
    request.until_time = time_ago(cli, "until");

    static const char *const headings[] = {"SEQUENCE", "TIME",    "PRINCIPAL", "OPERATION",
                                           "SUBJECT",  "OUTCOME", "DETAIL",    NULL};
    return km_listing_print(
        cli, &(km_listing){.method = KM_METHOD_LIST_AUDIT, .headings = headings, .add_row = add_row}, &request);
}

static const km_option verify_options[] = {
    {"head", KM_OPTION_TEXT, "SEQUENCE:MAC",
     .help = "A head that an earlier run printed; it must still be in the log, which shows a cut."},
    {0},
};

static KM_RESULT verify_page(km_cli *cli, const char *after_head, Pb__VerifyAuditResponse **out) {
    Pb__VerifyAuditRequest request = PB__VERIFY_AUDIT_REQUEST__INIT;
    request.after_head = after_head;
    return km_backoff_call(cli, KM_METHOD_VERIFY_AUDIT, &request, out);
}

static KM_RESULT verify(km_cli *cli) {
    Pb__VerifyAuditResponse total = PB__VERIFY_AUDIT_RESPONSE__INIT, *page = NULL;
    while (!total.complete) {
        KM_TRY(verify_page(cli, total.head, &page));
        page->records += total.records;
        total = *page;
    }

    const char *kept_head = km_options_text(cli->options, "head");
    if (kept_head && !total.fault[0]) {
        KM_TRY(verify_page(cli, kept_head, &page));
        total.fault = page->fault;
    }

    if (!km_cli_json(cli, &total) && !total.fault[0]) {
        km_cli_say("All %llu records are intact. Keep this head elsewhere, and give it as --head next time:",
                   (unsigned long long)total.records);
        km_cli_write(km_span_of(km_arena_printf(&cli->arena, "%s\n", total.head)));
    }
    return total.fault[0] ? km_fail(KM_DATA_LOSS, "the audit log is not intact: %s", total.fault) : KM_SUCCESS;
}

const km_command km_audit_commands[] = {
    {.name = "audit list",
     .summary = "List the namespace's changes and denials, oldest first.",
     .example = "kmsctl audit list --subject orders --since 24h",
     .traits = KM_CLI_RPC,
     .options = list_options,
     .run = list},
    {.name = "audit verify",
     .summary = "Check that no audit record was edited, dropped or reordered.",
     .example = "kmsctl audit verify --head \"$(cat last-head)\"",
     .traits = KM_CLI_RPC,
     .options = verify_options,
     .run = verify},
    {0},
};
