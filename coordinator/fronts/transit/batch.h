// Runs an operation on data for each item of a request. A request without batch_input is a batch of one.
#pragma once

#include "common/protocol/data_message.h"
#include "coordinator/fronts/transit/exchange.h"

enum { KM_TRANSIT_MAX_BATCH_ITEMS = 10000 };

// One item's call, and how to write its result.
typedef struct {
    km_method_id method;
    km_data_request request;
    km_base64_kind signature_base64;
    bool hex;
    bool in_batch; // Set by km_transit_batch_start.
} km_transit_input;

typedef struct {
    // Adds an item's own fields to what the request says for all. NULL if the operation takes no batch_input.
    void (*read_item)(km_fields *item, km_transit_input *input);
    // Appends the members of a result.
    KM_RESULT (*write_result)(const km_transit_input *shared, const km_data_response *response, km_buffer *out);
    const char *failed_result;    // Members, as JSON, that a failed item has beside its error. May be NULL.
    bool failed_item_is_an_error; // Then the status is 400, or partial_failure_response_code.
    bool contexts_go_together;    // Every item has one, or none has.
    bool creates_key;             // A missing key is made, of the type that the request names.
} km_transit_operation;

// `shared` is what the request says for all items. It is copied. The fields and the parts are gone afterwards.
KM_RESULT km_transit_batch_start(km_exchange *exchange, const km_transit_operation *operation,
                                 const km_transit_input *shared);
