// Reads a RequestMessage: its header, and its batch items as far as their payloads.
#pragma once

#include "common/kmip/ttlv.h"

#define KM_KMIP_MAX_MESSAGE_BYTES KM_MIB(8) // Of a request or a response.
enum { KM_KMIP_MAX_BATCH_ITEMS = 1000 };

typedef struct {
    uint32_t operation;
    const km_ttlv *id; // The UniqueBatchItemID, or NULL.
    const km_ttlv *payload;
    bool ephemeral; // The response is to leave out its Data.
} km_kmip_item;

typedef struct {
    unsigned version;
    uint32_t on_failure;       // A BatchErrorContinuationOption.
    size_t max_response_bytes; // The client's, or else the server's.
    km_kmip_item *items;
    size_t item_count;
    bool must_be_asynchronous, has_critical_extension;
} km_kmip_request;

// A version that is not served gives KM_UNSUPPORTED. Even a failure sets out->version to the nearest one that is, if
// the message has one.
KM_RESULT km_kmip_request_read(const km_ttlv *message, km_arena *arena, km_kmip_request *out);
// A payload without a message around it stands for a request of the newest version.
km_kmip_request km_kmip_request_of_payload(uint32_t operation, const km_ttlv *payload, km_arena *arena);
// The version in which to refuse a binary message that begins with these bytes, and cannot be decoded.
unsigned km_kmip_request_guess_version(km_span start);
