// One invocation of a keymill.v1 method, as a front hands it to the pipeline. Calls and callers belong to the
// front's thread, and the pipeline's thread borrows them from submission until the call is done.
#pragma once

#include "common/objects/fault.h"
#include "common/protocol/method.h"
#include "coordinator/loop/job.h"

// Who calls. The spans may be empty. White space around the token is dropped.
typedef struct {
    km_span token;
    km_span namespace;
    const char *address;  // For the audit log.
    const char *identity; // The client certificate's names, as km_tls_peer_identity gives them.
    // Only for the KMIP port's logins. It must last as long as calls are made with these credentials.
    const struct km_certificate_identity *kmip_certificate;
} km_credentials;

// Credentials, and what they last resolved to. Keep one for each connection: its later calls then skip the look-ups.
// Fronts use only these two functions; caller.h has the fields.
typedef struct km_caller km_caller;
// Keeps *caller if it has this token and namespace, and otherwise replaces it. It starts as NULL.
void km_caller_update(km_caller **caller, const km_credentials *credentials);
// Drops one reference. Each call in flight holds another, so a connection may free its caller at any time.
void km_caller_free(km_caller **caller);

typedef struct km_call km_call;
// Runs exactly once, on the front's thread, and perhaps while it is being submitted. The response is borrowed. It may
// free the call, and submit.
typedef void km_call_done(km_call *call, const km_status *status, km_span response);

// A front embeds it in its own state and sets the first group of fields. What they point to must last until done.
struct km_call {
    const km_method *method;
    km_caller *caller;
    km_span request;
    km_span idempotency_id; // May be empty.
    const uint8_t *key_id;  // The KM_ID_BYTES bytes that the operation's key must have as its id, or NULL.
    uint32_t timeout_ms;    // 0 is the default.
    km_call_done *done;
    // Drops, as Vault does, a context for a key that is not derived and RSA's padding and salt for another key. An
    // ECDSA key also takes a digest whose hash is not named.
    bool lenient;
    // Part of a batch, which may queue for as long as its timeout allows.
    bool in_batch;
    // The pipeline is to refuse it with km_call_no_room_for_frame, and to count and audit that as any refusal.
    bool front_has_no_room;

    // Set before `done`: the key is disabled or of the wrong type, so that no other input would fare better.
    bool key_unfit;
    // Set before `done` too: its token was found, and has not expired.
    bool had_valid_token;
    // Set before `done` too: why a call on an object failed, where its code does not tell.
    km_object_fault object_fault;

    // The pipeline's own. The call holds a reference to its caller, principal and key until it is done.
    km_job job;
    struct km_submitter *submitter; // NULL unless it came from another thread.
    struct km_pipeline *pipeline;
    struct km_principal *principal;
    struct km_cached_key *key;
    struct km_account *account;
    uint8_t *rewritten_request;
    km_span key_name;
    uint32_t key_version;
    uint32_t charged_bytes;
};

static inline KM_RESULT km_call_no_room_for_frame(void) {
    return km_fail(KM_BUSY, "the coordinator is overloaded: too many frames are in flight; try again shortly");
}

static inline km_call *km_call_of(km_job *job) {
    return KM_CONTAINER(job, km_call, job);
}
