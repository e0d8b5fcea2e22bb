#include "common/net/http/http_parser.h"

#include <ctype.h>
#include <llhttp.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <strings.h>

// Buffers up to this size stay with the connection, so that an ordinary request allocates nothing.
#define KEPT_BUFFER_BYTES KM_KIB(4)

// llhttp has a fixed table of methods that lacks LIST. It is fed LINK in its place, and a real LINK is refused.
#define LIST_METHOD "LIST "
#define LIST_SUBSTITUTE "LINK "

// Offsets into `head`, where a header's name is followed by its value.
typedef struct {
    uint16_t name, value, end;
} header;

struct km_http_parser {
    llhttp_t llhttp;
    size_t max_body_bytes;
    km_buffer head; // The target, then the headers.
    km_buffer body;
    size_t target_len;
    size_t content_length; // 0 if the head gives none.
    size_t header_count;
    size_t list_matched; // How much of LIST_METHOD the request has begun with.
    bool method_known, is_list, head_done;
    km_http_progress progress;
    km_http_request request;
    header headers[KM_HTTP_MAX_HEADERS];
};

static int refuse(km_http_parser *parser, unsigned status, const char *reason) {
    parser->progress = (km_http_progress){.refusal = status, .reason = reason};
    return -1;
}

static int refuse_large_body(km_http_parser *parser) {
    return refuse(parser, 413, "the request's body is over this server's limit; send less at a time");
}

// Trailers are dropped.
static int on_head_text(llhttp_t *llhttp, const char *text, size_t len) {
    km_http_parser *parser = llhttp->data;
    if (parser->head_done)
        return 0;
    if (len > KM_HTTP_MAX_HEAD_BYTES - parser->head.len)
        return refuse(parser, 431, "the request's target and headers are over the limit of 32 KiB");
    km_buffer_append(&parser->head, (km_span){(const uint8_t *)text, len});
    return 0;
}

static int on_target_done(llhttp_t *llhttp) {
    km_http_parser *parser = llhttp->data;
    parser->target_len = parser->head.len;
    return 0;
}

static int on_name_done(llhttp_t *llhttp) {
    km_http_parser *parser = llhttp->data;
    if (parser->head_done)
        return 0;
    if (parser->header_count == KM_HTTP_MAX_HEADERS)
        return refuse(parser, 431, "the request is over the limit of 100 headers");
    size_t count = parser->header_count++;
    uint16_t start = count > 0 ? parser->headers[count - 1].end : (uint16_t)parser->target_len;
    parser->headers[count] =
        (header){.name = start, .value = (uint16_t)parser->head.len, .end = (uint16_t)parser->head.len};
    return 0;
}

static int on_value_text(llhttp_t *llhttp, const char *text, size_t len) {
    km_http_parser *parser = llhttp->data;
    int result = on_head_text(llhttp, text, len);
    if (parser->header_count > 0)
        parser->headers[parser->header_count - 1].end = (uint16_t)parser->head.len;
    return result;
}

static bool equals_in_any_case(km_span text, km_span wanted) {
    return text.len == wanted.len && strncasecmp((const char *)text.data, (const char *)wanted.data, text.len) == 0;
}

bool km_http_starts_with(km_span value, const char *word) {
    return equals_in_any_case((km_span){value.data, KM_MIN(value.len, strlen(word))}, km_span_of(word));
}

bool km_http_is(km_span text, const char *word) {
    return equals_in_any_case(text, km_span_of(word));
}

void km_http_escape(const char *text, const char *kept, km_buffer *out) {
    for (const uint8_t *byte = (const uint8_t *)text; *byte; byte++) {
        if (isalnum(*byte) || strchr(kept, *byte))
            km_buffer_append_byte(out, *byte);
        else
            km_buffer_printf(out, "%%%02X", *byte);
    }
}

