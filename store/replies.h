// The replies to changes that carried an idempotency id, kept for a day so that a retry is answered and not applied.
#pragma once

#include "store/tokens.h"

// One caller's use of one idempotency id.
typedef struct {
    km_span caller; // The hash of its token, or for a login its certificate's names.
    km_span idempotency_id;
    const char *namespace, *method;
    km_span request;
} km_attempt;

// KM_NOT_FOUND if the caller has not used the id, and KM_INVALID if it did for another request. `out` is the address
// of a pointer.
KM_RESULT km_store_find_reply(km_store *store, const km_attempt *attempt, const ProtobufCMessageDescriptor *type,
                              km_arena *arena, void *out);
// In the open change. KM_EXISTS if another attempt came first. The reply must hold no secret.
KM_RESULT km_store_put_reply(km_store *store, const km_attempt *attempt, const void *reply);
// The seed of the token that this attempt issues. A retry derives it again, so it is never stored. That takes the
// cluster's key and the idempotency id, and the database has neither.
// The first attempt calls it in its change, and a retry outside any transaction.
KM_RESULT km_store_derive_token_seed(km_store *store, const km_attempt *attempt, const char *accessor,
                                     uint8_t out[KM_TOKEN_SEED_BYTES]);
