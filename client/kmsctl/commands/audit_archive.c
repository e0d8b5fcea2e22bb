// kmsctl audit: moving old records out of the database and into archives.
#include <sys/stat.h>

#include "client/kmsctl/audit/archive_check.h"
#include "client/kmsctl/audit/archive_format.h"
#include "client/kmsctl/cli/backoff.h"
#include "client/kmsctl/cli/moment_option.h"
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/cli/stream.h"
#include "common/formats/json.h"

#define UNSHIPPED_OPTION                                                                         \
    {                                                                                            \
        "unshipped", KM_OPTION_SWITCH,                                                           \
            .help = "Also prune records that coordinators have yet to send to stdout or syslog." \
    }

enum { PAGE_SIZE = 1000 };

typedef struct {
    km_audit_head previous, last;
    uint64_t pruned, unshipped;
    bool ends_under_retired_key;
} outcome;

static void print_json(km_cli *cli, const outcome *result) {
    if (!km_cli_wants_json(cli))
        return;
    KM_AUTO(km_buffer) json = {0};
    km_json_begin_object(&json, NULL);
    km_json_put_int(&json, "records", result->last.sequence - result->previous.sequence);
    km_json_put_text(&json, "previous_head", km_audit_head_text(&result->previous, &cli->arena));
    km_json_put_text(&json, "head", km_audit_head_text(&result->last, &cli->arena));
    km_json_put_uint(&json, "pruned_records", result->pruned);
    km_json_put_uint(&json, "unshipped_records", result->unshipped);
    km_json_put_bool(&json, "ends_under_retired_key", result->ends_under_retired_key);
    km_json_end_object(&json);
    km_cli_write_line(km_buffer_span(&json));
}

static outcome outcome_of(const km_audit_archives *archives) {
    return (outcome){.previous = archives->previous,
                     .last = archives->last,
                     .ends_under_retired_key = archives->ends_under_retired_key};
}

static KM_RESULT find_start(km_cli *cli, km_audit_head *start) {
    Pb__VerifyAuditResponse *first = NULL;
    return km_audit_verify_stretch(cli, "", &first, start);
}

// ---- Pruning

static KM_RESULT prune_batches(km_cli *cli, outcome *result) {
    Pb__PruneAuditRequest request = PB__PRUNE_AUDIT_REQUEST__INIT;
    request.through_head = km_audit_head_text(&result->last, &cli->arena);
    request.unshipped = km_options_switch(cli->options, "unshipped");
    for (bool complete = false; !complete;) {
        Pb__PruneAuditResponse *batch = NULL;
        KM_TRY(km_backoff_call(cli, KM_METHOD_PRUNE_AUDIT, &request, &batch));
        result->pruned += batch->records;
        result->unshipped += batch->unshipped_records;
        complete = batch->complete;
    }
    return KM_SUCCESS;
}

static KM_RESULT prune_archived(km_cli *cli, outcome *result) {
    km_status status = prune_batches(cli, result);
    if (status.code != KM_OK)
        km_cli_say(
            "Pruning stopped after %llu records. Keep the archive, and give it to 'kmsctl audit prune' to go on.",
            (unsigned long long)result->pruned);
    else if (!km_cli_wants_json(cli))
        km_cli_say("Pruned %llu records from the database.", (unsigned long long)result->pruned);
    if (result->unshipped > 0)
        km_cli_say("%llu of the pruned records had not been shipped, and now never will be.",
                   (unsigned long long)result->unshipped);
    return status;
}

static const km_option prune_options[] = {UNSHIPPED_OPTION, {0}};

static KM_RESULT prune(km_cli *cli) {
    km_audit_archives archives;
    km_audit_head start;
    KM_TRY(km_audit_archives_check(cli, km_options_operands(cli->options), &archives));
    KM_TRY(find_start(cli, &start));
    if (archives.previous.sequence > start.sequence)
        return km_fail(KM_PRECONDITION, "records %lld to %lld are in none of these archives; nothing was pruned",
                       (long long)start.sequence + 1, (long long)archives.previous.sequence);

    KM_TRY(km_cli_confirm(cli, "This deletes the audit records up to %lld from the database.",
                          (long long)archives.last.sequence));
    outcome result = outcome_of(&archives);
    KM_TRY(prune_archived(cli, &result));
    print_json(cli, &result);
    return KM_SUCCESS;
}

// ---- Archiving

static const km_option archive_options[] = {
    {"before", KM_OPTION_TEXT, "TIME", .required = true,
     .help = "Stop at the first record of this time or later: an age such as 90d, a date, or RFC 3339."},
    {"out", KM_OPTION_TEXT, "FILE", .required = true, .help = "The archive, which must not exist."},
    {"prune", KM_OPTION_SWITCH, .help = "Then delete those records from the database."},
    UNSHIPPED_OPTION,
    {0},
};