bool km_http_unescape(uint8_t *text, size_t *len, bool is_form) {
    size_t kept = 0;
    for (size_t at = 0; at < *len; at++) {
        uint8_t byte = is_form && text[at] == '+' ? ' ' : text[at];
        if (byte == '%') {
            if (*len - at < 3)
                return false;
            int high = OPENSSL_hexchar2int(text[at + 1]);
            int low = OPENSSL_hexchar2int(text[at + 2]);
            if (high < 0 || low < 0)
                return false;
            byte = (uint8_t)(high * 16 + low);
            at += 2;
        }
        text[kept++] = byte;
    }
    *len = kept;
    return true;
}

// A proxy may send the scheme and the host too.
static km_span without_origin(km_span path) {
    if (km_span_starts_with(path, "http://") || km_span_starts_with(path, "https://")) {
        path = km_span_from(path, strlen("https://"));
        while (path.len > 0 && path.data[0] != '/')
            path = km_span_from(path, 1);
    }
    return path;
}

km_span km_http_parser_path(const km_http_parser *parser) {
    return without_origin((km_span){parser->head.data, parser->target_len});
}

static bool split_target(km_http_parser *parser) {
    km_span query = {parser->head.data, parser->target_len};
    km_span path = without_origin(km_span_split(&query, '?'));
    if (!km_http_unescape((uint8_t *)path.data, &path.len, false))
        return false;
    parser->request.path = path;
    parser->request.query = query;
    return true;
}

static int on_head_done(llhttp_t *llhttp) {
    km_http_parser *parser = llhttp->data;
    parser->head_done = true;
    // Java's client offers "Upgrade: h2c" unasked. A server declines by ignoring the offer.
    llhttp->upgrade = 0;
    if (llhttp->http_major != 1)
        return refuse(parser, 505, "this port speaks HTTP/1.1");
    if ((llhttp->method == HTTP_LINK && !parser->is_list) || llhttp->method == HTTP_CONNECT)
        return refuse(parser, 405, "this method is not supported");
    if ((llhttp->flags & F_CONTENT_LENGTH) && llhttp->content_length > parser->max_body_bytes)
        return refuse_large_body(parser);
    parser->content_length = llhttp->flags & F_CONTENT_LENGTH ? llhttp->content_length : 0;

    parser->request = (km_http_request){
        .method = km_span_of(parser->is_list ? "LIST" : llhttp_method_name(llhttp->method)),
        .keep_alive = llhttp_should_keep_alive(llhttp),
        .is_http_1_0 = llhttp->http_minor == 0,
        .parser = parser,
    };
    if (!split_target(parser))
        return refuse(parser, 400, "the request's path has a broken %-escape");
    parser->progress.send_continue =
        !parser->request.is_http_1_0 && km_http_starts_with(km_http_header(&parser->request, "Expect"), "100-continue");
    return 0;
}

static int on_body(llhttp_t *llhttp, const char *bytes, size_t len) {
    km_http_parser *parser = llhttp->data;
    if (len > parser->max_body_bytes - parser->body.len)
        return refuse_large_body(parser);
    // Once a third of the body has come, room for all of it saves moving it later. A mere promise gets no memory.
    size_t arrived = parser->body.len + len;
    if (arrived < parser->content_length && arrived >= parser->content_length / 3)
        km_buffer_reserve(&parser->body, parser->content_length - parser->body.len);
    km_buffer_append(&parser->body, (km_span){(const uint8_t *)bytes, len});
    return 0;
}

static int on_request_done(llhttp_t *llhttp) {
    km_http_parser *parser = llhttp->data;
    parser->request.body = km_buffer_span(&parser->body);
    parser->progress = (km_http_progress){.request = &parser->request};
    return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_url = on_head_text,
    .on_url_complete = on_target_done,
    .on_header_field = on_head_text,
    .on_header_field_complete = on_name_done,
    .on_header_value = on_value_text,
    .on_headers_complete = on_head_done,
    .on_body = on_body,
    .on_message_complete = on_request_done,
};

