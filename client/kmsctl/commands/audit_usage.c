// kmsctl audit: the log of operations on data.
#include "client/kmsctl/cli/moment_option.h"
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/offline/offline.h"
#include "client/kmsctl/offline/usage_files.h"
#include "common/base/clock.h"
#include "common/formats/json.h"

// The first five are also the names of the members that they filter by.
static const km_option list_options[] = {
    {"namespace", KM_OPTION_TEXT, "NAME", .help = "Only this namespace's records."},
    {"principal", KM_OPTION_TEXT, "NAME", .help = "Only this principal's records."},
    {"operation", KM_OPTION_TEXT, "GRANT", .help = "Only this operation, such as decrypt."},
    {"key", KM_OPTION_TEXT, "NAME", .help = "Only records about this key."},
    {"code", KM_OPTION_TEXT, "CODE", .help = "Only this status, such as OK or PERMISSION_DENIED."},
    {"since", KM_OPTION_TEXT, "TIME",
     .help = "Only records from this time on: an age such as 24h, a date in UTC, or RFC 3339."},
    {"until", KM_OPTION_TEXT, "TIME", .help = "Only records up to this time."},
    {0},
};
enum { MEMBER_FILTERS = 5, TABLE_ROWS = 1000 };

typedef struct {
    km_cli *cli;
    int64_t since_us, until_us;
    km_table table;
    size_t printed;
} listing;

static const char *member(const km_json *record, const char *name) {
    const km_json *value = km_json_get(record, name);
    return value && value->text.data ? (const char *)value->text.data : "";
}

static bool is_wanted(const listing *self, const km_json *record, int64_t time_us) {
    for (size_t i = 0; i < MEMBER_FILTERS; i++) {
        const char *wanted = km_options_text(self->cli->options, list_options[i].name);
        if (wanted && strcmp(wanted, member(record, list_options[i].name)) != 0)
            return false;
    }
    return strcmp(member(record, "event"), "call") == 0 && time_us >= self->since_us &&
           time_us / KM_US_PER_SECOND <= self->until_us / KM_US_PER_SECOND;
}

static KM_RESULT list_line(void *context, km_span line) {
    listing *self = context;
    km_cli row = {0}; // An arena for each line, since the log has no bound.
    const km_json *record = NULL;
    int64_t time_us = 0;
    km_status status = km_json_parse(line, "record", &row.arena, &record);
    if (status.code == KM_OK && km_json_to_i64(km_json_get(record, "time_us"), &time_us) &&
        is_wanted(self, record, time_us)) {
        if (km_cli_wants_json(self->cli)) {
            KM_AUTO(km_buffer) item = {0};
            km_buffer_append_text(&item, self->printed ? "," : "");
            km_json_copy_printable(&item, line);
            km_cli_write(km_buffer_span(&item));
        } else {
            km_table_row(&self->table, km_cli_time(&row, time_us / KM_US_PER_SECOND), member(record, "namespace"),
                         member(record, "principal"), member(record, "operation"), member(record, "key"),
                         member(record, "key_version"), member(record, "code"));
        }
        self->printed++;
        if (self->printed % TABLE_ROWS == 0)
            km_table_print(&self->table);
    }
    km_arena_free(&row.arena);
    return status;
}

static KM_RESULT list(km_cli *cli) {
    listing self = {.cli = cli, .until_us = INT64_MAX};
    KM_TRY(km_cli_moment(cli, "since", &self.since_us));
    KM_TRY(km_cli_moment(cli, "until", &self.until_us));

    const char *folder = km_cli_operand(cli, 0), **names = NULL;
    size_t count = 0;
    KM_TRY(km_usage_list_segments(folder, &cli->arena, &names, &count));

    if (km_cli_wants_json(cli))
        km_cli_write(km_span_of("{\"records\":["));
    else
        km_table_row(&self.table, "TIME", "NAMESPACE", "PRINCIPAL", "OPERATION", "KEY", "VERSION", "CODE");

    km_status status = KM_SUCCESS;
    bool torn = false;
    for (size_t i = 0; i < count && status.code == KM_OK; i++)
        status = km_usage_read_segment(folder, names[i], list_line, &self, &torn);
    km_table_print(&self.table);
    km_table_free(&self.table);
    km_cli_write(km_span_of(km_cli_wants_json(cli) ? "]}\n" : ""));
    return status;
}

static const km_option verify_options[] = {
    {"head", KM_OPTION_LIST, "STREAM:SEQUENCE:MAC",
     .help = "A head that was printed or logged before; it must still be in the log, which shows a cut."},
    {"pruned", KM_OPTION_SWITCH, .help = "A stream's oldest files were removed on purpose."},
    {0},
};

