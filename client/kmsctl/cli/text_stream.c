#include "client/kmsctl/cli/text_stream.h"

#include <errno.h>
#include <poll.h>

#define READ_BYTES KM_KIB(256)
// After this long without input, the program that fills a pipe may be waiting for its answer.
#define PAUSE_MS 20

static KM_RESULT learn_encoding(km_text_stream *stream) {
    km_span start = km_buffer_span(&stream->bytes);
    stream->knows_encoding = true;
    if (!km_span_starts_with(start, "\xFF\xFE") && !km_span_starts_with(start, "\xFE\xFF"))
        return KM_SUCCESS;

    // With the byte order in its name, iconv passes the mark on like any other character.
    const char *encoding = start.data[0] == 0xFF ? "UTF-16LE" : "UTF-16BE";
    stream->decoder = iconv_open("UTF-8", encoding);
    stream->encoder = iconv_open(encoding, "UTF-8");
    stream->is_utf16 = true;
    if ((intptr_t)stream->decoder == -1 || (intptr_t)stream->encoder == -1)
        return km_fail(KM_INVALID, "%.160s is UTF-16, which this system cannot convert; save it as UTF-8",
                       stream->input.name);
    return KM_SUCCESS;
}

// Leaves a last character that is not whole in *from. Returns false if the text is damaged.
static bool convert(iconv_t converter, km_span *from, km_buffer *out) {
    size_t room = 2 * from->len, left = room;
    char *to = (char *)km_buffer_reserve(out, room), *next = (char *)from->data;
    bool good = from->len == 0 || iconv(converter, &next, &from->len, &to, &left) != (size_t)-1 || errno == EINVAL;
    from->data = (const uint8_t *)next;
    out->len += room - left;
    return good;
}

// A long record is parsed again after each call, so the amount has to grow with it, or the time would be quadratic.
static KM_RESULT read_bytes(km_text_stream *stream) {
    size_t before = 0, enough = stream->bytes.len + (stream->text.len > READ_BYTES ? stream->text.len / 2 : 0);
    do {
        before = stream->bytes.len;
        KM_TRY(km_input_read_some(&stream->input, READ_BYTES, &stream->bytes));
    } while (stream->bytes.len > before && stream->bytes.len < enough &&
             poll(&(struct pollfd){.fd = stream->input.fd, .events = POLLIN}, 1, PAUSE_MS) > 0);
    return KM_SUCCESS;
}

km_status km_text_stream_read(km_text_stream *stream) {
    size_t before = stream->bytes.len;
    KM_TRY(read_bytes(stream));
    stream->at_end = stream->bytes.len == before;
    if (!stream->knows_encoding && stream->bytes.len < 2 && !stream->at_end)
        return KM_SUCCESS;
    if (!stream->knows_encoding)
        KM_TRY(learn_encoding(stream));

    km_span left = km_buffer_span(&stream->bytes);
    if (!stream->is_utf16) {
        km_buffer_append(&stream->text, left);
        left.len = 0;
    } else if (!convert(stream->decoder, &left, &stream->text) || (stream->at_end && left.len > 0)) {
        return km_fail(KM_INVALID, "%.160s is damaged UTF-16; save it as UTF-8", stream->input.name);
    }
    km_buffer_consume(&stream->bytes, stream->bytes.len - left.len);
    return KM_SUCCESS;
}

km_status km_text_stream_write(km_text_stream *stream, km_span text) {
    if (!stream->is_utf16)
        return km_output_write(&stream->output, text);
    KM_AUTO(km_buffer) encoded = {0};
    if (!convert(stream->encoder, &text, &encoded) || text.len > 0)
        return km_fail(KM_INVALID, "the output cannot be written as UTF-16; save the input as UTF-8");
    return km_output_write(&stream->output, km_buffer_span(&encoded));
}

void km_text_stream_free(km_text_stream *stream) {
    if (stream->is_utf16 && (intptr_t)stream->decoder != -1)
        iconv_close(stream->decoder);
    if (stream->is_utf16 && (intptr_t)stream->encoder != -1)
        iconv_close(stream->encoder);
    km_input_free(&stream->input);
    km_output_free(&stream->output);
    km_buffer_free(&stream->text);
    km_buffer_free(&stream->bytes);
    *stream = (km_text_stream){0};
}
