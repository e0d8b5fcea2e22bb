#include "coordinator/control/context/commit.h"

#include "store/audit.h"

static bool is_repeatable(const km_control *control) {
    return control->method && control->method->kind == KM_KIND_CHANGE && control->idempotency_id.len > 0;
}

static km_attempt attempt_of(const km_control *control) {
    // A login has no token, and is bound to the credential that it offers: a certificate, or a JWT in the request.
    km_span caller =
        control->token
            ? (km_span){control->token_hash, KM_TOKEN_HASH_BYTES}
            : km_span_of(km_arena_printf(control->arena, "login %s", control->identity ? control->identity : ""));
    return (km_attempt){caller, control->idempotency_id, control->namespace, control->method->name, control->request};
}

km_status km_issued_token_text(km_control *control, const Pb__Token *token, const char **out) {
    if (!is_repeatable(control))
        return km_token_text(NULL, control->arena, out);
    km_attempt attempt = attempt_of(control);
    uint8_t *seed = KM_ARENA_NEW(control->arena, uint8_t, KM_TOKEN_SEED_BYTES);
    KM_TRY(km_store_derive_token_seed(control->store, &attempt, token->accessor, seed));
    return km_token_text(seed, control->arena, out);
}

// Where a response that issues a token has its text, and the token. NULL for any other response.
static const char **secret_in(const km_control *control, void *response, const Pb__Token **token) {
    if (control->method->id == KM_METHOD_CREATE_TOKEN) {
        *token = ((Pb__CreateTokenResponse *)response)->token;
        return &((Pb__CreateTokenResponse *)response)->secret;
    }
    if (control->method->id == KM_METHOD_LOGIN) {
        *token = ((Pb__LoginResponse *)response)->token;
        return &((Pb__LoginResponse *)response)->secret;
    }
    return NULL;
}

static KM_RESULT keep_reply(km_control *control, const void *response) {
    size_t size = control->method->response->sizeof_message;
    void *kept = memcpy(km_arena_alloc(control->arena, 1, size), response, size);
    const Pb__Token *token = NULL;
    const char **secret = secret_in(control, kept, &token);
    if (secret)
        *secret = "";
    km_attempt attempt = attempt_of(control);
    return km_store_put_reply(control->store, &attempt, kept);
}

km_status km_commit(km_control *control, km_transaction *change, const void *response, km_audit_note note) {
    if (is_repeatable(control))
        KM_TRY(keep_reply(control, response));
    const Pb__Token *actor = note.actor ? note.actor : control->token;
    Pb__AuditRecord record = PB__AUDIT_RECORD__INIT;
    record.namespace_ = note.namespace ? note.namespace : control->namespace;
    record.principal = actor ? actor->principal : "(housekeeping)";
    record.accessor = actor ? actor->accessor : "";
    record.address = control->address;
    record.operation = note.operation ? note.operation : control->method->grant;
    record.subject = note.subject;
    record.outcome = "ok";
    record.detail = note.detail;
    KM_TRY(km_store_audit(control->store, &record));
    return km_transaction_commit(change);
}

// KM_NOT_FOUND if the change has not been made.
static KM_RESULT replay(km_control *control, void *response) {
    km_attempt attempt = attempt_of(control);
    void *kept = NULL;
    KM_TRY(km_store_find_reply(control->store, &attempt, control->method->response, control->arena, &kept));
    // The first attempt may have lost its connection before a standby had the commit. A commit of our own, which comes
    // after it in the log, proves that the standby has it now.
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(control->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_transaction_commit(&change));
    const Pb__Token *token = NULL;
    const char **secret = secret_in(control, kept, &token);
    if (secret)
        KM_TRY(km_issued_token_text(control, token, secret));
    memcpy(response, kept, control->method->response->sizeof_message);
    return KM_SUCCESS;
}

km_status km_run_once(km_control *control, km_handler *handler, const void *request, void *response) {
    if (!is_repeatable(control))
        return handler(control, request, response);
    km_status replayed = replay(control, response);
    if (replayed.code != KM_NOT_FOUND)
        return replayed;
    km_status status = handler(control, request, response);
    if (status.code == KM_OK || status.code == KM_UNAVAILABLE || status.code == KM_DEADLINE)
        return status;
    // It may have failed only because its twin on another coordinator came first.
    replayed = replay(control, response);
    return replayed.code == KM_NOT_FOUND ? status : replayed;
}
