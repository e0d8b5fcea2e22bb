// kmsctl audit list: the log of changes and denials.
#include <signal.h>
#include <stdio.h>

#include "client/kmsctl/audit/cursor_file.h"
#include "client/kmsctl/cli/backoff.h"
#include "client/kmsctl/cli/moment_option.h"
#include "client/kmsctl/cli/output.h"
#include "common/base/clock.h"
#include "common/formats/message_json.h"

enum { PAGE_SIZE = 1000, POLL_MS = 500 };

static const km_option list_options[] = {
    {"principal", KM_OPTION_TEXT, "NAME", .help = "Only this principal's records."},
    {"operation", KM_OPTION_TEXT, "GRANT", .help = "Only this operation, such as key.rotate."},
    {"subject", KM_OPTION_TEXT, "NAME", .help = "Only records about this key, policy or accessor."},
    {"outcome", KM_OPTION_TEXT, "ok|denied", .help = "Only this outcome."},
    {"since", KM_OPTION_TEXT, "TIME",
     .help = "Only records from this time on: an age such as 24h, a date in UTC, or RFC 3339."},
    {"until", KM_OPTION_TEXT, "TIME", .help = "Only records up to this time."},
    {"all-namespaces", KM_OPTION_SWITCH, .help = "The records of every namespace. For admins of the default one."},
    {"newest-first", KM_OPTION_SWITCH, .help = "Start at the newest record, and go backwards."},
    {"after", KM_OPTION_NUMBER, "CURSOR", .help = "Only records with a higher sequence number."},
    {"cursor-file", KM_OPTION_TEXT, "FILE", .help = "Go on from the cursor in this file, and keep it up to date."},
    {"follow", KM_OPTION_SWITCH, .help = "Then print new records as they come. With --json, one object a line."},
    {0},
};

typedef struct {
    km_cli *cli;
    Pb__ListAuditRequest request;
    bool json, follows;
    bool has_cursor; // Whether the user gave one, or asked to be given one.
    const char *cursor_file;
    uint64_t cursor; // The listing has covered the log up to here.
    km_buffer page_token;
    bool begun; // The first page has been printed.
    size_t printed;
} listing;

// In a request, 0 sets no bound.
static KM_RESULT read_bound(km_cli *cli, const char *option, int64_t *out_seconds) {
    int64_t us = -1;
    KM_TRY(km_cli_moment(cli, option, &us));
    *out_seconds = us < 0 ? 0 : KM_MAX(us / KM_US_PER_SECOND, 1);
    return KM_SUCCESS;
}

static KM_RESULT read_options(listing *self) {
    km_cli *cli = self->cli;
    Pb__ListAuditRequest *request = &self->request;
    request->page_size = PAGE_SIZE;
    request->principal = km_cli_text(cli, "principal");
    request->operation = km_cli_text(cli, "operation");
    request->subject = km_cli_text(cli, "subject");
    request->outcome = km_cli_text(cli, "outcome");
    request->all_namespaces = km_options_switch(cli->options, "all-namespaces");
    request->newest_first = km_options_switch(cli->options, "newest-first");
    KM_TRY(read_bound(cli, "since", &request->since_time));
    KM_TRY(read_bound(cli, "until", &request->until_time));

    self->json = km_cli_wants_json(cli);
    self->follows = km_options_switch(cli->options, "follow");
    self->cursor_file = km_options_text(cli->options, "cursor-file");
    self->has_cursor = self->cursor_file || km_options_given(cli->options, "after");
    self->cursor = (uint64_t)km_options_number(cli->options, "after");
    if (request->until_time && (self->follows || self->cursor_file))
        return km_cli_misuse(cli,
                             "--until cannot go with --follow or --cursor-file, which would pass over later records");
    if (request->newest_first && (self->follows || self->cursor_file))
        return km_cli_misuse(cli, "--newest-first cannot go with --follow or --cursor-file, which read forwards");
    if (self->cursor_file && strcmp(self->cursor_file, "-") == 0)
        return km_cli_misuse(cli, "--cursor-file must name a file");
    return self->cursor_file ? km_cursor_file_read(self->cursor_file, &self->cursor) : KM_SUCCESS;
}

static void print_table(const listing *self, const Pb__ListAuditResponse *page) {
    KM_AUTO(km_table) table = {0};
    km_cli cells = {0}; // An arena for each page, since the log has no bound.
    size_t skipped = self->request.all_namespaces ? 0 : 1;
    const char *const headings[] = {"NAMESPACE", "SEQUENCE", "TIME",   "PRINCIPAL", "OPERATION",
                                    "SUBJECT",   "OUTCOME",  "DETAIL", NULL};
    if (!self->begun)
        km_table_add(&table, headings + skipped);
    for (size_t i = 0; i < page->n_records; i++) {
        const Pb__AuditRecord *record = page->records[i];
        const char *const row[] = {record->namespace_,
                                   km_cli_number(&cells, record->sequence),
                                   km_cli_time(&cells, record->time_us / KM_US_PER_SECOND),
                                   record->principal,
                                   record->operation,
                                   record->subject,
                                   record->outcome,
                                   record->detail,
                                   NULL};
        km_table_add(&table, row + skipped);
    }
    km_table_print(&table);
    km_arena_free(&cells.arena);
}

