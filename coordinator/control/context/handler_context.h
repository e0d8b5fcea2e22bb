// What a handler has to work with. A handler serves one method that reads or changes the database. It runs on a
// database thread and may block. Its call is already authenticated, authorized and strictly decoded. Housekeeping has
// the same context, without a call.
#pragma once

#include <stdatomic.h>

#include "common/objects/fault.h"
#include "common/options/options.h"
#include "common/protocol/method.h"
#include "coordinator/access/grants.h"
#include "coordinator/database/announcer.h"
#include "store/lookup.h"

// What outlives a single call. The runner owns it until the process ends, and all handlers' threads use it at once.
typedef struct {
    km_loop *loop;
    struct km_dispatcher *dispatcher; // Only the loop's thread may use the dispatcher and the viewer.
    km_viewer viewer;
    struct km_login_state *logins;              // See login/state.h.
    struct km_endpoint_cache *endpoints;        // See login/endpoint_cache.h.
    struct km_refresher *refresher;             // See login/refresher.h.
    struct km_survey_schedule *survey_schedule; // See cards/copies.h.
} km_handler_shared;

typedef struct km_handler km_handler;

// A wait that holds no thread: until the counter is no longer `seen`, or until the time.
typedef struct {
    const atomic_uint *counter; // NULL for no wait. It must last until the process ends.
    unsigned seen;
    int64_t until_us;
} km_handler_pause;

// Requests to an issuer for a caller who has no token. Embed it in the state that it works on, in the call's arena.
typedef struct km_issuer_task km_issuer_task;
struct km_issuer_task {
    const char *issuer; // Its name.
    // On a thread that only such tasks use. It may use the call's arena, but not the database.
    KM_RESULT (*run)(km_issuer_task *task);
    bool has_run;
    km_status status;
};

// Code that needs a shorter deadline or an arena of its own works on a copy.
typedef struct {
    const km_handler_shared *shared;
    const km_options *options;
    km_store *store; // It has the cluster's keys.
    km_arena *arena; // Wiped when the call ends.
    int64_t deadline_us;
    int64_t start_time;                      // Unix seconds, by the database's clock.
    struct km_worker_task_owner *task_owner; // NULL if the handler may not wait for a worker.

    const km_method *method; // NULL in housekeeping, and so is the handler.
    const km_handler *handler;
    const char *namespace; // The one that the call acts in. It may not exist.
    // The same, except that a call about the caller's own token may name any, even one that it cannot enter.
    const char *named_namespace;
    km_span request; // As it was encoded.
    km_span idempotency_id;
    km_span key_id; // The id that the call expects its key to have, or empty.

    const Pb__Token *token; // The caller's. NULL in Login and in housekeeping, and so are its hash and its grants.
    const uint8_t *token_hash;
    const km_grants *grants;
    const char *address, *identity;
    const struct km_certificate_identity *kmip_certificate; // NULL except in a login of the KMIP port.

    km_object_fault object_fault; // A handler may set it as it fails. The call gets it.

    // A handler that anyone may call can set this as it fails, to be run once more after the wait.
    km_handler_pause pause;
    bool was_paused;
    // It can also set this as it fails with KM_UNAVAILABLE. It is then run again once the task has, and finds it here.
    km_issuer_task *issuer_task;
} km_handler_context;

// A secret in a response. It is left out of the reply that is kept for a retry, and derived again for that retry.
typedef struct {
    const char *field; // The name of a string field.
    KM_RESULT (*derive)(km_handler_context *context, void *response, const char **out);
    // Fails unless the caller of a retry may still have the secret. The response is the kept one, with its secret.
    KM_RESULT (*check_retry)(km_handler_context *context, const void *request, const void *response);
} km_reply_secret;

// A row of handler_table.c.
struct km_handler {
    const char *method_name;
    // The request and the response have the method's types. The response starts empty, and points into the arena.
    KM_RESULT (*run)(km_handler_context *context, const void *request, void *response);
    // It runs worker tasks, which can take seconds. Such calls have threads and turns of their own.
    bool waits_for_worker;
    bool waits_for_issuer;         // So have these. It must need a token.
    const km_reply_secret *secret; // NULL if the response has none.
};

// Whether the caller may use the method on that key.
bool km_context_allows(const km_handler_context *context, km_method_id method, const char *key);
// Fails if the call expects a key with another id.
KM_RESULT km_context_check_key_id(const km_handler_context *context, const Pb__Key *key);
// Whether the caller holds the built-in policy "admin".
bool km_context_is_admin(const km_handler_context *context);
// Whether it holds that policy in the default namespace, and so has a say over the other namespaces.
bool km_context_is_cluster_admin(const km_handler_context *context);
// The present status of this coordinator and its workers, in the arena. It waits for the loop's thread.
Pb__GetClusterStatusResponse *km_context_local_view(km_handler_context *context);
