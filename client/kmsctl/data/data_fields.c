// --field and --column: reads records a group at a time, makes the group's calls together, and writes the records in
// their order. It stops at the first failure, since a record that was passed on unchanged would hold plaintext.
#include "client/kmsctl/cli/in_out.h"
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/cli/text_stream.h"
#include "client/kmsctl/data/bulk_calls.h"
#include "client/kmsctl/data/data_verb.h"
#include "client/kmsctl/data/field_options.h"

typedef struct {
    size_t changed, null, missing, were_ciphertexts, had_spaces;
} field_counts;

typedef struct {
    km_field_plan plan;
    km_text_stream stream;
    km_bulk_calls calls;
    field_counts counts[KM_MAX_FIELDS];
    size_t failed_line; // 0 if the failure is not about a record.
} field_run;

typedef struct {
    km_record record;
    size_t line, first_request;
} group_record;

typedef struct {
    km_arena arena;
    group_record *records;
    km_request *requests;
    size_t record_count, request_count, request_bytes;
} group;

static void field_run_free(field_run *run) {
    km_text_stream_free(&run->stream);
}

static void group_free(group *self) {
    km_arena_free(&self->arena);
}

static bool is_full(const group *self) {
    return KM_MAX(self->record_count, self->request_count) >= KM_GROUP_ITEMS ||
           KM_MAX(self->request_bytes, self->arena.used_bytes) >= KM_GROUP_BYTES;
}

// Takes whole records from the text. After a failure the group has those that came before it.
static KM_RESULT fill_group(field_run *run, km_span *text, group *self) {
    self->records = KM_ARENA_NEW(&self->arena, group_record, KM_GROUP_ITEMS);
    self->requests = KM_ARENA_NEW(&self->arena, km_request, KM_GROUP_ITEMS + KM_MAX_FIELDS);
    while (!is_full(self)) {
        group_record next = {.line = run->plan.reader.lines_read + 1, .first_request = self->request_count};
        km_request *requests = self->requests + self->request_count;
        size_t count = 0;
        km_status status = km_record_next(&run->plan.reader, text, run->stream.at_end, &self->arena, &next.record);
        if (status.code == KM_OK)
            status = km_field_plan_requests(&run->plan, &next.record, &self->arena, requests, &count);
        if (status.code != KM_OK)
            run->failed_line = next.line;
        if (status.code != KM_OK || next.record.raw.len == 0)
            return status;

        self->records[self->record_count++] = next;
        self->request_count += count;
        for (size_t i = 0; i < count; i++)
            self->request_bytes += requests[i].input.len + requests[i].associated_data.len + requests[i].context.len;
    }
    return KM_SUCCESS;
}

static void count_values(field_run *run, const km_record *record) {
    for (size_t i = 0; record->values && i < run->plan.field_count; i++) {
        const km_record_value *value = &record->values[i];
        field_counts *counts = &run->counts[i];
        if (value->kind == KM_VALUE_MISSING)
            counts->missing++;
        else if (value->kind == KM_VALUE_NULL)
            counts->null++;
        else
            counts->changed++;

        if (run->plan.common.op != KM_OP_ENCRYPT)
            continue;
        if (km_span_starts_with(km_span_trim(value->text), "vault:v"))
            counts->were_ciphertexts++;
        // A file that was typed as "1, 4111" may not mean the space. Only a cell without quotes can begin with one.
        if (km_span_starts_with(value->raw, " "))
            counts->had_spaces++;
    }
}

// Writes the records up to the first whose call failed.
static KM_RESULT run_group(field_run *run, group *self) {
    KM_AUTO(km_buffer) text = {0};
    km_reply *replies = KM_ARENA_NEW(&self->arena, km_reply, self->request_count);
    km_bulk_calls_run(&run->calls, self->requests, self->request_count, replies);

    km_status status = KM_SUCCESS;
    for (size_t i = 0; i < self->record_count && status.code == KM_OK; i++) {
        const group_record *next = &self->records[i];
        status = km_field_plan_rewrite(&run->plan, &next->record, replies + next->first_request, &text);
        if (status.code == KM_OK)
            count_values(run, &next->record);
        else
            run->failed_line = next->line;
    }
    for (size_t i = 0; i < self->request_count; i++)
        km_reply_free(&replies[i]);

    km_status written = km_text_stream_write(&run->stream, km_buffer_span(&text));
    if (written.code == KM_OK)
        return status;
    run->failed_line = 0;
    return written;
}

