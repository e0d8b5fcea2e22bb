// Turns the bytes of a connection into HTTP/1.x requests, on llhttp. It does no I/O.
#pragma once

#include "common/base/buffer.h"

enum { KM_HTTP_MAX_HEAD_BYTES = 32 << 10, KM_HTTP_MAX_HEADERS = 100 };

typedef struct km_http_parser km_http_parser;

typedef struct {
    km_span method; // "GET", and also Vault's "LIST".
    km_span path;   // With its %-escapes decoded.
    km_span query;  // As it was sent, without the '?'.
    km_span body;
    bool keep_alive;
    bool is_http_1_0;
    const km_http_parser *parser;
} km_http_request;

// The first header of that name, in any case. Empty if there is none.
km_span km_http_header(const km_http_request *request, const char *name);
// The header at that place. False past the last one.
bool km_http_header_at(const km_http_request *request, size_t index, km_span *name, km_span *value);
// The first value of a query parameter, as it was sent. Empty if there is none.
km_span km_http_query(const km_http_request *request, const char *name);
// Whether a header's value starts with this word, in any case.
bool km_http_starts_with(km_span value, const char *word);
// Whether a header's name or value is this word, in any case.
bool km_http_is(km_span text, const char *word);
// Appends the text, with a %-escape for each byte that is no ASCII letter or digit and is not in `kept`.
void km_http_escape(const char *text, const char *kept, km_buffer *out);
// Decodes %-escapes in place, and in a form also '+'. False if an escape is broken.
bool km_http_unescape(uint8_t *text, size_t *len, bool is_form);

typedef struct {
    const km_http_request *request; // Once it is whole. It lasts until km_http_parser_reset.
    bool send_continue;             // The client waits for "100 Continue" before it sends the body.
    unsigned refusal;               // An HTTP status. The connection is of no further use.
    const char *reason;             // For the refusal: constant text with nothing that JSON would escape.
} km_http_progress;

km_http_parser *km_http_parser_new(size_t max_body_bytes) __attribute__((returns_nonnull));
// Takes bytes from *in, and stops at the end of a request.
km_http_progress km_http_parser_feed(km_http_parser *parser, km_span *in);
// For a request that is refused before it is whole: text that begins as its path does. Empty if that is not known.
km_span km_http_parser_path(const km_http_parser *parser);
// Wipes the body of a whole request, which then has none.
void km_http_parser_discard_body(km_http_parser *parser);
// Wipes the request, and makes ready for the next.
void km_http_parser_reset(km_http_parser *parser);
// The memory that the request has taken so far.
size_t km_http_parser_held_bytes(const km_http_parser *parser);
void km_http_parser_free(km_http_parser **parser);
