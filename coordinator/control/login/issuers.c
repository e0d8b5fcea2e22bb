// PutIssuer, ListIssuers and DeleteIssuer.
#include <openssl/err.h>
#include <openssl/pem.h>

#include "common/base/clock.h"
#include "common/base/name.h"
#include "common/checks/role_check.h"
#include "common/net/http/http_client.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/login/discovery.h"
#include "coordinator/control/login/handlers.h"
#include "store/issuers.h"

// With these, the list of all issuers fits in one response.
enum { MAX_URL_BYTES = 1024, MAX_PEM_AND_KEYS_BYTES = 64 << 10 };

// An issuer vouches for callers in every namespace, and has coordinators call its URL.
static KM_RESULT check_admin(const km_handler_context *context) {
    if (!km_context_is_admin(context))
        return km_fail(KM_DENIED, "permission denied: only an admin of the default namespace can change issuers");
    // Whoever chooses an issuer's keys can log in to its roles, and would be rid of the denials.
    if (context->grants->denial_count > 0)
        return km_fail(KM_DENIED, "permission denied: a token whose policies have denials cannot change issuers");
    return KM_SUCCESS;
}

// DescribeLogin shows this text to anyone, so it must hold no private key.
static KM_RESULT check_authorities(const char *pem) {
    if (strstr(pem, "PRIVATE KEY"))
        return km_fail(KM_INVALID, "the certificate authority comes with a private key; give only certificates");
    KM_OPENSSL(BIO) reader = BIO_new_mem_buf(pem, -1);
    size_t count = 0;
    for (X509 *next; reader && (next = PEM_read_bio_X509(reader, NULL, NULL, "")); X509_free(next))
        count++;
    bool read_to_the_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    if (count == 0 || !read_to_the_end)
        return km_fail(KM_INVALID, "the certificate authority is not whole certificates in PEM");
    return KM_SUCCESS;
}

static KM_RESULT check_issuer(const Pb__Issuer *issuer) {
    if (!issuer)
        return km_fail(KM_INVALID, "the issuer is missing");
    KM_TRY(km_name_check(km_span_of(issuer->name), "issuer"));
    if (!km_is_word(issuer->url, MAX_URL_BYTES))
        return km_fail(KM_INVALID, "an issuer's URL is 1 to %d bytes of ASCII, without spaces", MAX_URL_BYTES);
    if (strlen(issuer->ca_pem) + strlen(issuer->static_keys) > MAX_PEM_AND_KEYS_BYTES)
        return km_fail(KM_INVALID, "an issuer's certificate authority and static keys have at most %d bytes together",
                       MAX_PEM_AND_KEYS_BYTES);
    if (*issuer->ca_pem)
        KM_TRY(check_authorities(issuer->ca_pem));

    // With static keys it is only the text that tokens carry in "iss", which need not be a URL.
    if (*issuer->static_keys)
        return KM_SUCCESS;
    if (strpbrk(issuer->url, "?#"))
        return km_fail(KM_INVALID, "an issuer's URL has no query or fragment");
    return km_http_client_check_url(issuer->url);
}

static KM_RESULT count_static_keys(const Pb__Issuer *issuer, uint32_t *out) {
    km_span text = km_span_of(issuer->static_keys);
    if (km_jwks_holds_secret(text))
        return km_fail(KM_INVALID, "the static keys hold a private or symmetric key; give only public ones");
    KM_AUTO(km_issuer_keys) keys = {0};
    km_status status = km_issuer_keys_parse(text, &keys);
    if (status.code != KM_OK)
        return km_fail(status.code, "cannot use the static keys: %.200s", status.message);
    *out = (uint32_t)keys.count;
    return KM_SUCCESS;
}

// A wrong answer is a mistake in the request. No answer is only a fault, so that a cluster can be set up while the
// issuer is down.
static KM_RESULT fetch_first_keys(km_handler_context *context, km_stored_issuer *stored) {
    KM_TRY(km_store_read_clock(context->store, &stored->attempt_time_us));
    KM_AUTO(km_issuer_keys) keys = {0};
    km_status status = km_discovery_fetch(stored->issuer, context->arena, &stored->fetched_keys, &keys);
    if (status.code == KM_UNAVAILABLE) {
        stored->fault = km_arena_text(context->arena, km_span_of(status.message));
        return KM_SUCCESS;
    }
    KM_TRY(status);
    stored->key_count = (int64_t)keys.count;
    stored->fetch_time_us = stored->attempt_time_us;
    return KM_SUCCESS;
}

