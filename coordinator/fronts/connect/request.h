// Checks an HTTP request against the Connect protocol, and reads what its path and headers say.
#pragma once

#include "common/net/http/http_parser.h"
#include "common/protocol/method.h"

// The spans point into the HTTP request, and may be empty.
typedef struct {
    const km_method *method; // NULL for Batch.
    bool is_json;            // Otherwise both bodies are binary protobuf.
    km_span token, namespace, idempotency_id;
    int64_t timeout_ms; // 0 if the client set none.
} km_connect_request;

// A failure sets *http_status if it is to have another one than its code's.
KM_RESULT km_connect_request_read(const km_http_request *http, km_connect_request *out, unsigned *http_status);
