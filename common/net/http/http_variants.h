// Which form of a resource to send: none if the client has it already, and gzip if it takes that.
#pragma once

#include "common/net/http/http_parser.h"

enum { KM_HTTP_ETAG_SIZE = 35 };

// The value of an ETag header, with its quotes. It depends only on the body, so every server gives the same one.
KM_RESULT km_http_etag(km_span body, char out[KM_HTTP_ETAG_SIZE]);
// Whether If-None-Match names that tag.
bool km_http_client_has(const km_http_request *request, const char *tag);
// Whether Accept-Encoding allows gzip.
bool km_http_accepts_gzip(const km_http_request *request);