// For an issuer that did not answer: writing it must not take working keys away from logins.
static KM_RESULT keep_present_keys(km_handler_context *context, km_stored_issuer *stored) {
    km_stored_issuer present;
    km_status status = km_store_read_issuer(context->store, stored->issuer->name, context->arena, &present);
    if (status.code == KM_NOT_FOUND || status.code == KM_DATA_LOSS)
        return KM_SUCCESS;
    KM_TRY(status);
    if (present.key_count == 0 && !*present.issuer->static_keys)
        return KM_SUCCESS;
    if (*present.issuer->static_keys || strcmp(present.issuer->url, stored->issuer->url) != 0)
        return km_fail(KM_PRECONDITION, "the issuer stays as it was: %.220s", stored->fault);
    stored->fetched_keys = present.fetched_keys;
    stored->key_count = present.key_count;
    stored->fetch_time_us = present.fetch_time_us;
    return KM_SUCCESS;
}

static KM_RESULT describe(const km_stored_issuer *stored, km_arena *arena, Pb__IssuerStatus **out) {
    Pb__IssuerStatus *status = km_pb_new(arena, &pb__issuer_status__descriptor);
    status->name = stored->issuer->name;
    status->key_count = (uint32_t)stored->key_count;
    status->fetch_time = stored->fetch_time_us / KM_US_PER_SECOND;
    status->fault = stored->fault;
    *out = status;
    return *stored->issuer->static_keys ? count_static_keys(stored->issuer, &status->key_count) : KM_SUCCESS;
}

km_status km_handle_put_issuer(km_handler_context *context, const Pb__PutIssuerRequest *request,
                               Pb__PutIssuerResponse *response) {
    Pb__Issuer *issuer = request->issuer;
    KM_TRY(check_admin(context));
    KM_TRY(check_issuer(issuer));
    km_stored_issuer stored = {.issuer = issuer, .fault = ""};
    if (!*issuer->static_keys)
        KM_TRY(fetch_first_keys(context, &stored));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    if (*stored.fault)
        KM_TRY(keep_present_keys(context, &stored));
    KM_TRY(describe(&stored, context->arena, &response->status));
    KM_TRY(km_store_put_issuer(context->store, &stored));
    response->issuer = issuer;
    const char *detail =
        km_arena_printf(context->arena, "keys=%u source=%s own_ca=%s url=%s", response->status->key_count,
                        *issuer->static_keys ? "static" : "discovery", *issuer->ca_pem ? "yes" : "no", issuer->url);
    return km_commit(context, &change, response,
                     (km_audit_note){.subject = issuer->name, .detail = detail, .namespace = KM_DEFAULT_NAMESPACE});
}

km_status km_handle_list_issuers(km_handler_context *context, const Pb__ListIssuersRequest *request,
                                 Pb__ListIssuersResponse *response) {
    (void)request;
    const char **names = NULL;
    size_t count = 0;
    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    KM_TRY(km_store_list_issuer_names(context->store, context->arena, &names, &count));

    response->issuers = KM_ARENA_NEW(context->arena, Pb__Issuer *, count);
    response->statuses = KM_ARENA_NEW(context->arena, Pb__IssuerStatus *, count);
    for (size_t i = 0; i < count; i++) {
        km_stored_issuer stored;
        KM_TRY(km_store_read_issuer(context->store, names[i], context->arena, &stored));
        response->issuers[response->n_issuers++] = stored.issuer;
        KM_TRY(describe(&stored, context->arena, &response->statuses[response->n_statuses++]));
    }
    return KM_SUCCESS;
}

// Roles that name it do not stand in the way: an issuer that was broken into must go at once.
km_status km_handle_delete_issuer(km_handler_context *context, const Pb__DeleteIssuerRequest *request,
                                  Pb__DeleteIssuerResponse *response) {
    KM_TRY(check_admin(context));
    KM_TRY(km_name_check(km_span_of(request->name), "issuer"));
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_store_delete_issuer(context->store, request->name));
    return km_commit(context, &change, response,
                     (km_audit_note){.subject = request->name, .namespace = KM_DEFAULT_NAMESPACE});
}
