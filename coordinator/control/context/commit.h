// How every change ends: with its audit record, and the reply that a retry will get, in its own transaction.
#pragma once

#include "coordinator/control/context/handler_context.h"
#include "store/replies.h"

// What the audit log says of a change.
typedef struct {
    const char *subject, *detail;
    const char *operation;  // NULL is the method's grant.
    const char *namespace;  // NULL is the call's.
    const Pb__Token *actor; // NULL is the caller, or housekeeping.
} km_audit_note;

// Commits a KM_TRANSACTION_CHANGE. The response must be complete; it is NULL in housekeeping.
KM_RESULT km_commit(km_handler_context *context, km_transaction *change, const void *response, km_audit_note note);
// A further record in the open change, for a change to several keys.
KM_RESULT km_audit_also(km_handler_context *context, km_audit_note note);
// Runs the context's handler. If this caller has already made this change under this idempotency id, it gives the same
// reply instead, unless that holds a secret which the caller may no longer have.
KM_RESULT km_run_once(km_handler_context *context, const void *request, void *response);
// The bytes of the secret that this call issues: random, or under an idempotency id the same on every retry.
KM_RESULT km_issued_seed(km_handler_context *context, const char *accessor, uint8_t out[KM_TOKEN_SEED_BYTES]);
// The text of the token that is made of them.
KM_RESULT km_issued_token_text(km_handler_context *context, const Pb__Token *token, const char **out);
// The `derive` of a km_reply_secret, for a response with the fields `token` and `secret`.
KM_RESULT km_derive_token_text(km_handler_context *context, void *response, const char **out);
