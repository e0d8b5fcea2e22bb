// --batch: an item on each line of standard input, and its result on the same line of standard output.
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/data/bulk_calls.h"
#include "client/kmsctl/data/data_verb.h"
#include "common/base/utf8.h"
#include "common/formats/json.h"
#include "common/system/file.h"

#define MAX_BATCH_BYTES KM_MIB(256)

typedef struct {
    km_cli *cli;
    const km_data_verb *verb;
    km_bulk_calls calls;
    size_t items, failures;
} batch;

static KM_RESULT parse_line(const km_data_verb *verb, km_span line, km_arena *arena, km_request *request) {
    line = km_span_trim(line);
    if (verb->input == KM_FORM_ENVELOPE)
        return km_data_parse_envelope(line, "ciphertext", arena, &request->input);
    if (verb->proof)
        KM_TRY(km_data_parse_envelope(km_span_split(&line, ' '), verb->proof, arena, &request->signature));
    KM_AUTO(km_buffer) input = {0};
    KM_TRY(km_base64_decode(km_span_trim(line), KM_BASE64, "input", &input));
    request->input = km_arena_copy(arena, km_buffer_span(&input));
    return KM_SUCCESS;
}

static KM_RESULT print_result(batch *run, km_reply *reply) {
    KM_AUTO(km_buffer) text = {0};
    bool answered = reply->status.code == KM_OK;
    if (km_cli_wants_json(run->cli)) {
        km_cli_write(km_span_of(run->items ? "," : ""));
        km_json_begin_object(&text, NULL);
        km_json_put_text(&text, "status", km_code_name(reply->status.code));
        if (answered)
            KM_TRY(km_data_reply_json(run->verb, reply, &text));
        else
            km_json_put_text(&text, "error", reply->status.message);
        km_json_end_object(&text);
        km_cli_write(km_buffer_span(&text));
    } else {
        km_utf8_make_printable(reply->status.message);
        if (answered)
            KM_TRY(km_data_reply_text(run->verb, reply, &text));
        else
            km_buffer_printf(&text, "error: %s: %s", km_code_name(reply->status.code), reply->status.message);
        km_cli_write_line(km_buffer_span(&text));
    }

    run->items++;
    if (km_data_reply_status(run->verb, reply).code != KM_OK)
        run->failures++;
    return KM_SUCCESS;
}

// Takes the next lines. One that does not parse is not sent, and keeps its place in the output.
static KM_RESULT run_group(batch *run, const km_request *common, km_span *lines) {
    KM_AUTO(km_arena) arena = {0};
    km_request *requests = KM_ARENA_NEW(&arena, km_request, KM_GROUP_ITEMS);
    km_reply *replies = KM_ARENA_NEW(&arena, km_reply, KM_GROUP_ITEMS);
    km_status *parsed = KM_ARENA_NEW(&arena, km_status, KM_GROUP_ITEMS);
    size_t count = 0, sent = 0;
    for (size_t bytes = 0; lines->len > 0 && count < KM_GROUP_ITEMS && bytes < KM_GROUP_BYTES; count++) {
        km_span line = km_span_split(lines, '\n');
        bytes += line.len + common->associated_data.len;
        requests[sent] = *common;
        parsed[count] = parse_line(run->verb, line, &arena, &requests[sent]);
        if (parsed[count].code == KM_OK)
            sent++;
    }

    km_bulk_calls_run(&run->calls, requests, sent, replies);

    km_status status = KM_SUCCESS;
    for (size_t i = 0, next = 0; i < count; i++) {
        km_reply unsent = {.status = parsed[i]};
        km_reply *reply = &unsent;
        if (parsed[i].code == KM_OK)
            reply = &replies[next++];
        if (status.code == KM_OK)
            status = print_result(run, reply);
        km_reply_free(reply);
    }
    return status;
}

static KM_RESULT outcome(const batch *run) {
    if (run->failures == 0)
        return KM_SUCCESS;
    const km_bulk_calls *calls = &run->calls;
    const km_status *cause =
        calls->backoff.gave_up.code != KM_OK ? &calls->backoff.gave_up : &calls->rewrap.unconfirmed;
    if (cause->code != KM_OK)
        return km_fail(cause->code, "%zu of %zu items failed: %s", run->failures, run->items, cause->message);
    return km_fail(KM_INVALID, "%zu of %zu items failed", run->failures, run->items);
}

km_status km_data_run_batch(km_cli *cli, const km_data_verb *verb, const km_request *common) {
    KM_AUTO(km_buffer) text = {0};
    KM_TRY(km_file_read_text("-", MAX_BATCH_BYTES, &text));
    KM_TRY(km_cli_connect(cli));
    km_span lines = km_buffer_span(&text);
    // Empty lines at the end are dropped only where a line cannot be empty. For other verbs they are empty inputs.
    while ((verb->input == KM_FORM_ENVELOPE || verb->proof) && lines.len > 0 && lines.data[lines.len - 1] <= ' ')
        lines.len--;

    batch run = {.cli = cli, .verb = verb, .calls = {.cli = cli, .common = common}};
    if (km_cli_wants_json(cli))
        km_cli_write(km_span_of("{\"results\":["));
    while (lines.len > 0)
        KM_TRY(run_group(&run, common, &lines));
    if (km_cli_wants_json(cli))
        km_cli_write_line(km_span_of("]}"));
    if (verb->op == KM_OP_REWRAP)
        km_rewrap_batch_report(&run.calls.rewrap);
    return outcome(&run);
}
