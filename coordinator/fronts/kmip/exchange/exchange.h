// One request message of a KMIP client, and the batch item that it is at.
//
// An operation is a chain of steps, as in sequence.h. It reads `payload`, adds fields to `reply`, and ends with
// km_kmip_succeed. A step that fails ends the item, with the result reason that failures.c gives its status.
#pragma once

#include "coordinator/fronts/kmip/exchange/protocol_versions.h"
#include "coordinator/fronts/sequence.h"

typedef struct {
    km_sequence sequence; // Its caller has the client's token.
    km_arena *arena;      // The sequence's.
    unsigned version;     // The request's. The reply may hold nothing that is newer.
    const char *scope;    // These two are from the KmipBinding of the client's role.
    bool forbid_export;
    km_span placeholder; // The object that an item without an identifier acts on. It lasts for the message.

    // These start anew for each item.
    uint32_t operation;
    const km_ttlv *payload;
    km_ttlv *reply;     // The ResponsePayload.
    const char *object; // The name that km_kmip_take_object has found.
    void *state;        // The operation's own, in the arena.
    uint32_t reason;    // The result reason that km_kmip_refuse has chosen.
} km_kmip_exchange;

static inline km_kmip_exchange *km_kmip_exchange_of(km_sequence *sequence) {
    return KM_CONTAINER(sequence, km_kmip_exchange, sequence);
}

// Ends the item. As after km_sequence_call, the step must not touch the exchange any more.
KM_RESULT km_kmip_succeed(km_kmip_exchange *exchange);

// A failure with a result reason of the step's own choice. 2.0 added more exact reasons, so there are two.
// It is inline so that the static analyzer sees that it fails.
static inline KM_RESULT km_kmip_refuse(km_kmip_exchange *exchange, uint32_t reason_in_1, uint32_t reason_in_2,
                                       km_status status) {
    exchange->reason = exchange->version < KM_KMIP_2_0 ? reason_in_1 : reason_in_2;
    return status;
}

// Sets exchange->object from the payload's Unique Identifier, or else from the placeholder. An identifier that no
// object can have gives the same failure as one that is missing or forbidden.
KM_RESULT km_kmip_take_object(km_kmip_exchange *exchange);
