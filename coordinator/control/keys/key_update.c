// UpdateKey.
#include "common/objects/object_use.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/keys/handlers.h"
#include "coordinator/control/keys/key_attributes.h"
#include "coordinator/control/keys/key_publication.h"
#include "coordinator/control/keys/key_settings.h"
#include "coordinator/control/keys/key_version.h"

// Each of these notes what it changed in `detail`, for the audit log.
static KM_RESULT update_minimums(const Pb__UpdateKeyRequest *request, km_stored_key *stored, km_buffer *detail) {
    Pb__Key *key = stored->key;
    if (request->min_decryption_version_change_case) {
        key->min_decryption_version = KM_MAX(request->min_decryption_version, 1);
        km_buffer_printf(detail, " min_decryption_version=%u", key->min_decryption_version);
    }
    if (request->min_encryption_version_change_case) {
        key->min_encryption_version = request->min_encryption_version;
        if (key->min_encryption_version < key->min_available_version)
            return km_key_minimum_was_trimmed(key, "encryption");
        km_buffer_printf(detail, " min_encryption_version=%u", key->min_encryption_version);
    }
    KM_TRY(km_key_check_minimums(key));
    // If the primary version may no longer be used, the one that waits to succeed it takes over at once.
    if (key->primary_version < KM_MAX(key->min_decryption_version, key->min_encryption_version))
        km_key_promote_latest(stored);
    return KM_SUCCESS;
}

static KM_RESULT update_labels(const Pb__UpdateKeyRequest *request, Pb__Key *key, km_arena *arena, km_buffer *detail) {
    if (request->n_remove_labels > KM_MAX_LABELS || request->n_set_labels > KM_MAX_LABELS)
        return km_fail(KM_INVALID, "a key has at most %d labels", KM_MAX_LABELS);
    for (size_t i = 0; i < request->n_remove_labels; i++) {
        if (km_key_label(key, request->remove_labels[i]))
            km_buffer_printf(detail, " remove_label=%s", request->remove_labels[i]);
        km_key_remove_label(key, request->remove_labels[i]);
    }
    for (size_t i = 0; i < request->n_set_labels; i++) {
        KM_TRY(km_key_set_label(key, request->set_labels[i]->key, request->set_labels[i]->value, arena));
        km_buffer_printf(detail, " set_label=%s", request->set_labels[i]->key);
    }
    return KM_SUCCESS;
}

static KM_RESULT update_attributes(km_handler_context *context, const Pb__UpdateKeyRequest *request, Pb__Key *key,
                                   km_buffer *detail) {
    // An object's dates can activate it, so key.update alone must not reach them.
    if (request->n_attribute_edits > 0 && km_key_is_object(key) &&
        !km_context_allows(context, KM_METHOD_UPDATE_OBJECT, key->name))
        return km_fail(KM_DENIED, "permission denied: an object's attributes also need the grant 'object.update'");
    Pb__Attribute **instances = NULL;
    return km_key_edit_attributes(context, key, request->attribute_edits, request->n_attribute_edits, detail,
                                  &instances);
}

static KM_RESULT update_settings(km_handler_context *context, const Pb__UpdateKeyRequest *request, Pb__Key *key,
                                 km_buffer *detail) {
    if (request->enabled_change_case) {
        key->state = request->enabled ? PB__KEY_STATE__KEY_STATE_ENABLED : PB__KEY_STATE__KEY_STATE_DISABLED;
        km_buffer_printf(detail, " enabled=%s", request->enabled ? "yes" : "no");
    }
    if (request->deletion_allowed_change_case) {
        key->deletion_allowed = request->deletion_allowed;
        km_buffer_printf(detail, " deletion_allowed=%s", request->deletion_allowed ? "yes" : "no");
    }
    if (request->published_change_case) {
        KM_TRY(km_key_set_published(context, key, request->published));
        km_buffer_printf(detail, " published=%s", request->published ? "yes" : "no");
    }
    if (request->rotation_period_change_case) {
        KM_TRY(km_key_set_rotation_period(context, key, request->rotation_period_seconds));
        km_buffer_printf(detail, " rotation_period=%llus", (unsigned long long)request->rotation_period_seconds);
    }
    return KM_SUCCESS;
}

km_status km_handle_update_key(km_handler_context *context, const Pb__UpdateKeyRequest *request,
                               Pb__UpdateKeyResponse *response) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    km_stored_key stored;
    KM_TRY(km_store_read_key_settings(context->store, context->namespace, request->key, context->arena, &stored));
    KM_TRY(km_context_check_key_id(context, stored.key));

    KM_AUTO(km_buffer) detail = {0};
    KM_TRY(update_settings(context, request, stored.key, &detail));
    KM_TRY(update_minimums(request, &stored, &detail));
    KM_TRY(update_labels(request, stored.key, context->arena, &detail));
    KM_TRY(update_attributes(context, request, stored.key, &detail));

    KM_TRY(km_store_put_object(context->store, &stored, &context->object_fault));
    response->key = stored.key;
    return km_commit(context, &change, response,
                     (km_audit_note){.subject = request->key,
                                     .detail = km_arena_text(context->arena, km_span_trim(km_buffer_span(&detail)))});
}
