// A blocking HTTP client, on libcurl. It is the library km_http_client, apart from the rest of common/, so that
// libkeymill and the worker do not depend on libcurl.
//
// It speaks HTTPS, and plain HTTP only to loopback. It follows no redirect. It uses the proxy that the environment
// names, except for loopback. One thread at a time may use a client, which keeps its connections between calls.
#pragma once

#include <stdatomic.h>

#include "common/base/buffer.h"

typedef struct km_http_client km_http_client;

// Each field may be left out. The client copies the strings.
typedef struct {
    const char *ca_file, *ca_pem; // Either one replaces the system's certificate authorities.
    const char *cert_file, *key_file;
    int timeout_seconds;       // For a whole call. 30 by default; connecting takes at most 10 of them.
    size_t max_reply_bytes;    // 1 MiB by default.
    const atomic_bool *cancel; // Once another thread sets it, calls fail within a tenth of a second.
} km_http_client_config;

// KM_INVALID unless the URL is https://, or http:// to loopback, and holds no user name or password.
KM_RESULT km_http_client_check_url(const char *url);

KM_RESULT km_http_client_open(const km_http_client_config *config, km_http_client **out);
void km_http_client_free(km_http_client **client);
// Sends the header with every later call. The value may be a secret: it is wiped, and no error quotes it.
KM_RESULT km_http_client_add_header(km_http_client *client, const char *name, km_span value);

// Both append the reply's body to `reply`, and succeed whatever its *http_status. A failure gives the reason, to which
// the caller adds whom it asked: KM_PRECONDITION for a certificate that is not trusted, KM_OUT_OF_RANGE for a reply
// that is too large, and otherwise KM_UNAVAILABLE.
KM_RESULT km_http_client_get(km_http_client *client, const char *url, km_buffer *reply, long *http_status);
// The body is a form (application/x-www-form-urlencoded), unless a Content-Type header was added.
KM_RESULT km_http_client_post(km_http_client *client, const char *url, km_span body, km_buffer *reply,
                              long *http_status);
