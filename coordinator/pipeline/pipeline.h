// The one path of every call: authenticate, limit, authorize, resolve the key, dispatch. A front turns its wire format
// into an encoded keymill.v1 request, submits it, and turns the encoded response back. All on the loop's thread.
#pragma once

#include "common/protocol/method.h"
#include "coordinator/loop/job.h"

typedef struct km_pipeline km_pipeline;

// Who calls. Spans may be empty. White space around the token is dropped.
typedef struct {
    km_span token;
    km_span namespace;
    const char *address;  // For the audit log.
    const char *identity; // The client certificate's names, as km_tls_peer_identity gives them.
} km_credentials;

// Credentials, and what they last resolved to. Keep one for each connection: its later calls then skip the look-ups.
typedef struct km_caller km_caller;
// Keeps *caller if it has this token and namespace, and otherwise replaces it. It starts as NULL.
void km_caller_update(km_caller **caller, const km_credentials *credentials);
// Has `run` called, until the caller's last call is done, whenever its token has been found.
void km_caller_when_authenticated(km_caller *caller, void (*run)(void *context), void *context);
// Calls in flight keep their caller alive.
void km_caller_free(km_caller **caller);

typedef struct km_call km_call;
// Runs exactly once, perhaps inside km_pipeline_submit. The response is borrowed. It may free the call, and submit.
typedef void km_call_done(km_call *call, const km_status *status, km_span response);

// A front embeds it in its own state and sets the first group of fields. What they point to must last until done.
struct km_call {
    const km_method *method;
    km_caller *caller;
    km_span request;
    km_span idempotency_id; // May be empty.
    uint32_t timeout_ms;    // 0 is the default.
    km_call_done *done;
    // Drops, as Vault does, a context for a key that is not derived and RSA's padding and salt for another key.
    bool lenient;
    // Part of a batch, which may queue for as long as its timeout allows.
    bool in_batch;

    // Set before `done`: the key is disabled or of the wrong type, so that no other input would fare better.
    bool key_unfit;

    // The pipeline's own.
    km_job job;
    km_pipeline *pipeline;
    struct km_principal *principal;
    struct km_cached_key *key;
    struct km_account *account;
    uint8_t *rewritten_request;
    km_span key_name;
    uint32_t key_version;
    uint32_t charged_bytes;
};

void km_pipeline_submit(km_pipeline *pipeline, km_call *call);
// The same for each of many calls, with km_now_us read once. Some go on only when the burst is ended.
void km_pipeline_submit_in_burst(km_pipeline *pipeline, km_call *call, int64_t now_us);
void km_pipeline_end_burst(km_pipeline *pipeline);
// In place of submitting, for a call that the front has no room for. It is counted and audited, and `done` runs.
void km_pipeline_reject(km_pipeline *pipeline, km_call *call, km_status why);
// Nobody waits for the answer any more. `done` still runs, later, and with KM_CANCELLED if the work had not begun.
void km_pipeline_cancel(km_call *call);
// Unix seconds by the database's clock. Tokens expire by it, whatever this machine's clock says.
int64_t km_pipeline_time(const km_pipeline *pipeline);
// Hex. Empty until the database has been read.
const char *km_pipeline_cluster_id(const km_pipeline *pipeline);
