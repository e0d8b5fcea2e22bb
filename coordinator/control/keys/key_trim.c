// TrimKey and UntrimKey. Housekeeping destroys trimmed versions when their wait is over.
#include "coordinator/control/context/commit.h"
#include "coordinator/control/keys/handlers.h"
#include "coordinator/control/keys/key_settings.h"
#include "coordinator/control/keys/key_version.h"
#include "store/trims.h"

static KM_RESULT check_trim(const Pb__Key *key, uint32_t first_kept) {
    if (first_kept == 0)
        return km_fail(KM_INVALID, "the minimum available version is missing");
    if (first_kept < key->min_available_version)
        return km_fail(KM_INVALID, "versions below %u were trimmed already%s", key->min_available_version,
                       key->n_trims > 0 ? "; 'kmsctl key untrim' brings back those that still wait"
                                        : ", and that is final");
    if (key->min_encryption_version == 0)
        return km_fail(KM_PRECONDITION, "set the key's minimum encryption version before trimming it");
    if (first_kept > key->min_decryption_version)
        return km_fail(KM_PRECONDITION,
                       "trimming cannot pass the minimum decryption version, %u; rewrap the data of older versions, "
                       "and then raise that",
                       key->min_decryption_version);
    return KM_SUCCESS;
}

km_status km_handle_trim_key(km_handler_context *context, const Pb__TrimKeyRequest *request,
                             Pb__TrimKeyResponse *response) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    km_stored_key stored;
    KM_TRY(km_store_read_key_settings(context->store, context->namespace, request->key, context->arena, &stored));
    KM_TRY(km_key_check_not_object(stored.key));
    KM_TRY(check_trim(stored.key, request->min_available_version));

    size_t earlier_trims = stored.key->n_trims;
    int64_t destroy_time = km_key_destroy_time(context);
    KM_TRY(km_store_trim(context->store, &stored, request->min_available_version, destroy_time, context->arena));
    KM_TRY(km_store_put_key(context->store, &stored));
    response->key = stored.key;

    const char *detail = km_arena_printf(context->arena, "min_available_version=%u", request->min_available_version);
    if (stored.key->n_trims > earlier_trims)
        detail = km_arena_printf(context->arena, "%s destroy_time=%lld", detail, (long long)destroy_time);
    return km_commit(context, &change, response, (km_audit_note){.subject = request->key, .detail = detail});
}

static KM_RESULT nothing_to_untrim(const Pb__Key *key, uint32_t from) {
    if (key->n_trims > 0)
        return km_fail(KM_PRECONDITION, "no trimmed version of '%s' from %u on waits; the newest that does is %u",
                       key->name, from, key->trims[key->n_trims - 1]->last_version);
    if (key->min_available_version <= 1)
        return km_fail(KM_PRECONDITION, "the key '%s' has no trimmed versions", key->name);
    return km_fail(
        KM_PRECONDITION,
        "the versions of '%s' below %u were destroyed, or never moved in; only an older backup can have them",
        key->name, key->min_available_version);
}

km_status km_handle_untrim_key(km_handler_context *context, const Pb__UntrimKeyRequest *request,
                               Pb__UntrimKeyResponse *response) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    km_stored_key stored;
    KM_TRY(km_store_read_key_settings(context->store, context->namespace, request->key, context->arena, &stored));
    uint32_t count = 0;
    KM_TRY(km_store_untrim(context->store, &stored, request->min_available_version, context->arena, &count));
    if (count == 0)
        return nothing_to_untrim(stored.key, request->min_available_version);

    KM_TRY(km_store_put_key(context->store, &stored));
    response->key = stored.key;
    const char *detail = km_arena_printf(context->arena, "min_available_version=%u versions=%u",
                                         stored.key->min_available_version, count);
    return km_commit(context, &change, response, (km_audit_note){.subject = request->key, .detail = detail});
}
