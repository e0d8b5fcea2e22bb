// Answers the request messages of one connection, one at a time: logs its client in, runs the batch items in order, and
// gathers their results. It does no I/O, and belongs to its front thread.
#pragma once

#include "coordinator/fronts/kmip/sessions.h"

// What the connections of one thread share.
typedef struct {
    km_sequence_context sequences; // Its `failed` hook is km_kmip_step_failed.
    km_kmip_sessions *sessions;
} km_kmip_context;

typedef enum {
    KM_KMIP_BINARY,
    KM_KMIP_JSON,
    KM_KMIP_JSON_OR_PAYLOAD, // It may also be a request's payload alone; see km_ttlv_decode_json.
} km_kmip_form;

typedef struct {
    const km_ttlv *message;
    bool had_header; // The request was a RequestMessage, and not a payload alone or text that cannot be decoded.
    km_code code;    // Of the last failure.
} km_kmip_answer;

// Runs once for each request, perhaps inside km_kmip_responder_run. The answer is wiped afterwards.
typedef void km_kmip_send(void *connection, const km_kmip_answer *answer);

typedef struct km_kmip_responder km_kmip_responder;

// The certificate and the address are as for km_kmip_client_new.
km_kmip_responder *km_kmip_responder_new(km_kmip_context *context, const X509 *certificate, const char *address,
                                         km_kmip_send *send, void *connection) __attribute__((returns_nonnull));
// Copies the next request, so that the caller can free it before it is run.
void km_kmip_responder_take(km_kmip_responder *responder, km_kmip_form form, km_span request);
void km_kmip_responder_run(km_kmip_responder *responder);
// The connection has closed. This frees the responder, at once or when the item that is running has ended.
void km_kmip_responder_close(km_kmip_responder *responder);

void km_kmip_step_failed(km_sequence *sequence, const km_status *status);
