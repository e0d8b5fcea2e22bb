// GetImportKey, ImportKey and ImportKeyVersion. The material stays wrapped until it is in a worker.
#include "common/clock.h"
#include "common/wrap.h"
#include "coordinator/control/handlers/commit.h"
#include "coordinator/control/handlers/handlers.h"
#include "coordinator/control/handlers/key_settings.h"
#include "coordinator/control/handlers/key_version.h"
#include "store/cluster.h"

enum { MAX_IMPORTED_NUMBER = 1 << 30, CLOCK_SKEW_SECONDS = 86400 };

km_status km_handle_get_import_key(km_control *control, const void *asked, void *answer) {
    (void)asked;
    Pb__GetImportKeyResponse *response = answer;
    Pb__WrappedVersion *version = NULL;
    return km_store_find_cluster_key(control->store, KM_IMPORT_KEY, control->arena, &version, &response->pem);
}

// Gives each version its number, and checks them all before a worker is asked for any.
static km_status number_versions(const Pb__ImportKeyRequest *request, uint32_t *numbers) {
    uint32_t last = 0;
    for (size_t i = 0; i < request->n_versions; i++) {
        const Pb__ImportedVersion *version = request->versions[i];
        numbers[i] = version->number ? version->number : last + 1;
        if (numbers[i] <= last || numbers[i] > MAX_IMPORTED_NUMBER)
            return km_fail(KM_INVALID, "the versions' numbers must rise, and end at %d at most", MAX_IMPORTED_NUMBER);
        if (version->create_time < 0 || version->create_time > km_unix_us() / KM_US_PER_SECOND + CLOCK_SKEW_SECONDS)
            return km_fail(KM_INVALID, "the creation time of version %u is not Unix seconds in the past", numbers[i]);
        last = numbers[i];
    }
    return KM_SUCCESS;
}

static km_status take_settings(km_control *control, const Pb__ImportKeyRequest *request, const uint32_t *numbers,
                               Pb__Key *key) {
    key->exportable = request->exportable;
    key->imported = !request->migrated;
    key->rotation_allowed = request->rotation_allowed || request->migrated;
    key->deletion_allowed = request->deletion_allowed;
    key->plaintext_backup_allowed = request->plaintext_backup_allowed;
    for (size_t i = 0; i < request->n_labels; i++)
        KM_TRY(km_key_set_label(key, request->labels[i]->key, request->labels[i]->value, control->arena));
    KM_TRY(km_key_set_rotation_period(control, key, request->rotation_period_seconds));

    if (request->min_available_version > numbers[0])
        return km_fail(KM_INVALID, "the minimum available version cannot pass the first version, %u", numbers[0]);
    key->latest_version = numbers[request->n_versions - 1];
    key->min_available_version = numbers[0] > 1 ? numbers[0] : request->min_available_version;
    key->min_decryption_version = KM_MAX(request->min_decryption_version, numbers[0]);
    key->min_encryption_version = request->min_encryption_version;
    return km_key_check_minimums(key);
}

km_status km_handle_import_key(km_control *control, const void *asked, void *answer) {
    const Pb__ImportKeyRequest *request = asked;
    Pb__ImportKeyResponse *response = answer;
    if (request->n_versions == 0 || request->n_versions > KM_MAX_KEY_VERSIONS)
        return km_fail(KM_INVALID, "an import takes from 1 to %d versions", KM_MAX_KEY_VERSIONS);
    uint32_t *numbers = KM_ARENA_NEW(control->arena, uint32_t, request->n_versions);
    KM_TRY(number_versions(request, numbers));
    km_stored_key draft;
    KM_TRY(km_key_draft(control, request->key, request->type, request->derived, &draft));
    KM_TRY(take_settings(control, request, numbers, draft.key));

    km_new_version *versions = KM_ARENA_NEW(control->arena, km_new_version, request->n_versions);
    for (size_t i = 0; i < request->n_versions; i++) {
        Pb__ImportTask task = PB__IMPORT_TASK__INIT;
        task.wrapped_key = request->versions[i]->wrapped_key;
        task.wrapped_hmac_key = request->versions[i]->wrapped_hmac_key;
        task.hash = request->hash;
        KM_TRY(km_version_import(control, draft.key, numbers[i], task, &versions[i]));
        versions[i].create_time = request->versions[i]->create_time;
    }
    return km_key_commit_new(control, &draft, versions, request->n_versions, &response->key, response);
}

km_status km_handle_import_key_version(km_control *control, const void *asked, void *answer) {
    const Pb__ImportKeyVersionRequest *request = asked;
    Pb__ImportKeyVersionResponse *response = answer;
    km_stored_key stored;
    KM_TRY(km_store_read_key_settings(control->store, control->namespace, request->key, control->arena, &stored));
    if (!stored.key->imported || strcmp(stored.key->backend, KM_SOFTWARE_BACKEND) != 0)
        return km_fail(KM_PRECONDITION,
                       "only an imported software key that was never rotated takes an imported version");
    KM_TRY(km_key_check_room(&stored, 1));
    Pb__ImportTask task = PB__IMPORT_TASK__INIT;
    task.wrapped_key = request->wrapped_key;
    task.hash = request->hash;
    km_new_version version;
    KM_TRY(km_version_import(control, stored.key, stored.next_version, task, &version));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(control->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_key_read_again(control, &stored));
    KM_TRY(km_key_add_versions(control, &stored, &version, 1, 0));
    response->key = stored.key;
    return km_commit(control, &change, response,
                     (km_audit_note){.subject = request->key,
                                     .detail = km_arena_printf(control->arena, "version=%u", version.wrapped->number)});
}
