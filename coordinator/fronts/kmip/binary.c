#include "coordinator/fronts/kmip/binary.h"

#include <stdlib.h>

#include "common/kmip/ttlv_binary.h"
#include "coordinator/fronts/kmip/response.h"

// The tag and the type of a RequestMessage.
static const uint8_t message_start[] = {KM_TAG_REQUEST_MESSAGE >> 16, (KM_TAG_REQUEST_MESSAGE >> 8) & 0xff,
                                        KM_TAG_REQUEST_MESSAGE & 0xff, KM_TTLV_STRUCTURE};

typedef struct {
    km_request_connection *requests;
    km_kmip_responder *responder;
    km_buffer partial; // A message that has come in pieces. It grows with what comes, not with what is announced.
    km_span message;   // From the end of a message until it is handled.
} connection;

// HTTP's methods begin with a capital letter. So does a message, by chance, but with that of no usual method.
static bool begins_with(uint8_t first_byte) {
    return first_byte == message_start[0] || first_byte < 'A' || first_byte > 'Z';
}

static void put_message(const connection *self, const km_ttlv *message) {
    km_ttlv_encode(message, km_stream_output(km_request_stream(self->requests)));
}

static void send_answer(void *state, const km_kmip_answer *answer) {
    connection *self = state;
    put_message(self, answer->message);
    km_request_answered(self->requests, true);
}

// The start of the next message cannot be found after this, so the connection is closed.
static void refuse(connection *self, km_span start, km_status status) {
    KM_AUTO(km_arena) arena = {0};
    put_message(self, km_kmip_refusal_new(&arena, km_kmip_request_guess_version(start), &status));
    km_buffer_free(&self->partial);
    km_request_finish(self->requests);
}

// The size of the message that begins with at least a header. 0 if it was refused.
static size_t check_header(connection *self, km_span start) {
    uint64_t bytes = km_ttlv_message_bytes(start.data);
    if (memcmp(start.data, message_start, sizeof message_start) != 0)
        refuse(self, start, km_fail(KM_INVALID, "the message is not a RequestMessage in binary TTLV"));
    else if (bytes > KM_KMIP_MAX_MESSAGE_BYTES)
        refuse(self, start,
               km_fail(KM_INVALID, "the message has %llu bytes, over the limit of %zu", (unsigned long long)bytes,
                       KM_KMIP_MAX_MESSAGE_BYTES));
    else
        return bytes;
    return 0;
}

// Moves bytes to the partial message until it has that many. False if they run out first.
static bool gather(connection *self, km_span *in, size_t bytes) {
    size_t count = KM_MIN(in->len, bytes - KM_MIN(bytes, self->partial.len));
    km_buffer_append(&self->partial, (km_span){in->data, count});
    *in = km_span_from(*in, count);
    return self->partial.len >= bytes;
}

static bool read_message(void *state, km_span *in) {
    connection *self = state;
    bool is_in_pieces = self->partial.len > 0 || in->len < KM_TTLV_HEADER_BYTES;
    if (is_in_pieces && !gather(self, in, KM_TTLV_HEADER_BYTES))
        return false;
    size_t bytes = check_header(self, is_in_pieces ? km_buffer_span(&self->partial) : *in);
    if (bytes == 0)
        return false;

    if (!is_in_pieces && in->len >= bytes) {
        self->message = (km_span){in->data, bytes};
        *in = km_span_from(*in, bytes);
        return true;
    }
    if (!gather(self, in, bytes))
        return false;
    self->message = km_buffer_span(&self->partial);
    return true;
}

static void handle_message(void *state) {
    connection *self = state;
    km_kmip_responder_take(self->responder, KM_KMIP_BINARY, self->message);
    if (self->partial.data)
        km_buffer_free(&self->partial);
    km_kmip_responder_run(self->responder);
}

static size_t held_bytes(const void *state) {
    return ((const connection *)state)->partial.capacity;
}

static void evict(void *state) {
    connection *self = state;
    refuse(self, km_buffer_span(&self->partial),
           km_fail(KM_BUSY, "the server holds too many large requests; try again shortly"));
}

static void *on_opened(void *context, km_request_connection *requests) {
    const km_stream *stream = km_request_stream(requests);
    connection *self = KM_NEW(connection);
    self->requests = requests;
    self->responder =
        km_kmip_responder_new(context, km_stream_certificate(stream), km_stream_address(stream), send_answer, self);
    return self;
}

static void on_closed(void *state) {
    connection *self = state;
    km_kmip_responder_close(self->responder);
    km_buffer_free(&self->partial);
    free(self);
}

km_request_protocol km_kmip_binary_protocol(km_kmip_context *context) {
    return (km_request_protocol){.begins_with = begins_with,
                                 .opened = on_opened,
                                 .read = read_message,
                                 .handle = handle_message,
                                 .held_bytes = held_bytes,
                                 .evict = evict,
                                 .closed = on_closed,
                                 .context = context};
}
