// A login with a JWT. The role decides whose keys must have signed it: its issuer's, or else those of --jwt-keys.
#include "common/base/log.h"
#include "common/net/http/oidc_messages.h"
#include "coordinator/control/access/principals.h"
#include "coordinator/control/login/admission.h"
#include "coordinator/control/login/claims.h"
#include "coordinator/control/login/jwt.h"
#include "coordinator/control/login/refresher.h"
#include "coordinator/control/login/state.h"
#include "store/issuers.h"

static KM_RESULT verify_with_file(km_handler_context *context, const km_admission *admission, km_jwt *jwt) {
    const char *path = km_options_text(context->options, "jwt-keys");
    const char *issuer = km_options_text(context->options, "jwt-issuer");
    if (!path || !issuer)
        return km_fail(KM_PRECONDITION,
                       "no role '%.64s' has an issuer, and this coordinator takes no service-account tokens without "
                       "one: it was started without --jwt-keys and --jwt-issuer",
                       admission->request->role);
    KM_TRY(km_jwt_parse(km_span_of(admission->request->jwt), context->arena, jwt));
    KM_TRY(km_jwt_check_issuer(jwt, issuer));
    // The first check verified it with the same file, and the change's lock is held now.
    if (admission->role && !*admission->role->issuer)
        return KM_SUCCESS;

    KM_AUTO(km_issuer_keys) keys = {0};
    km_status loaded = km_login_state_file_keys(context->shared->logins, path, &keys);
    if (loaded.code != KM_OK) {
        km_log(KM_LOG_ERROR, "cannot use --jwt-keys", "file", path, "cause", loaded.message);
        return km_fail(KM_UNAVAILABLE, "the coordinator cannot read the issuer's keys (--jwt-keys); see its log");
    }
    return km_jwt_check_signature(jwt, &keys);
}

static KM_RESULT verify_with_fetched_keys(km_handler_context *context, const km_jwt *jwt,
                                          const km_stored_issuer *stored) {
    KM_AUTO(km_issuer_keys) keys = {0};
    if (stored->fetched_keys.len > 0)
        KM_TRY(km_issuer_keys_parse_served(stored->fetched_keys, &keys));
    km_status status = km_jwt_check_signature(jwt, &keys);
    if (status.code == KM_OK || km_jwt_key_is_known(jwt, &keys))
        return status;

    if (!context->was_paused)
        km_refresher_demand(context, stored->issuer->name);
    if (keys.count == 0)
        return km_fail(KM_UNAVAILABLE, "the keys of the issuer '%s' could not be fetched yet; see 'kmsctl issuer list'",
                       stored->issuer->name);
    if (*stored->fault)
        return km_fail(status.code, "%.100s, and newer ones could not be fetched; see 'kmsctl issuer list'",
                       status.message);
    return status;
}

static KM_RESULT verify_with_issuer(km_handler_context *context, const char *name, km_admission *admission,
                                    km_jwt *jwt) {
    KM_TRY(km_jwt_parse(km_span_of(admission->request->jwt), context->arena, jwt));
    km_stored_issuer stored;
    km_status status = km_store_read_issuer(context->store, name, context->arena, &stored);
    if (status.code == KM_NOT_FOUND)
        return km_fail(KM_DENIED, "permission denied: the role's issuer, '%s', was deleted", name);
    KM_TRY(status);
    KM_TRY(km_jwt_check_issuer(jwt, stored.issuer->url));

    // Unless the keys have changed since the first check, the second does no cryptography under the change's lock.
    km_span static_keys = km_span_of(stored.issuer->static_keys);
    km_span text = static_keys.len > 0 ? static_keys : stored.fetched_keys;
    if (text.len > 0 && km_span_equal(text, admission->verifying_keys))
        return KM_SUCCESS;
    if (static_keys.len > 0) {
        KM_AUTO(km_issuer_keys) keys = {0};
        KM_TRY(km_issuer_keys_parse(static_keys, &keys));
        KM_TRY(km_jwt_check_signature(jwt, &keys));
    } else {
        KM_TRY(verify_with_fetched_keys(context, jwt, &stored));
    }
    admission->verifying_keys = text;
    return KM_SUCCESS;
}

km_status km_admit_jwt(km_handler_context *context, int64_t now, km_admission *admission) {
    const Pb__LoginRequest *request = admission->request;
    km_jwt jwt;
    Pb__Role *role = NULL;
    KM_TRY(km_admission_read_role(context, request->role, &role));
    // A web page's login has a nonce, and its role had an issuer when the code was sent there.
    if (admission->nonce && (!role || !*role->issuer))
        return km_fail(KM_DENIED,
                       "permission denied: the role '%.128s' %s during the login; choose another, or ask an admin",
                       request->role, role ? "lost its issuer" : "was deleted");
    KM_TRY(role && *role->issuer ? verify_with_issuer(context, role->issuer, admission, &jwt)
                                 : verify_with_file(context, admission, &jwt));
    KM_TRY(km_jwt_check_times(&jwt, now));
    if (admission->nonce)
        KM_TRY(km_oidc_check_nonce(request->jwt, admission->nonce));

    if (!role) {
        const char *account = NULL;
        KM_TRY(km_claims_service_account(jwt.claims, context->arena, &account));
        return km_not_admitted(request->role, km_span_of(account));
    }
    KM_TRY(km_claims_admit(jwt.claims, role, context->arena, &admission->principal));
    KM_TRY(km_jwt_check_audience(&jwt, role->audience));
    admission->role = role;
    // A name or an address can pass to another person. The subject cannot.
    const km_json *subject = km_json_get(jwt.claims, "sub");
    if (*role->principal_claim && subject)
        admission->credential = km_arena_printf(context->arena, "sub=%s", km_arena_text(context->arena, subject->text));
    return KM_SUCCESS;
}