static KM_RESULT run_whole_records(field_run *run) {
    km_span text = km_buffer_span(&run->stream.text);
    for (bool more = true; more;) {
        KM_AUTO(group) next = {0};
        km_status filled = fill_group(run, &text, &next);
        more = next.record_count > 0 && is_full(&next);
        KM_TRY(run_group(run, &next));
        KM_TRY(filled);
    }
    km_buffer_consume(&run->stream.text, run->stream.text.len - text.len);
    return KM_SUCCESS;
}

// With --allow-missing, a misspelt name would otherwise leave the whole file as it was, and succeed.
static KM_RESULT check_fields_were_found(const field_run *run) {
    for (size_t i = 0; i < run->plan.field_count; i++)
        if (run->counts[i].missing > 0 && run->counts[i].changed + run->counts[i].null == 0)
            return km_fail(KM_NOT_FOUND, "no record has the %s '%.64s'; check its spelling",
                           run->plan.reader.format->value_noun, run->plan.reader.names[i]);
    return KM_SUCCESS;
}

static KM_RESULT run_all(field_run *run) {
    while (!run->stream.at_end) {
        KM_TRY(km_text_stream_read(&run->stream));
        KM_TRY(run_whole_records(run));
    }
    const km_record_reader *reader = &run->plan.reader;
    if (reader->skip_lines > 0 && reader->column_count == 0)
        return km_fail(KM_INVALID, "nothing follows the %zu lines of --skip-lines", reader->skip_lines);
    KM_TRY(check_fields_were_found(run));
    return km_output_commit(&run->stream.output);
}

static void report(const field_run *run) {
    static const char *const verbs[] = {
        [KM_OP_ENCRYPT] = "encrypted", [KM_OP_DECRYPT] = "decrypted", [KM_OP_REWRAP] = "rewrapped"};
    for (size_t i = 0; i < run->plan.field_count; i++) {
        const field_counts *counts = &run->counts[i];
        KM_AUTO(km_buffer) text = {0};
        km_buffer_printf(&text, "%zu %s", counts->changed, verbs[run->plan.common.op]);
        if (counts->were_ciphertexts > 0)
            km_buffer_printf(&text, " (%zu looked encrypted already)", counts->were_ciphertexts);
        if (counts->had_spaces > 0)
            km_buffer_printf(&text, " (%zu with a space in front, which was encrypted too)", counts->had_spaces);
        if (counts->null > 0)
            km_buffer_printf(&text, ", %zu %s", counts->null,
                             run->plan.reader.format == &km_csv_format ? "empty" : "null");
        if (counts->missing > 0)
            km_buffer_printf(&text, ", %zu missing", counts->missing);
        km_cli_say("%s: %s.", run->plan.reader.names[i], km_buffer_text(&text));
    }
    if (run->plan.common.op == KM_OP_REWRAP)
        km_rewrap_batch_report(&run->calls.rewrap);
}

km_status km_data_run_fields(km_cli *cli, km_op op) {
    KM_AUTO(field_run) run = {.calls = {.cli = cli, .common = &run.plan.common}};
    KM_TRY(km_field_options_read(cli, op, &run.plan));
    KM_TRY(km_cli_open_in_and_out(cli, &run.stream.input, &run.stream.output));
    KM_TRY(km_cli_connect(cli));

    km_status status = run_all(&run);
    if (status.code == KM_OK)
        report(&run);
    if (status.code == KM_OK || run.failed_line == 0)
        return status;
    if (run.stream.output.is_file)
        km_cli_say("Nothing was written to %s.", run.stream.output.name);
    else
        km_cli_say("The output stops before line %zu.", run.failed_line);
    return km_fail(status.code, "line %zu: %s", run.failed_line, status.message);
}
