// CreateRoleSecret, ListRoleSecrets and RevokeRoleSecret.
#include "store/role_secrets.h"
#include "common/base/name.h"
#include "coordinator/control/access/token_issue.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/login/handlers.h"
#include "coordinator/control/login/role_giver.h"
#include "store/documents.h"
#include "store/tokens.h"

static KM_RESULT read_approle(km_handler_context *context, const char *name, Pb__Role **out) {
    KM_TRY(km_name_check(km_span_of(name), "role"));
    KM_TRY(km_store_read_document(context->store, KM_DOCUMENT_ROLE, context->namespace, name, context->arena, out));
    if (!(*out)->approle)
        return km_fail(KM_PRECONDITION, "the role '%s' is no AppRole; write it with --approle", name);
    return KM_SUCCESS;
}

static KM_RESULT derive_secret_id(km_handler_context *context, void *response, const char **out) {
    const Pb__CreateRoleSecretResponse *created = response;
    uint8_t *seed = KM_ARENA_NEW(context->arena, uint8_t, KM_TOKEN_SEED_BYTES);
    KM_TRY(km_issued_seed(context, created->secret->accessor, seed));
    // The prefix tells it from a token, for people and for scanners of leaked secrets.
    *out = km_credential_text("kmr1_", seed, context->arena);
    return KM_SUCCESS;
}

static KM_RESULT check_creation_retry(km_handler_context *context, const void *request, const void *response) {
    (void)request;
    const Pb__CreateRoleSecretResponse *kept = response;
    Pb__Role *role = NULL;
    KM_TRY(read_approle(context, kept->secret->role, &role));
    KM_TRY(km_role_check_giver(context, role));

    uint8_t hash[KM_TOKEN_HASH_BYTES];
    Pb__RoleSecret *secret = NULL;
    KM_TRY(km_token_hash(km_span_of(kept->secret_id), hash));
    km_status status =
        km_store_find_role_secret(context->store, context->namespace, KM_SPAN(hash), context->arena, &secret);
    if (status.code == KM_NOT_FOUND ||
        (status.code == KM_OK && km_role_secret_has_expired(secret, context->start_time)))
        return km_fail(KM_PRECONDITION, "the secret that was made under this idempotency id has expired, was used up "
                                        "or was revoked; ask again with a new id");
    return status;
}

const km_reply_secret km_role_secret_id = {
    .field = "secret_id", .derive = derive_secret_id, .check_retry = check_creation_retry};

km_status km_handle_create_role_secret(km_handler_context *context, const Pb__CreateRoleSecretRequest *request,
                                       Pb__CreateRoleSecretResponse *response) {
    if (request->ttl_seconds > KM_MAX_TTL_SECONDS)
        return km_fail(KM_INVALID, "a secret's lifetime is at most 100 years");
    const char *accessor = NULL;
    KM_TRY(km_accessor_draw(context->arena, &accessor));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    Pb__Role *role = NULL;
    KM_TRY(read_approle(context, request->role, &role));
    // Whoever makes a secret can log in with it.
    KM_TRY(km_role_check_giver(context, role));
    KM_TRY(km_store_check_role_secret_room(context->store, context->namespace, role->name));

    Pb__RoleSecret *secret = km_pb_new(context->arena, &pb__role_secret__descriptor);
    secret->accessor = accessor;
    secret->role = role->name;
    secret->create_time = change.now;
    secret->expire_time = request->ttl_seconds ? change.now + (int64_t)request->ttl_seconds : 0;
    secret->uses_left = request->uses;
    // Only an admin without denials could give whatever policies the role may get later.
    if (!km_context_is_admin(context) || context->grants->denial_count > 0) {
        secret->policies = role->policies;
        secret->n_policies = role->n_policies;
    }
    response->role_id = role->role_id;
    response->secret = secret;

    uint8_t hash[KM_TOKEN_HASH_BYTES];
    KM_TRY(derive_secret_id(context, response, &response->secret_id));
    KM_TRY(km_token_hash(km_span_of(response->secret_id), hash));
    KM_TRY(km_store_put_role_secret(context->store, context->namespace, KM_SPAN(hash), secret));
    const char *detail = km_arena_printf(context->arena, "secret_accessor=%s expire_time=%lld uses=%u",
                                         secret->accessor, (long long)secret->expire_time, secret->uses_left);
    return km_commit(context, &change, response, (km_audit_note){.subject = role->name, .detail = detail});
}

km_status km_handle_list_role_secrets(km_handler_context *context, const Pb__ListRoleSecretsRequest *request,
                                      Pb__ListRoleSecretsResponse *response) {
    Pb__Role *role = NULL;
    km_stored_role_secret *stored = NULL;
    size_t count = 0;
    KM_TRY(read_approle(context, request->role, &role));
    KM_TRY(km_store_list_role_secrets(context->store, context->namespace, role->name, context->arena, &stored, &count));

    response->secrets = KM_ARENA_NEW(context->arena, Pb__RoleSecret *, count);
    for (size_t i = 0; i < count; i++) {
        if (!stored[i].secret)
            return km_fail(KM_DATA_LOSS, "the secret %.64s fails authentication; revoke it", stored[i].accessor);
        response->secrets[response->n_secrets++] = stored[i].secret;
    }
    return KM_SUCCESS;
}

km_status km_handle_revoke_role_secret(km_handler_context *context, const Pb__RevokeRoleSecretRequest *request,
                                       Pb__RevokeRoleSecretResponse *response) {
    KM_TRY(km_name_check(km_span_of(request->role), "role"));
    const char *accessor = km_arena_text(context->arena, km_span_trim(km_span_of(request->accessor)));
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_store_delete_role_secret(context->store, context->namespace, request->role, accessor));
    return km_commit(context, &change, response,
                     (km_audit_note){.subject = request->role,
                                     .detail = km_arena_printf(context->arena, "secret_accessor=%s", accessor),
                                     .operation = "role.secret-revoke"});
}
