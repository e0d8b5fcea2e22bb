#include "client/kmsctl/migrate/transfer.h"

#include "client/kmsctl/cli/backoff.h"
#include "common/crypto/import_wrap.h"
#include "common/crypto/key_type.h"

static KM_RESULT import_key(km_cli *cli, Pb__ImportKeyRequest request, km_arena *arena) {
    km_status status = km_backoff_call(cli, KM_METHOD_IMPORT_KEY, &request, NULL);
    if (!km_rpc_refused_new_field(&status))
        return status;

    // A coordinator of release 1.0.0 needs the wrapping key in front of each piece of material.
    Pb__ImportedVersion **whole = KM_ARENA_NEW(arena, Pb__ImportedVersion *, request.n_versions);
    for (size_t i = 0; i < request.n_versions; i++) {
        whole[i] = KM_ARENA_NEW(arena, Pb__ImportedVersion, 1);
        *whole[i] = *request.versions[i];
        whole[i]->wrapped_key = km_import_join(request.shared_wrapping_key, whole[i]->wrapped_key, arena);
        whole[i]->wrapped_hmac_key = km_import_join(request.shared_wrapping_key, whole[i]->wrapped_hmac_key, arena);
    }
    request.versions = whole;
    request.shared_wrapping_key = (ProtobufCBinaryData){0};
    return km_backoff_call(cli, KM_METHOD_IMPORT_KEY, &request, NULL);
}

km_status km_transfer_later_versions(km_cli *cli, const Pb__ImportKeyRequest *key, uint32_t latest) {
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of(key->type), &type));
    size_t known = 0;
    while (known < key->n_versions && key->versions[known]->number != latest)
        known++;
    if (known == key->n_versions)
        return km_fail(KM_PRECONDITION, "Vault no longer gives out version %u", latest);

    Pb__ImportKeyVersionRequest request = PB__IMPORT_KEY_VERSION_REQUEST__INIT;
    request.key = key->key;
    request.shared_wrapping_key = key->shared_wrapping_key;
    request.omit_versions = true;
    // Each call starts with a version that the cluster has, which it compares with its own.
    for (; known + 1 < key->n_versions; known += request.n_history - 1) {
        request.history = &key->versions[known];
        request.n_history = KM_MIN(key->n_versions - known, type->imports_per_call);
        KM_TRY(km_backoff_call(cli, KM_METHOD_IMPORT_KEY_VERSION, &request, NULL));
    }
    return KM_SUCCESS;
}

static KM_RESULT apply_held_back_settings(km_cli *cli, const Pb__ImportKeyRequest *key) {
    if (key->min_decryption_version <= key->versions[0]->number && !key->min_encryption_version &&
        !key->rotation_period_seconds)
        return KM_SUCCESS;
    Pb__UpdateKeyRequest request = PB__UPDATE_KEY_REQUEST__INIT;
    request.key = key->key;
    request.omit_versions = true;
    request.min_decryption_version_change_case =
        PB__UPDATE_KEY_REQUEST__MIN_DECRYPTION_VERSION_CHANGE_MIN_DECRYPTION_VERSION;
    request.min_decryption_version = KM_MAX(key->min_decryption_version, key->versions[0]->number);
    if (key->min_encryption_version)
        request.min_encryption_version_change_case =
            PB__UPDATE_KEY_REQUEST__MIN_ENCRYPTION_VERSION_CHANGE_MIN_ENCRYPTION_VERSION;
    request.min_encryption_version = key->min_encryption_version;
    request.rotation_period_change_case = PB__UPDATE_KEY_REQUEST__ROTATION_PERIOD_CHANGE_ROTATION_PERIOD_SECONDS;
    request.rotation_period_seconds = key->rotation_period_seconds;
    return km_backoff_call(cli, KM_METHOD_UPDATE_KEY, &request, NULL);
}

km_status km_transfer_key(km_cli *cli, const Pb__ImportKeyRequest *key, km_arena *arena) {
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of(key->type), &type));
    if (key->n_versions <= type->imports_per_call)
        return import_key(cli, *key, arena);

    // The minimums may name versions that come later, and a period would rotate the key before they have come.
    Pb__ImportKeyRequest oldest = *key;
    oldest.n_versions = type->imports_per_call;
    oldest.min_decryption_version = 0;
    oldest.min_encryption_version = 0;
    oldest.rotation_period_seconds = 0;
    KM_TRY(import_key(cli, oldest, arena));

    km_status status = km_transfer_later_versions(cli, key, key->versions[type->imports_per_call - 1]->number);
    if (status.code == KM_OK)
        status = apply_held_back_settings(cli, key);
    if (status.code != KM_OK)
        return km_fail(status.code, "it was copied in part, and a second run goes on from there: %.180s",
                       status.message);
    return KM_SUCCESS;
}
