#include "coordinator/cache/principal.h"

#include "store/lookup.h"

km_status km_principal_read(km_store *store, km_span id, km_arena *arena, void **row) {
    km_token_record *record = *row = KM_ARENA_NEW(arena, km_token_record, 1);
    km_status status = km_store_find_token(store, id.data, arena, record);
    if (status.code == KM_NOT_FOUND)
        return km_fail(KM_UNAUTHENTICATED, "the token is not valid: it is unknown, has expired or was revoked");
    return status;
}

static void release(km_cached *cached) {
    km_principal *principal = KM_CONTAINER(cached, km_principal, cached);
    if (principal->account)
        km_account_drop(principal->account);
    km_arena_free(&principal->arena);
    free(principal);
}

km_status km_principal_build(void *accounts, km_span id, const void *row, km_cached **out) {
    (void)id;
    const km_token_record *record = row;
    km_principal *principal = KM_NEW(km_principal);

    // The row's arena is freed after this call, so the token is copied into the principal's own.
    KM_AUTO(km_buffer) packed = {0};
    km_pack(record->token, &packed);
    km_status copied = km_unpack(&pb__token__descriptor, km_buffer_span(&packed), &principal->arena, &principal->token);
    if (copied.code != KM_OK) {
        release(&principal->cached);
        return copied;
    }

    const Pb__Token *token = principal->token;
    principal->end_time = record->end_time;
    principal->account = km_account_hold(accounts, token->namespace_, token->principal);
    principal->namespace = km_span_of(token->namespace_);
    principal->in_default_namespace = km_span_is(principal->namespace, KM_DEFAULT_NAMESPACE);
    principal->grants = km_grants_compile(token, record->policies, record->policy_count, &principal->arena);
    // The arena counts twice, because its blocks may be half empty.
    principal->cached =
        (km_cached){.release = release, .bytes = sizeof *principal + 2 * principal->arena.used_bytes + KM_KIB(1)};
    *out = &principal->cached;
    return KM_SUCCESS;
}

bool km_principal_is_in(const km_cached *principal, const void *namespace) {
    return km_span_is(KM_CONTAINER(principal, const km_principal, cached)->namespace, namespace);
}