// A segment's name is its stream's, a dash and a number.
static km_span stream_of(const char *name) {
    const char *dash = strrchr(name, '-');
    return (km_span){(const uint8_t *)name, dash ? (size_t)(dash - name) : 0};
}

// Reads the segments from names[*next] on that belong to one stream.
static KM_RESULT verify_stream(const char *folder, const char **names, size_t count, size_t *next,
                               km_usage_stream *stream) {
    km_span name = stream_of(names[*next]);
    for (bool torn = false; *next < count && km_span_equal(stream_of(names[*next]), name); ++*next) {
        if (torn)
            return km_fail(KM_DATA_LOSS, "%.80s was cut short", names[*next - 1]);
        KM_TRY(km_usage_read_segment(folder, names[*next], km_usage_stream_check, stream, &torn));
    }
    if (stream->name[0] && !km_span_is(name, stream->name))
        return km_fail(KM_DATA_LOSS, "%.80s holds the records of another stream", names[*next - 1]);
    return KM_SUCCESS;
}

static void report_stream(km_cli *cli, const km_usage_stream *stream, km_table *table, km_buffer *json) {
    const char *head = km_usage_stream_head(stream, &cli->arena);
    km_table_row(table, km_cli_number(cli, stream->records), km_cli_number(cli, stream->lost_records),
                 stream->ended ? "ended" : "running, killed or cut", head);
    if (stream->key_generation < stream->keys->generation)
        km_cli_say("%s ends under a retired audit key. If that was stolen, only a head that you kept vouches for it.",
                   stream->name);

    km_json_begin_object(json, NULL);
    km_json_put_text(json, "head", head);
    km_json_put_uint(json, "first_segment", stream->first_segment);
    km_json_put_uint(json, "records", stream->records);
    km_json_put_uint(json, "lost_records", stream->lost_records);
    km_json_put_bool(json, "ended", stream->ended);
    km_json_put_uint(json, "key_generation", stream->key_generation);
    km_json_end_object(json);
}

static KM_RESULT verify(km_cli *cli) {
    const char *folder = km_cli_operand(cli, 0), **names = NULL, **heads = NULL;
    size_t count = 0, head_count = 0, heads_found = 0;
    KM_TRY(km_usage_list_segments(folder, &cli->arena, &names, &count));
    km_cli_strings(cli, "head", &heads, &head_count);

    KM_AUTO(km_offline) offline = {0};
    KM_TRY(km_offline_open(cli, &offline));
    km_key_history history = km_key_history_open(&offline.cluster.retired_keys, &offline.keys, &offline.arena);

    KM_AUTO(km_table) table = {0};
    KM_AUTO(km_buffer) json = {0};
    km_table_row(&table, "RECORDS", "LOST", "STATE", "HEAD");
    km_buffer_append_text(&json, "{\"streams\":[");
    for (size_t next = 0; next < count;) {
        KM_AUTO(km_usage_stream)
        stream = {.keys = &offline.keys,
                  .history = &history,
                  .may_be_pruned = km_options_switch(cli->options, "pruned"),
                  .heads = km_options_list(cli->options, "head")};
        km_status status = verify_stream(folder, names, count, &next, &stream);
        if (status.code != KM_OK)
            return km_fail(status.code, "the audit log is not intact: %s", status.message);
        if (stream.name[0])
            report_stream(cli, &stream, &table, &json);
        else
            km_cli_say("%s holds no record.", names[next - 1]);
        heads_found += stream.heads_found;
    }

    if (heads_found < head_count)
        return km_fail(KM_DATA_LOSS,
                       "the audit log is not intact: it lacks %zu of the heads given, so it was cut short",
                       head_count - heads_found);
    km_buffer_append_text(&json, "]}");
    if (km_cli_wants_json(cli))
        km_cli_write_line(km_buffer_span(&json));
    else
        km_table_print(&table);
    return KM_SUCCESS;
}

const km_command km_audit_usage_commands[] = {
    {.name = "audit list-usage",
     .summary = "List the operations on data that a coordinator wrote to its --audit-dir.",
     .operands = "DIR",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl audit list-usage /var/log/keymill --key orders --operation decrypt",
     .traits = KM_CLI_JSON,
     .options = list_options,
     .run = list},
    {.name = "audit verify-usage",
     .summary = "Check that no record in that folder was edited, dropped or reordered.",
     .operands = "DIR",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl audit verify-usage /var/log/keymill --root-key root.key",
     .traits = KM_CLI_OFFLINE | KM_CLI_JSON,
     .options = verify_options,
     .run = verify},
    {0},
};
