// GetImportKey, ImportKey and ImportKeyVersion. The material stays wrapped until it is in a worker.
#include "common/crypto/wrap.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/keys/handlers.h"
#include "coordinator/control/keys/import_binding.h"
#include "coordinator/control/keys/key_attributes.h"
#include "coordinator/control/keys/key_settings.h"
#include "coordinator/control/keys/version_completion.h"
#include "coordinator/control/keys/version_import.h"
#include "store/cluster.h"

km_status km_handle_get_import_key(km_handler_context *context, const Pb__GetImportKeyRequest *request,
                                   Pb__GetImportKeyResponse *response) {
    (void)request;
    Pb__WrappedVersion *version = NULL;
    return km_store_find_cluster_key(context->store, KM_IMPORT_KEY, context->arena, &version, &response->pem);
}

static KM_RESULT take_settings(km_handler_context *context, const Pb__ImportKeyRequest *request,
                               const uint32_t *numbers, Pb__Key *key) {
    key->exportable = request->exportable;
    key->imported = !request->migrated;
    key->rotation_allowed = request->rotation_allowed || request->migrated;
    key->deletion_allowed = request->deletion_allowed;
    key->plaintext_backup_allowed = request->plaintext_backup_allowed;
    for (size_t i = 0; i < request->n_labels; i++)
        KM_TRY(km_key_set_label(key, request->labels[i]->key, request->labels[i]->value, context->arena));
    KM_TRY(km_key_set_rotation_period(context, key, request->rotation_period_seconds));

    if (request->min_available_version > numbers[0])
        return km_fail(KM_INVALID, "the minimum available version cannot pass the first version, %u", numbers[0]);
    key->latest_version = numbers[request->n_versions - 1];
    key->min_available_version = numbers[0] > 1 ? numbers[0] : request->min_available_version;
    key->min_decryption_version = KM_MAX(request->min_decryption_version, numbers[0]);
    key->min_encryption_version = request->min_encryption_version;
    return km_key_check_minimums(key);
}

static km_import_exportability exportability_of(bool exportable) {
    return exportable ? KM_IMPORT_EXPORTABLE : KM_IMPORT_NOT_EXPORTABLE;
}

km_status km_handle_import_key(km_handler_context *context, const Pb__ImportKeyRequest *request,
                               Pb__ImportKeyResponse *response) {
    const km_import_list list = {.versions = request->versions,
                                 .count = request->n_versions,
                                 .shared_wrapping_key = request->shared_wrapping_key,
                                 .hash = request->hash};
    KM_TRY(km_import_bind(context, request->key, exportability_of(request->exportable), &list, 1));

    uint32_t *numbers = NULL;
    KM_TRY(km_import_list_numbers(&list, context->arena, &numbers));
    uint32_t limit = km_key_type_max_versions(request->type);
    if (list.count > limit)
        return km_fail(KM_INVALID, "an import of type %s takes at most %u versions", request->type, limit);
    km_stored_key draft;
    KM_TRY(km_key_draft(context, request->key, request->type, request->derived, request->convergent, &draft));
    KM_TRY(take_settings(context, request, numbers, draft.key));
    KM_AUTO(km_buffer) detail = {0};
    KM_TRY(km_key_add_first_attributes(context, draft.key, KM_ATTRIBUTES_OF(request), &detail));

    km_new_version *versions = NULL;
    KM_TRY(km_versions_import(context, draft.key, &list, numbers, &versions));
    return km_key_commit_new(context, &draft, versions, request->n_versions, km_buffer_span(&detail), &response->key,
                             response);
}

static KM_RESULT import_one_version(km_handler_context *context, const Pb__ImportKeyVersionRequest *request,
                                    const km_stored_key *stored, km_new_version **out) {
    if (!stored->key->imported || strcmp(stored->key->backend, KM_SOFTWARE_BACKEND) != 0)
        return km_fail(KM_PRECONDITION,
                       "only an imported software key that was never rotated takes an imported version");
    if (request->shared_wrapping_key.len > 0)
        return km_fail(KM_INVALID, "a shared wrapping key goes only with a history");
    KM_TRY(km_key_check_room(stored, 1));

    Pb__ImportedVersion version = PB__IMPORTED_VERSION__INIT, *versions[] = {&version};
    version.wrapped_key = request->wrapped_key;
    version.public_key_pem = request->public_key_pem;
    const km_import_list list = {.versions = versions, .count = 1, .hash = request->hash};
    return km_versions_import(context, stored->key, &list, &stored->next_version, out);
}

