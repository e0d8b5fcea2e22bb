// Failures in the Connect protocol's form: an HTTP status, and JSON with a code and a message.
#pragma once

#include "common/net/http/http_server.h"

// The headers of every response.
#define KM_CONNECT_HEADERS KM_HTTP_NO_STORE KM_HTTP_NO_SNIFFING

unsigned km_connect_http_status(km_code code);
// All the headers of a failure with that HTTP status.
const char *km_connect_error_headers(unsigned http_status);
// Appends {"code":"not_found","message":"..."}.
void km_connect_put_error(km_buffer *out, km_code code, const char *message);
// Puts one of the HTTP server's own refusals into this form.
void km_connect_reword_refusal(const char *reason, km_http_refusal *refusal);
