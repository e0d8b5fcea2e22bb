// kmsctl audit verify: checks the chain in the database, and the archives that lead up to it.
#include "client/kmsctl/audit/archive_check.h"
#include "client/kmsctl/cli/output.h"

static const km_option verify_options[] = {
    {"head", KM_OPTION_TEXT, "SEQUENCE:MAC",
     .help = "A head that an earlier run printed; it must still be in the log, which shows a cut."},
    {0},
};

// A head from before the checkpoint is only in an archive.
static KM_RESULT check_kept_head(km_cli *cli, const char *text, const km_audit_archives *archives, const char **fault) {
    Pb__VerifyAuditResponse *after = NULL;
    km_audit_head kept, start;
    KM_TRY(km_audit_verify_stretch(cli, text, &after, &start));
    KM_TRY(km_audit_head_parse(km_span_of(text), &kept));
    *fault = after->fault;
    if (kept.sequence == 0 || kept.sequence >= start.sequence || after->fault[0])
        return KM_SUCCESS;

    if (archives->count == 0 || kept.sequence < archives->previous.sequence) {
        km_cli_say("The log reaches past the head that was given, but record %lld has been pruned, so its MAC was not "
                   "compared. To do that, also name the archives from that record on.",
                   (long long)kept.sequence);
        return KM_SUCCESS;
    }
    bool held = false;
    KM_TRY(km_audit_archives_hold(archives, &kept, &held));
    if (!held)
        *fault =
            km_arena_printf(&cli->arena, "archived record %lld is not the head that was given: the log was replaced",
                            (long long)kept.sequence);
    return KM_SUCCESS;
}

static void say_intact(const Pb__VerifyAuditResponse *total, const km_audit_archives *archives,
                       const km_audit_head *start) {
    int64_t unchecked = archives->count > 0 ? KM_MIN(archives->previous.sequence, start->sequence) : start->sequence;
    if (unchecked > 0)
        km_cli_say("Records 1 to %lld were pruned. To check them too, name their archives.", (long long)unchecked);
    if (archives->count > 0)
        km_cli_say("Archived records %lld to %lld are intact, and the log goes on from them.",
                   (long long)archives->previous.sequence + 1, (long long)archives->last.sequence);
    km_cli_say("All %llu records are intact. Keep this head elsewhere, and give it as --head next time:",
               (unsigned long long)total->records);
    km_cli_write_line(km_span_of(total->head));
}

static KM_RESULT verify(km_cli *cli) {
    km_audit_archives archives = {0};
    if (km_cli_operand(cli, 0))
        KM_TRY(km_audit_archives_check(cli, km_options_operands(cli->options), &archives));

    Pb__VerifyAuditResponse total = PB__VERIFY_AUDIT_RESPONSE__INIT, *page = NULL;
    km_audit_head start = {0};
    while (!total.complete) {
        KM_TRY(km_audit_verify_stretch(cli, total.head, &page, &start));
        page->records += total.records;
        total = *page;
    }

    if (archives.count > 0 && !total.fault[0])
        KM_TRY(km_audit_archives_check_join(cli, &archives));
    const char *kept_head = km_options_text(cli->options, "head");
    if (kept_head && !total.fault[0])
        KM_TRY(check_kept_head(cli, kept_head, &archives, &total.fault));

    if (!km_cli_json(cli, &total) && !total.fault[0])
        say_intact(&total, &archives, &start);
    return total.fault[0] ? km_fail(KM_DATA_LOSS, "the audit log is not intact: %s", total.fault) : KM_SUCCESS;
}

const km_command km_audit_verify_commands[] = {
    {.name = "audit verify",
     .summary = "Check that no audit record was edited, dropped or reordered, also in the archives that are named.",
     .operands = "[ARCHIVE...]",
     .max_operands = KM_MAX_AUDIT_ARCHIVES,
     .example = "kmsctl audit verify --head \"$(cat last-head)\"",
     .traits = KM_CLI_RPC,
     .options = verify_options,
     .run = verify},
    {0},
};