// The caller must have the latest version already. Otherwise the grant to import would let it give any key a primary
// version whose material it knows.
static KM_RESULT import_history(km_handler_context *context, const Pb__ImportKeyVersionRequest *request,
                                const km_stored_key *stored, km_new_version **out) {
    const Pb__Key *key = stored->key;
    if (request->wrapped_key.len > 0 || request->public_key_pem[0] || request->n_history < 2)
        return km_fail(KM_INVALID, "give either a wrapped key, or a history of the latest version and later ones");
    const km_import_list list = {.versions = request->history,
                                 .count = request->n_history,
                                 .shared_wrapping_key = request->shared_wrapping_key,
                                 .hash = request->hash};
    uint32_t *numbers = NULL;
    KM_TRY(km_import_list_numbers(&list, context->arena, &numbers));

    if (strcmp(key->backend, KM_SOFTWARE_BACKEND) != 0)
        return km_fail(KM_PRECONDITION, "only a software key takes imported versions");
    if (numbers[0] != key->latest_version)
        return km_fail(KM_PRECONDITION, "the history must start at the key's latest version, which is %u",
                       key->latest_version);
    if (numbers[1] < stored->next_version)
        return km_fail(KM_PRECONDITION, "since a restore, the key's next version is %u; a number is never used twice",
                       stored->next_version);
    KM_TRY(km_key_check_room(stored, list.count - 1));

    km_new_version *versions = NULL;
    bool matches = false;
    KM_TRY(km_versions_import(context, key, &list, numbers, &versions));
    KM_TRY(km_version_matches_stored(context, key, &versions[0], &matches));
    if (!matches)
        return km_fail(KM_PRECONDITION, "version %u of '%s' is not the one given, so the histories differ",
                       key->latest_version, key->name);
    *out = versions + 1;
    return KM_SUCCESS;
}

// The material is bound even if the key cannot be read, since it has been sent.
static KM_RESULT read_key_and_bind(km_handler_context *context, const Pb__ImportKeyVersionRequest *request,
                                   km_stored_key *out) {
    km_status read = km_store_read_key_settings(context->store, context->namespace, request->key, context->arena, out);
    km_import_exportability exportability =
        read.code == KM_OK ? exportability_of(out->key->exportable) : KM_IMPORT_EXPORTABILITY_UNKNOWN;

    Pb__ImportedVersion single = PB__IMPORTED_VERSION__INIT, *versions[] = {&single};
    single.wrapped_key = request->wrapped_key;
    const km_import_list lists[] = {
        {.versions = versions, .count = 1},
        {.versions = request->history,
         .count = request->n_history,
         .shared_wrapping_key = request->shared_wrapping_key},
    };
    KM_TRY(km_import_bind(context, request->key, exportability, lists, request->n_history > 0 ? 2 : 1));
    return read;
}

km_status km_handle_import_key_version(km_handler_context *context, const Pb__ImportKeyVersionRequest *request,
                                       Pb__ImportKeyVersionResponse *response) {
    km_stored_key stored;
    KM_TRY(read_key_and_bind(context, request, &stored));
    KM_TRY(km_key_check_not_object(stored.key));

    if (request->key_version)
        return km_version_add_private_key(context, request, &stored, request->key_version, response);

    km_new_version *versions = NULL;
    size_t count = 1;
    if (request->n_history > 0) {
        KM_TRY(import_history(context, request, &stored, &versions));
        count = request->n_history - 1; // The first of a history is the version that the key has already.
    } else {
        KM_TRY(import_one_version(context, request, &stored, &versions));
        bool completes = false;
        KM_TRY(km_version_completes_latest(context, stored.key, versions, &completes));
        if (completes) // As in Vault.
            return km_version_add_private_key(context, request, &stored, stored.key->latest_version, response);
    }

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_key_read_again(context, &stored));
    KM_TRY(km_key_add_versions(context, &stored, versions, count, 0));
    response->key = stored.key;
    const char *detail = km_arena_printf(context->arena, "version=%u", stored.key->latest_version);
    if (request->n_history > 0)
        detail = km_arena_printf(context->arena, "%s first_version=%u", detail, versions[0].wrapped->number);
    return km_commit(context, &change, response, (km_audit_note){.subject = request->key, .detail = detail});
}
