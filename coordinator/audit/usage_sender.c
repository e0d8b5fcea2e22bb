// The lines are chained as those of the files are, and have the same "segment" records. So what a collector has kept
// can be checked with `kmsctl audit verify-usage`.
#include "coordinator/audit/usage_sender.h"

#include "common/formats/json.h"
#include "coordinator/audit/segment_writer.h"

struct km_usage_sender {
    km_line_output *output;
    char *stream;
    size_t segment_bytes;
    unsigned segment;
    size_t bytes_in_segment;
    km_usage_chain chain;
    uint32_t key_generation; // Of the chain's key.

    // The batch that is being sent.
    size_t chained_bytes; // Of its objects.
    km_buffer lines;
    size_t sent_bytes; // Of those lines.
    km_buffer object;
};

km_usage_sender *km_usage_sender_new(km_line_output *output, const char *stream, size_t segment_bytes) {
    km_usage_sender *sender = KM_NEW(km_usage_sender);
    *sender =
        (km_usage_sender){.output = output, .stream = km_text_copy(km_span_of(stream)), .segment_bytes = segment_bytes};
    return sender;
}

// A line among those of other logs and other coordinators must say whose it is.
static KM_RESULT chain_object(km_usage_sender *sender, km_span object, bool names_stream) {
    km_buffer *labelled = &sender->object;
    labelled->len = 0;
    km_buffer_append(labelled, (km_span){object.data, object.len - 1}); // Without its closing brace.
    km_json_put_raw(labelled, "\"log\":\"usage\"");
    km_json_put_uint(labelled, "version", KM_SHIPPED_LINE_VERSION);
    if (!names_stream)
        KM_JSON_PUT_STRING(labelled, "stream", km_span_of(sender->stream));
    km_json_end_object(labelled);

    size_t before = sender->lines.len;
    KM_TRY(km_usage_chain_append(&sender->chain, km_buffer_span(labelled), &sender->lines));
    sender->bytes_in_segment += sender->lines.len - before;
    return KM_SUCCESS;
}

static KM_RESULT begin_segment(km_usage_sender *sender, const km_store_keys *keys) {
    KM_TRY(km_usage_chain_set_key(&sender->chain, KM_SPAN(keys->audit)));
    sender->key_generation = keys->generation;
    sender->segment++;
    sender->bytes_in_segment = 0;

    KM_AUTO(km_buffer) header = {0};
    km_segment_header(sender->stream, sender->segment, &sender->chain, keys->generation, &header);
    return chain_object(sender, km_buffer_span(&header), true);
}

km_status km_usage_sender_send(km_usage_sender *sender, const km_store_keys *keys, km_span objects) {
    if (keys->generation != sender->key_generation || sender->bytes_in_segment >= sender->segment_bytes)
        KM_TRY(begin_segment(sender, keys));
    for (km_span rest = km_span_from(objects, sender->chained_bytes); rest.len > 0;) {
        KM_TRY(chain_object(sender, km_span_split(&rest, '\n'), false));
        sender->chained_bytes = objects.len - rest.len;
    }

    while (sender->sent_bytes < sender->lines.len) {
        km_span unsent = km_span_from(km_buffer_span(&sender->lines), sender->sent_bytes);
        km_status status = km_line_output_send(sender->output, &unsent);
        sender->sent_bytes = sender->lines.len - unsent.len;
        KM_TRY(status);
    }
    sender->chained_bytes = sender->sent_bytes = sender->lines.len = 0;
    return KM_SUCCESS;
}
