#include "coordinator/control/keys/version_completion.h"

#include "coordinator/control/context/commit.h"
#include "coordinator/control/keys/version_import.h"
#include "store/recovery.h"

km_status km_version_completes_latest(km_handler_context *context, const Pb__Key *key, const km_new_version *imported,
                                      bool *out) {
    *out = false;
    if (imported->wrapped->public_only || !imported->public_key_pem[0])
        return KM_SUCCESS;
    km_version_list latest;
    KM_TRY(km_version_read(context, key, key->latest_version, &latest));
    *out = latest.wrapped[0]->public_only && strcmp(latest.versions[0]->public_key_pem, imported->public_key_pem) == 0;
    return KM_SUCCESS;
}

static KM_RESULT make_successor(km_handler_context *context, const Pb__ImportKeyVersionRequest *request,
                                const Pb__Key *key, const Pb__WrappedVersion *old, km_new_version **out) {
    if (!old->public_only)
        return km_fail(KM_PRECONDITION, "version %u of '%s' has its private key, and a version is never replaced",
                       old->number, key->name);
    Pb__ImportedVersion version = PB__IMPORTED_VERSION__INIT, *versions[] = {&version};
    version.wrapped_key = request->wrapped_key;
    const km_import_list list = {.versions = versions, .count = 1, .hash = request->hash, .completes = old};
    KM_TRY(km_versions_import(context, key, &list, &old->number, out));

    // The worker has seen to this, unless it was of release 1.0.0. A mistake would lose the HMAC key for good.
    bool matches = false;
    KM_TRY(km_version_matches_stored(context, key, *out, &matches));
    if (!matches)
        return km_fail(KM_PRECONDITION, "the worker did not keep the keys of version %u; upgrade the workers first",
                       old->number);
    return KM_SUCCESS;
}

km_status km_version_add_private_key(km_handler_context *context, const Pb__ImportKeyVersionRequest *request,
                                     km_stored_key *stored, uint32_t number, Pb__ImportKeyVersionResponse *response) {
    if (request->public_key_pem[0] || request->n_history > 0 || request->shared_wrapping_key.len > 0)
        return km_fail(KM_INVALID, "a version that exists can be given only its private key");
    km_version_list old;
    km_new_version *successor = NULL;
    KM_TRY(km_version_read(context, stored->key, number, &old));
    KM_TRY(make_successor(context, request, stored->key, old.wrapped[0], &successor));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_key_read_again(context, stored));
    KM_TRY(km_store_check_wrapping_key(context->store, successor->wrapped));
    KM_TRY(km_store_succeed_version(context->store, old.wrapped[0], successor->wrapped));
    KM_TRY(km_store_put_version(context->store, stored->key->id, old.versions[0], successor->wrapped));
    KM_TRY(km_store_put_key(context->store, stored));
    response->key = stored->key;
    const char *detail = km_arena_printf(context->arena, "version=%u private_key=added", number);
    return km_commit(context, &change, response, (km_audit_note){.subject = request->key, .detail = detail});
}
