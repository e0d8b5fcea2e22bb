// Builds a ResponseMessage.
#pragma once

#include "common/kmip/ttlv.h"
#include "coordinator/fronts/kmip/request.h"

typedef struct {
    km_ttlv *message;
    km_ttlv *batch_count;
    size_t bytes; // In the binary form.
} km_kmip_response;

// A message with a header and no items yet.
km_kmip_response km_kmip_response_new(km_arena *arena, unsigned version);
// These make the BatchItem that answers `item`. That is NULL if the request could not be read. The text is copied.
km_ttlv *km_kmip_success_new(km_arena *arena, const km_kmip_item *item, km_ttlv *payload);
km_ttlv *km_kmip_failure_new(km_arena *arena, const km_kmip_item *item, uint32_t reason, const char *text);
// The most that the success of a change takes, but for the attribute that Delete Attribute returns in 1.x.
size_t km_kmip_change_answer_bytes(km_arena *arena, const km_kmip_item *item);
// Removes the fields that have this tag.
void km_kmip_payload_drop(km_ttlv *payload, uint32_t tag);
// Appends a BatchItem, unless it is over `max_bytes`.
bool km_kmip_response_add(km_kmip_response *response, km_ttlv *answer, size_t max_bytes);
// Reports each success so far as undone.
void km_kmip_response_mark_undone(km_kmip_response *response);

// The whole answer to a request that could not be read: one failure, with no Operation.
km_ttlv *km_kmip_refusal_new(km_arena *arena, unsigned version, const km_status *status);
