// Login. Anyone may call it, so the credential is checked before the role is read, and nothing is locked or written
// for a caller that the role does not name.
#include "coordinator/control/access/login.h"

#include <pthread.h>

#include <uthash.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/name.h"
#include "common/system/file_stamp.h"
#include "coordinator/control/access/handlers.h"
#include "coordinator/control/access/service_account.h"
#include "coordinator/control/access/token_issue.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/loop/rate.h"
#include "store/documents.h"

enum { LOGINS_PER_SECOND = 100, RATE_BUCKETS = 1024 };

struct km_login_state {
    pthread_mutex_t keys_lock; // Guards the keys and the stamp of their file.
    km_issuer_keys issuer_keys;
    km_file_stamp keys_stamp;

    pthread_mutex_t rates_lock;
    km_rate rates[RATE_BUCKETS]; // By a hash of the principal.
};

km_login_state *km_login_state_new(void) {
    km_login_state *state = KM_NEW(km_login_state);
    pthread_mutex_init(&state->keys_lock, NULL);
    pthread_mutex_init(&state->rates_lock, NULL);
    return state;
}

// The keys that the file holds at present. It is parsed again only when it changes. The caller gets references of its
// own, so another login may replace the cached keys while it verifies.
static KM_RESULT load_issuer_keys(km_login_state *state, const char *path, km_issuer_keys *out) {
    km_status status = KM_SUCCESS;
    pthread_mutex_lock(&state->keys_lock);
    // The old keys do not outlive their file: taking a key out of it is how one is revoked.
    if (km_file_changed(path, &state->keys_stamp) || state->issuer_keys.count == 0) {
        km_issuer_keys_free(&state->issuer_keys);
        status = km_issuer_keys_read(path, &state->issuer_keys);
    }
    *out = km_issuer_keys_share(&state->issuer_keys);
    pthread_mutex_unlock(&state->keys_lock);
    return status;
}

static KM_RESULT verify_jwt(km_handler_context *context, const char *jwt, km_service_account *out) {
    const char *path = km_options_text(context->options, "jwt-keys");
    const char *issuer = km_options_text(context->options, "jwt-issuer");
    if (!path || !issuer)
        return km_fail(KM_PRECONDITION, "this coordinator takes no service-account tokens: it was started without "
                                        "--jwt-keys and --jwt-issuer");

    KM_AUTO(km_issuer_keys) keys = {0};
    km_status loaded = load_issuer_keys(context->shared->logins, path, &keys);
    if (loaded.code != KM_OK) {
        km_log(KM_LOG_ERROR, "cannot use --jwt-keys", "file", path, "cause", loaded.message);
        return km_fail(KM_UNAVAILABLE, "the coordinator cannot read the issuer's keys (--jwt-keys); see its log");
    }
    return km_service_account_verify(km_span_of(jwt), &keys, issuer, context->start_time, context->arena, out);
}

static bool is_uri(km_span name) {
    return name.len > 0 && memchr(name.data, ':', name.len);
}

// "*.example.org" must not take spiffe://elsewhere/a.example.org, so a pattern matches only names of its own kind.
static bool any_matches(const char *const *patterns, size_t count, km_span name) {
    for (size_t i = 0; i < count; i++)
        if (is_uri(km_span_of(patterns[i])) == is_uri(name) && km_name_matches(km_span_of(patterns[i]), name))
            return true;
    return false;
}

// The name under which the role admits the caller, or NULL.
static const char *principal_of(km_handler_context *context, const Pb__Role *role, const km_service_account *account) {
    if (account->name) {
        if (!any_matches(role->service_accounts, role->n_service_accounts, km_span_of(account->name)))
            return NULL;
        return km_arena_printf(context->arena, "kubernetes:%s", account->name);
    }
    for (km_span names = km_span_of(context->identity); names.len > 0;) {
        km_span name = km_span_split(&names, ' ');
        if (any_matches(role->certificate_names, role->n_certificate_names, name))
            return km_arena_text(context->arena, name);
    }
    return NULL;
}

// A missing role gets the same words as one that does not name the caller.
static KM_RESULT admit(km_handler_context *context, const char *role_name, const km_service_account *account,
                       Pb__Role **role, const char **principal) {
    km_status status =
        km_store_read_document(context->store, KM_DOCUMENT_ROLE, context->namespace, role_name, context->arena, role);
    if (status.code != KM_OK && status.code != KM_NOT_FOUND)
        return status;
    *principal = status.code == KM_OK ? principal_of(context, *role, account) : NULL;
    if (!*principal)
        return km_fail(KM_DENIED, "permission denied: no role '%.64s' admits '%.128s'", role_name,
                       account->name ? account->name : context->identity);
    if (account->name && !km_service_account_is_for(account, (*role)->audience))
        return km_fail(KM_UNAUTHENTICATED, "the service-account token is not for the audience '%.128s'",
                       (*role)->audience);
    return KM_SUCCESS;
}

// Each login stores a token, so a service that logs in without end would fill the database.
static KM_RESULT limit_rate(km_login_state *state, const char *principal) {
    unsigned hash = 0;
    HASH_VALUE(principal, strlen(principal), hash);
    pthread_mutex_lock(&state->rates_lock);
    bool allowed = km_rate_allows(&state->rates[hash % RATE_BUCKETS], LOGINS_PER_SECOND, km_now_us());
    pthread_mutex_unlock(&state->rates_lock);
    if (!allowed)
        return km_fail(KM_BUSY, "over the limit of %d logins a second; keep a token until it expires",
                       LOGINS_PER_SECOND);
    return KM_SUCCESS;
}

km_status km_handle_login(km_handler_context *context, const Pb__LoginRequest *request, Pb__LoginResponse *response) {
    km_service_account account = {0};
    KM_TRY(km_name_check(km_span_of(request->role), "role"));
    if (*request->jwt)
        KM_TRY(verify_jwt(context, request->jwt, &account));
    else if (!*context->identity)
        return km_fail(KM_UNAUTHENTICATED, "a login needs a service-account token, or a client certificate with a "
                                           "SPIFFE id or DNS name from the coordinator's --client-ca");

    Pb__Role *role = NULL;
    const char *principal = NULL;
    KM_TRY(admit(context, request->role, &account, &role, &principal));
    KM_TRY(limit_rate(context->shared->logins, principal));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    // The role is read again under the change's lock, so no token is issued after its deletion was acknowledged.
    KM_TRY(admit(context, request->role, &account, &role, &principal));

    Pb__Token *token = NULL;
    KM_TRY(km_token_new(context->arena, &token));
    // It is not renewable: each lifetime takes a fresh proof of identity, and the role as it is then.
    token->principal = principal;
    token->policies = role->policies;
    token->n_policies = role->n_policies;
    token->ttl_seconds = role->ttl_seconds;
    token->max_expire_time = change.now + (int64_t)role->ttl_seconds;
    token->rate_limit = role->rate_limit;

    KM_TRY(km_token_issue(context, token, &response->secret));
    response->token = token;
    km_audit_note note = {.subject = role->name, .detail = km_token_summary(token, context->arena), .actor = token};
    return km_commit(context, &change, response, note);
}
