// A login with an AppRole's id and one of its secrets. The secret's hash finds the role.
#include <openssl/crypto.h>

#include "coordinator/control/access/principals.h"
#include "coordinator/control/access/role_renewal.h"
#include "coordinator/control/login/admission.h"
#include "store/role_secrets.h"

// The first words are Vault's. They do not say which part is wrong.
static KM_RESULT refuse(void) {
    return km_fail(KM_UNAUTHENTICATED, "invalid role or secret ID: one is wrong, or the secret has expired, was used "
                                       "up or was revoked");
}

static bool has_id(const Pb__Role *role, km_span id) {
    return role->approle && id.len == strlen(role->role_id) && CRYPTO_memcmp(id.data, role->role_id, id.len) == 0;
}

// Otherwise a caller could rewrite a role with its own policies, make a secret, and wait for an admin to put the role
// back. A policy that is taken away counts too, since it may be one that denies.
static bool has_policies_of_secret(const Pb__Role *role, const Pb__RoleSecret *secret) {
    return secret->n_policies == 0 || km_role_has_policies(role, secret->policies, secret->n_policies);
}

// The login that spends a secret's last use must be retried like any other, so a retry also finds a used-up secret.
static KM_RESULT find_secret(km_handler_context *context, const km_admission *admission, Pb__RoleSecret **out) {
    km_span hash = admission->role_secret_hash;
    km_status status = km_store_find_role_secret(context->store, context->namespace, hash, context->arena, out);
    if (status.code == KM_NOT_FOUND && admission->issued) {
        status = km_store_find_used_up_role_secret(context->store, context->namespace, hash, context->arena, out);
        if (status.code == KM_OK)
            return km_admission_check_retry_is_prompt(context, admission->issued);
    }
    return status.code == KM_NOT_FOUND ? refuse() : status;
}

km_status km_admit_approle(km_handler_context *context, int64_t now, km_admission *admission) {
    const Pb__LoginRequest *request = admission->request;
    km_span role_id = km_span_trim(km_span_of(request->role_id));
    km_span secret_id = km_span_trim(km_span_of(request->secret_id));
    if (role_id.len == 0 || secret_id.len == 0)
        return km_fail(KM_INVALID, "an AppRole login needs both role_id and secret_id");

    uint8_t *hash = KM_ARENA_NEW(context->arena, uint8_t, KM_TOKEN_HASH_BYTES);
    KM_TRY(km_token_hash(secret_id, hash));
    admission->role_secret_hash = (km_span){hash, KM_TOKEN_HASH_BYTES};
    Pb__RoleSecret *secret = NULL;
    KM_TRY(find_secret(context, admission, &secret));

    Pb__Role *role = NULL;
    KM_TRY(km_admission_read_role(context, secret->role, &role));
    bool has_expired = km_role_secret_has_expired(secret, now);
    if (has_expired || !role || !has_id(role, role_id) || (*request->role && strcmp(request->role, role->name) != 0))
        return refuse();
    if (!has_policies_of_secret(role, secret))
        return km_fail(KM_DENIED, "permission denied: the role's policies have changed since the secret was made, "
                                  "and no admin made it; make a new secret");

    admission->role = role;
    admission->role_secret = secret;
    admission->principal = km_arena_printf(context->arena, KM_PRINCIPAL_APPROLE "%s", role->name);
    admission->credential = km_arena_printf(context->arena, "secret_accessor=%s", secret->accessor);
    return KM_SUCCESS;
}

// Changes run one at a time on all coordinators, so no use is counted twice.
km_status km_admission_use_secret(km_handler_context *context, const km_admission *admission) {
    Pb__RoleSecret *secret = admission->role_secret;
    if (!secret || secret->uses_left == 0)
        return KM_SUCCESS;
    secret->uses_left--;
    if (secret->uses_left == 0)
        return km_store_use_up_role_secret(context->store, context->namespace, admission->role_secret_hash, secret);
    return km_store_put_role_secret(context->store, context->namespace, admission->role_secret_hash, secret);
}