static void print_json(listing *self, const Pb__ListAuditResponse *page) {
    if (!self->begun && !self->follows)
        km_cli_write(km_span_of("{\"records\":["));
    for (size_t i = 0; i < page->n_records; i++, self->printed++) {
        KM_AUTO(km_buffer) text = {0};
        km_message_to_json(page->records[i], &text);
        km_cli_write(km_span_of(self->printed > 0 && !self->follows ? "," : ""));
        km_cli_write(km_buffer_span(&text));
        km_cli_write(km_span_of(self->follows ? "\n" : ""));
    }
}

static KM_RESULT check_continuity(listing *self, const Pb__ListAuditResponse *page) {
    if ((self->has_cursor || self->follows) && page->first_sequence == 0)
        return km_fail(KM_UNAVAILABLE, "the coordinator is of release 1.0.0, which has no cursors; upgrade it");
    if (page->first_sequence > 0 && page->cursor < self->cursor)
        return km_fail(
            KM_DATA_LOSS,
            "the audit log ends at record %llu, before the cursor %llu: the database was restored or cut, or "
            "the cursor is another cluster's",
            (unsigned long long)page->cursor, (unsigned long long)self->cursor);

    // A backward listing comes to the oldest records last, so only its last page shows whether they were still there.
    if (self->request.newest_first && page->next_page_token[0])
        return KM_SUCCESS;
    uint64_t after = self->request.newest_first ? self->request.after_sequence : self->cursor;
    if (after > 0 && page->first_sequence > after + 1) {
        km_cli_say("Records %llu to %llu were pruned before they were listed.", (unsigned long long)after + 1,
                   (unsigned long long)page->first_sequence - 1);
        self->cli->damage = km_fail(KM_DATA_LOSS, "the listing has a gap; its records are in an archive");
    }
    return KM_SUCCESS;
}

// Prints the next page, and leaves page_token empty if that was the last.
static KM_RESULT list_page(listing *self) {
    KM_AUTO(km_arena) arena = {0};
    Pb__ListAuditResponse *page = NULL;
    self->request.page_token = km_buffer_text(&self->page_token);
    // A backward listing keeps its lower bound on every page. In a forward one, the page token takes its place.
    if (self->page_token.len == 0)
        self->request.after_sequence = self->cursor;
    else if (!self->request.newest_first)
        self->request.after_sequence = 0;
    KM_TRY(km_backoff_rpc(self->cli->client, KM_METHOD_LIST_AUDIT, &self->request, &arena, &page));
    KM_TRY(check_continuity(self, page));

    if (self->json)
        print_json(self, page);
    else
        print_table(self, page);
    self->begun = true;
    self->cursor = page->cursor;
    km_buffer_truncate(&self->page_token, 0);
    km_buffer_append_text(&self->page_token, page->next_page_token);
    return KM_SUCCESS;
}

// The cursor moves only over records that have left this process, so a crash can repeat some but skips none.
static KM_RESULT save_cursor(const listing *self) {
    if (fflush(stdout) != 0 || ferror(stdout))
        return km_fail(KM_PRECONDITION, "cannot write standard output: %m");
    return self->cursor_file ? km_cursor_file_write(self->cursor_file, self->cursor) : KM_SUCCESS;
}

static volatile sig_atomic_t must_stop;

static void stop_following(int number) {
    (void)number;
    must_stop = true;
}

// Once it has begun, it outlasts coordinators and a database that are away. A second signal ends it at once.
static KM_RESULT follow(listing *self) {
    struct sigaction stop = {.sa_handler = stop_following, .sa_flags = SA_RESTART | (int)SA_RESETHAND};
    sigaction(SIGINT, &stop, NULL);
    sigaction(SIGTERM, &stop, NULL);

    for (bool was_failing = false; !must_stop;) {
        uint64_t before = self->cursor;
        km_status status = list_page(self);
        bool failing = self->begun && (km_code_retryable(status.code) || status.code == KM_DEADLINE ||
                                       km_rpc_refused_new_field(&status));
        if (!failing)
            KM_TRY(status);
        if (failing != was_failing)
            km_cli_say("%s%s", failing ? "Still trying: " : "Following again.", status.message);
        was_failing = failing;

        if (self->cursor != before)
            KM_TRY(save_cursor(self));
        struct timespec pause = km_timespec(POLL_MS * KM_US_PER_MS);
        if ((failing || self->page_token.len == 0) && !must_stop)
            nanosleep(&pause, NULL);
    }
    return KM_SUCCESS;
}

static KM_RESULT list_once(listing *self) {
    do
        KM_TRY(list_page(self));
    while (self->page_token.len > 0 && !ferror(stdout));

    if (self->json && self->has_cursor)
        printf("],\"cursor\":%llu}\n", (unsigned long long)self->cursor);
    else if (self->json)
        km_cli_write_line(km_span_of("]}"));
    return save_cursor(self);
}

static KM_RESULT list(km_cli *cli) {
    listing self = {.cli = cli, .request = PB__LIST_AUDIT_REQUEST__INIT};
    KM_TRY(read_options(&self));
    KM_TRY(km_cli_connect(cli));
    km_status status = self.follows ? follow(&self) : list_once(&self);
    km_buffer_free(&self.page_token);
    return status;
}

const km_command km_audit_commands[] = {
    {.name = "audit list",
     .summary = "List the namespace's changes and denials, oldest first unless asked otherwise.",
     .example = "kmsctl audit list --subject orders --since 24h",
     .traits = KM_CLI_RPC,
     .options = list_options,
     .run = list},
    {0},
};