// Moves *last over the records that it writes.
static KM_RESULT write_page(km_cli *cli, km_output *file, int64_t before_us, km_audit_head *last, bool *more) {
    KM_AUTO(km_arena) arena = {0};
    Pb__ListAuditRequest request = PB__LIST_AUDIT_REQUEST__INIT;
    request.all_namespaces = true;
    request.page_size = PAGE_SIZE;
    request.after_sequence = (uint64_t)last->sequence;
    Pb__ListAuditResponse *page = NULL;
    KM_TRY(km_backoff_rpc(cli->client, KM_METHOD_LIST_AUDIT, &request, &arena, &page));

    KM_AUTO(km_buffer) lines = {0};
    size_t count = 0;
    for (; count < page->n_records && page->records[count]->time_us < before_us; count++) {
        if (page->records[count]->sequence != (uint64_t)last->sequence + 1)
            return km_fail(KM_DATA_LOSS, "record %lld is missing, or was pruned meanwhile; run 'kmsctl audit verify'",
                           (long long)last->sequence + 1);
        KM_TRY(km_audit_head_of(page->records[count], last));
        km_audit_archive_put_record(page->records[count], &lines);
    }
    *more = count == page->n_records && page->next_page_token[0];
    return km_output_write(file, km_buffer_span(&lines));
}

// No file is made if there is no such record.
static KM_RESULT write_archive(km_cli *cli, const char *path, int64_t before_us, outcome *result) {
    KM_AUTO(km_output) file = {0};
    KM_TRY(km_output_open(path, false, &file));
    KM_TRY(find_start(cli, &result->previous));
    result->last = result->previous;

    KM_AUTO(km_buffer) line = {0};
    km_audit_archive_put_header(&result->previous, &line);
    KM_TRY(km_output_write(&file, km_buffer_span(&line)));
    for (bool more = true; more;)
        KM_TRY(write_page(cli, &file, before_us, &result->last, &more));
    if (result->last.sequence == result->previous.sequence)
        return KM_SUCCESS;

    km_buffer_truncate(&line, 0);
    km_audit_archive_put_end(&result->last, &line);
    KM_TRY(km_output_write(&file, km_buffer_span(&line)));
    return km_output_commit(&file);
}

static KM_RESULT read_back(km_cli *cli, const char *path, outcome *written) {
    km_audit_archives read;
    KM_TRY(km_audit_archives_check(cli, (const char *const[]){path, NULL}, &read));
    if (!km_audit_head_equal(&read.previous, &written->previous) || !km_audit_head_equal(&read.last, &written->last))
        return km_fail(KM_DATA_LOSS, "%.160s does not hold what was written to it; nothing was pruned", path);
    *written = outcome_of(&read);
    return KM_SUCCESS;
}

static KM_RESULT archive(km_cli *cli) {
    const char *path = km_options_text(cli->options, "out");
    bool prunes = km_options_switch(cli->options, "prune");
    int64_t before_us = 0;
    struct stat existing;
    KM_TRY(km_cli_moment(cli, "before", &before_us));
    if (km_output_is_descriptor(path) || (lstat(path, &existing) == 0 && !km_output_exists(path)))
        return km_cli_misuse(cli, "--out must name a new file, since the archive is read back and checked");
    if (km_options_switch(cli->options, "unshipped") && !prunes)
        return km_cli_misuse(cli, "--unshipped needs --prune");
    if (prunes)
        KM_TRY(km_cli_confirm(cli, "This deletes the audit records from the database once they are in the archive."));

    outcome result = {0};
    KM_TRY(write_archive(cli, path, before_us, &result));
    if (result.last.sequence == result.previous.sequence) {
        km_cli_say("The audit log has no record from before that time, so no archive was written.");
    } else {
        KM_TRY(read_back(cli, path, &result));
        if (!km_cli_wants_json(cli))
            km_cli_say("Wrote records %lld to %lld to %s, and checked them there.",
                       (long long)result.previous.sequence + 1, (long long)result.last.sequence, path);
        if (prunes)
            KM_TRY(prune_archived(cli, &result));
    }
    print_json(cli, &result);
    return KM_SUCCESS;
}

static KM_RESULT verify_archive(km_cli *cli) {
    km_audit_archives archives;
    KM_TRY(km_audit_archives_check(cli, km_options_operands(cli->options), &archives));
    outcome result = outcome_of(&archives);
    print_json(cli, &result);
    if (archives.ends_under_retired_key && !km_cli_wants_json(cli))
        km_cli_say(
            "These archives end under an audit key that has been replaced, and whoever stole that key could have "
            "written them. 'kmsctl audit verify' with these and all later archives rules that out.");
    if (!km_cli_wants_json(cli)) {
        km_cli_say("Records %lld to %lld are intact. Their head is:", (long long)archives.previous.sequence + 1,
                   (long long)archives.last.sequence);
        km_cli_write_line(km_span_of(km_audit_head_text(&archives.last, &cli->arena)));
    }
    return KM_SUCCESS;
}

const km_command km_audit_archive_commands[] = {
    {.name = "audit archive",
     .summary = "Write the oldest audit records of all namespaces to a file, and with --prune delete them.",
     .example = "kmsctl audit archive --before 90d --out audit-2025-01.jsonl --prune",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .options = archive_options,
     .run = archive},
    {.name = "audit prune",
     .summary = "Delete from the database the audit records that these archives hold.",
     .operands = "ARCHIVE...",
     .min_operands = 1,
     .max_operands = KM_MAX_AUDIT_ARCHIVES,
     .example = "kmsctl audit prune audit-2025-01.jsonl",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .options = prune_options,
     .run = prune},
    {.name = "audit verify-archive",
     .summary = "Check that archives are intact, and follow one another without a gap.",
     .operands = "ARCHIVE...",
     .min_operands = 1,
     .max_operands = KM_MAX_AUDIT_ARCHIVES,
     .example = "kmsctl audit verify-archive audit-*.jsonl",
     .traits = KM_CLI_RPC,
     .run = verify_archive},
    {0},
};