// False once the request is whole or refused.
static bool execute(km_http_parser *parser, km_span *in) {
    if (in->len == 0)
        return true;
    llhttp_errno_t result = llhttp_execute(&parser->llhttp, (const char *)in->data, in->len);
    if (result == HPE_OK)
        *in = (km_span){0};
    else if (parser->progress.request)
        *in = km_span_from(*in, (size_t)((const uint8_t *)llhttp_get_error_pos(&parser->llhttp) - in->data));
    else if (!parser->progress.refusal)
        refuse(parser, 400, "the request is not well-formed HTTP/1.1");
    return result == HPE_OK;
}

// Holds back the start of a request until it is known whether it is LIST. Returns what to feed in its place.
static km_span read_method(km_http_parser *parser, km_span *in) {
    for (; in->len > 0 && !parser->is_list; *in = km_span_from(*in, 1)) {
        uint8_t c = in->data[0];
        if (parser->list_matched == 0 && (c == '\r' || c == '\n'))
            continue;
        if (c != (uint8_t)LIST_METHOD[parser->list_matched]) {
            parser->method_known = true;
            return (km_span){(const uint8_t *)LIST_METHOD, parser->list_matched};
        }
        parser->list_matched++;
        if (parser->list_matched == strlen(LIST_METHOD)) {
            parser->is_list = true;
            parser->method_known = true;
        }
    }
    return km_span_of(parser->is_list ? LIST_SUBSTITUTE : "");
}

km_http_progress km_http_parser_feed(km_http_parser *parser, km_span *in) {
    parser->progress.send_continue = false;
    km_span method = parser->method_known ? (km_span){0} : read_method(parser, in);
    if (execute(parser, &method))
        execute(parser, in);
    return parser->progress;
}

km_http_parser *km_http_parser_new(size_t max_body_bytes) {
    km_http_parser *parser = KM_NEW(km_http_parser);
    parser->max_body_bytes = max_body_bytes;
    llhttp_init(&parser->llhttp, HTTP_REQUEST, &settings);
    parser->llhttp.data = parser;
    return parser;
}

void km_http_parser_discard_body(km_http_parser *parser) {
    km_buffer_clear(&parser->body, KEPT_BUFFER_BYTES);
    parser->request.body = (km_span){0};
}

void km_http_parser_reset(km_http_parser *parser) {
    llhttp_reset(&parser->llhttp);
    km_buffer_clear(&parser->head, KEPT_BUFFER_BYTES);
    km_http_parser_discard_body(parser);
    parser->target_len = parser->header_count = parser->list_matched = 0;
    parser->method_known = parser->is_list = parser->head_done = false;
    parser->progress = (km_http_progress){0};
}

size_t km_http_parser_held_bytes(const km_http_parser *parser) {
    return parser->head.capacity + parser->body.capacity;
}

void km_http_parser_free(km_http_parser **parser) {
    if (!*parser)
        return;
    km_buffer_free(&(*parser)->head);
    km_buffer_free(&(*parser)->body);
    free(*parser);
    *parser = NULL;
}

static km_span name_of(const km_http_parser *parser, header h) {
    return (km_span){parser->head.data + h.name, (size_t)(h.value - h.name)};
}

static km_span value_of(const km_http_parser *parser, header h) {
    return km_span_trim((km_span){parser->head.data + h.value, (size_t)(h.end - h.value)});
}

km_span km_http_header(const km_http_request *request, const char *name) {
    const km_http_parser *parser = request->parser;
    km_span wanted = km_span_of(name);
    for (size_t i = 0; i < parser->header_count; i++)
        if (equals_in_any_case(name_of(parser, parser->headers[i]), wanted))
            return value_of(parser, parser->headers[i]);
    return (km_span){0};
}

bool km_http_header_at(const km_http_request *request, size_t index, km_span *name, km_span *value) {
    const km_http_parser *parser = request->parser;
    if (index >= parser->header_count)
        return false;
    *name = name_of(parser, parser->headers[index]);
    *value = value_of(parser, parser->headers[index]);
    return true;
}

km_span km_http_query(const km_http_request *request, const char *name) {
    for (km_span rest = request->query; rest.len > 0;) {
        km_span value = km_span_split(&rest, '&');
        if (km_span_is(km_span_split(&value, '='), name))
            return value;
    }
    return (km_span){0};
}
