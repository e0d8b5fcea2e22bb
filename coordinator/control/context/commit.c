#include "coordinator/control/context/commit.h"

#include <openssl/rand.h>

#include "store/audit.h"

static bool is_repeatable(const km_handler_context *context) {
    return context->method && context->method->kind == KM_KIND_CHANGE && context->idempotency_id.len > 0;
}

static km_span caller_of(const km_handler_context *context) {
    if (context->token)
        return (km_span){context->token_hash, KM_TOKEN_HASH_BYTES};
    // A login has no token, and is bound to the credential that it offers: a certificate, or what is in the request,
    // such as a JWT, or a code and its verifier.
    return km_span_of(km_arena_printf(context->arena, "login %s", context->identity ? context->identity : ""));
}

static km_attempt attempt_of(const km_handler_context *context) {
    return (km_attempt){.caller = caller_of(context),
                        .idempotency_id = context->idempotency_id,
                        .namespace = context->namespace,
                        .method = context->method->name,
                        .request = context->request};
}

km_status km_issued_seed(km_handler_context *context, const char *accessor, uint8_t out[KM_TOKEN_SEED_BYTES]) {
    if (!is_repeatable(context))
        return RAND_priv_bytes(out, KM_TOKEN_SEED_BYTES) == 1 ? KM_SUCCESS : km_fail_openssl("draw a secret");
    km_attempt attempt = attempt_of(context);
    return km_store_derive_token_seed(context->store, &attempt, accessor, out);
}

km_status km_issued_token_text(km_handler_context *context, const Pb__Token *token, const char **out) {
    uint8_t *seed = KM_ARENA_NEW(context->arena, uint8_t, KM_TOKEN_SEED_BYTES);
    KM_TRY(km_issued_seed(context, token->accessor, seed));
    return km_token_text(seed, context->arena, out);
}

// The address of a field of a response, which must have it.
static void *field_of(ProtobufCMessage *response, const char *name) {
    return (char *)response + protobuf_c_message_descriptor_get_field_by_name(response->descriptor, name)->offset;
}

km_status km_derive_token_text(km_handler_context *context, void *response, const char **out) {
    Pb__Token **token = field_of(response, "token");
    return km_issued_token_text(context, *token, out);
}

static KM_RESULT keep_reply(km_handler_context *context, const void *response) {
    size_t size = context->method->response->sizeof_message;
    void *kept = memcpy(km_arena_alloc(context->arena, 1, size), response, size);
    if (context->handler->secret) {
        const char **secret = field_of(kept, context->handler->secret->field);
        *secret = "";
    }

    km_attempt attempt = attempt_of(context);
    return km_store_put_reply(context->store, &attempt, kept);
}

km_status km_audit_also(km_handler_context *context, km_audit_note note) {
    const Pb__Token *actor = note.actor ? note.actor : context->token;
    Pb__AuditRecord record = PB__AUDIT_RECORD__INIT;
    record.namespace_ = note.namespace ? note.namespace : context->namespace;
    record.principal = actor ? actor->principal : "(housekeeping)";
    record.accessor = actor ? actor->accessor : "";
    record.address = context->address;
    record.operation = note.operation ? note.operation : context->method->grant;
    record.subject = note.subject;
    record.outcome = "ok";
    record.detail = note.detail;
    return km_store_audit(context->store, &record);
}

km_status km_commit(km_handler_context *context, km_transaction *change, const void *response, km_audit_note note) {
    if (is_repeatable(context))
        KM_TRY(keep_reply(context, response));
    KM_TRY(km_audit_also(context, note));
    return km_transaction_commit(change);
}

// The reply that an earlier attempt kept. KM_NOT_FOUND if the change has not been made.
static KM_RESULT find_reply(km_handler_context *context, void **out) {
    km_attempt attempt = attempt_of(context);
    return km_store_find_reply(context->store, &attempt, context->method->response, context->arena, out);
}

static KM_RESULT replay(km_handler_context *context, const void *request, void *kept, void *response) {
    // This comes first, so that a retry which is refused never holds the lock that all changes need.
    const km_reply_secret *secret = context->handler->secret;
    if (secret) {
        KM_TRY(secret->derive(context, kept, field_of(kept, secret->field)));
        KM_TRY(secret->check_retry(context, request, kept));
    }

    // The first attempt may have lost its connection before a standby had the commit. A commit of our own, which comes
    // after it in the log, proves that the standby has it now.
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_transaction_commit(&change));

    memcpy(response, kept, context->method->response->sizeof_message);
    return KM_SUCCESS;
}

km_status km_run_once(km_handler_context *context, const void *request, void *response) {
    if (!is_repeatable(context))
        return context->handler->run(context, request, response);

    void *kept = NULL;
    km_status found = find_reply(context, &kept);
    if (found.code == KM_NOT_FOUND) {
        km_status status = context->handler->run(context, request, response);
        if (status.code == KM_OK || status.code == KM_UNAVAILABLE || status.code == KM_DEADLINE)
            return status;
        // It may have failed only because another attempt with the same id, on another coordinator, committed first.
        found = find_reply(context, &kept);
        if (found.code == KM_NOT_FOUND)
            return status;
    }
    KM_TRY(found);
    return replay(context, request, kept, response);
}
