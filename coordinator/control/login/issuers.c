// PutIssuer, ListIssuers and DeleteIssuer.
#include "store/issuers.h"
#include "common/base/clock.h"
#include "common/base/name.h"
#include "common/checks/issuer_check.h"
#include "common/net/http/http_client.h"
#include "coordinator/control/access/own_denials.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/login/discovery.h"
#include "coordinator/control/login/handlers.h"

static KM_RESULT check_admin(const km_handler_context *context) {
    const char *obstacle = km_obstacle_to_changing_issuers(context->grants);
    if (obstacle)
        return km_fail(KM_DENIED, "permission denied: %s", obstacle);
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

// Writing an issuer that did not answer must not take working keys away from logins. Nor may a slow answer bring back
// keys that a later fetch has replaced.
static KM_RESULT keep_better_keys(km_handler_context *context, int64_t now_us, km_stored_issuer *stored) {
    km_stored_issuer present;
    km_status status = km_store_read_issuer(context->store, stored->issuer->name, context->arena, &present);
    if (status.code == KM_NOT_FOUND || status.code == KM_DATA_LOSS)
        return KM_SUCCESS;
    KM_TRY(status);
    if (!*stored->fault) {
        if (km_issuer_was_fetched_between(&present, stored->attempt_time_us, now_us) &&
            km_issuer_has_same_source(present.issuer, stored->issuer))
            *stored = present;
        return KM_SUCCESS;
    }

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
    return *stored->issuer->static_keys ? km_issuer_count_static_keys(stored->issuer, &status->key_count) : KM_SUCCESS;
}

km_status km_handle_put_issuer(km_handler_context *context, const Pb__PutIssuerRequest *request,
                               Pb__PutIssuerResponse *response) {
    Pb__Issuer *issuer = request->issuer;
    KM_TRY(check_admin(context));
    KM_TRY(km_issuer_check(issuer, km_http_client_check_url));
    km_stored_issuer stored = {.issuer = issuer, .fault = ""};
    if (!*issuer->static_keys)
        KM_TRY(fetch_first_keys(context, &stored));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    if (!*issuer->static_keys)
        KM_TRY(keep_better_keys(context, change.now_us, &stored));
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
