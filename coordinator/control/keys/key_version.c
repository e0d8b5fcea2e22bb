#include "coordinator/control/keys/key_version.h"

#include <openssl/rand.h>

#include "common/base/log.h"
#include "common/base/name.h"
#include "common/checks/key_check.h"
#include "common/crypto/public_pem.h"
#include "common/crypto/wrap.h"
#include "common/formats/encoding.h"
#include "coordinator/control/cards/copies.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/context/worker_task.h"
#include "store/key_uses.h"
#include "store/maintenance.h"
#include "store/namespaces.h"
#include "store/presence.h"
#include "store/recovery.h"

static KM_RESULT draw_id(km_arena *arena, km_span *out) {
    uint8_t *id = KM_ARENA_NEW(arena, uint8_t, KM_ID_BYTES);
    *out = (km_span){id, KM_ID_BYTES};
    return RAND_bytes(id, KM_ID_BYTES) == 1 ? KM_SUCCESS : km_fail_openssl("draw an id");
}

km_status km_key_draft_bare(km_handler_context *context, const char *name, km_stored_key *out) {
    km_span id;
    KM_TRY(draw_id(context->arena, &id));
    Pb__Key *key = km_pb_new(context->arena, &pb__key__descriptor);
    key->name = name;
    key->id = km_hex_text(id, context->arena);
    key->backend = KM_SOFTWARE_BACKEND;
    key->state = PB__KEY_STATE__KEY_STATE_ENABLED;
    key->min_decryption_version = 1;
    *out = (km_stored_key){.namespace = context->namespace, .key = key, .next_version = 1};
    return KM_SUCCESS;
}

km_status km_key_draft(km_handler_context *context, const char *name, const char *type_name, bool derived,
                       bool convergent, km_stored_key *out) {
    KM_TRY(km_name_check(km_span_of(name), "key"));
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find_native(km_span_of(type_name[0] ? type_name : KM_DEFAULT_KEY_TYPE), &type));
    KM_TRY(km_key_type_check_derivation(type, derived, convergent));
    KM_TRY(km_store_check_key_name_free(context->store, context->namespace, name));

    KM_TRY(km_key_draft_bare(context, name, out));
    out->key->type = type->name;
    out->key->derived = derived;
    out->key->convergent = convergent;
    out->key->rotation_allowed = true;
    return KM_SUCCESS;
}

km_status km_version_describe(km_arena *arena, const Pb__Key *key, uint32_t number, Pb__WrappedVersion **out) {
    km_span version_id;
    KM_TRY(draw_id(arena, &version_id));
    KM_AUTO(km_buffer) key_id = {0};
    KM_TRY(km_hex_decode(km_span_of(key->id), "key id", &key_id));

    Pb__WrappedVersion *version = km_pb_new(arena, &pb__wrapped_version__descriptor);
    version->version_id = km_pb_bytes(version_id);
    version->key_id = km_pb_bytes(km_arena_copy(arena, km_buffer_span(&key_id)));
    version->number = number;
    version->type = key->type;
    version->backend = key->backend;
    version->group = key->group;
    version->exportable = key->exportable;
    version->derived = key->derived;
    version->convergent = key->convergent;
    version->is_object = key->object_state != PB__OBJECT_STATE__OBJECT_STATE_UNSPECIFIED;
    *out = version;
    return KM_SUCCESS;
}

km_status km_version_complete(Pb__WrappedVersion *version, const Pb__NewVersion *made, km_arena *arena,
                              km_new_version *out) {
    if (made->wrapped.len == 0 || made->wrapped.len > KM_MAX_WRAP_BYTES || made->public_key.len > KM_MAX_WRAP_BYTES)
        return km_fail(KM_INTERNAL, "a worker returned a key version of a size that cannot be");
    // Such a worker overlooks the flags that it does not know.
    if (made->wrapped.data[0] != km_wrap_format(version))
        return km_fail(KM_PRECONDITION, "a worker of release 1.0.0 cannot make this key; upgrade the workers first");
    version->wrapped = made->wrapped;
    *out = (km_new_version){.wrapped = version,
                            .public_key_pem = km_public_pem(km_pb_span(made->public_key), arena),
                            .size_bytes = made->size_bytes};
    return KM_SUCCESS;
}

km_status km_version_generate(km_handler_context *context, const Pb__Key *key, uint32_t number,
                              const char *adopt_object, km_new_version *out) {
    Pb__GenerateTask task = PB__GENERATE_TASK__INIT;
    KM_TRY(km_version_describe(context->arena, key, number, &task.version));
    task.size_bytes = key->size_bytes;
    task.adopt_object = adopt_object;
    km_worker_task generation = {.operation = PB__TASK__TASK_GENERATE,
                                 .backend = key->backend,
                                 .group = key->group,
                                 .key_type = key->type,
                                 .feature = km_feature_of_version(task.version),
                                 .request = &task,
                                 .response_type = &pb__new_version__descriptor};
    // A token finds a key by the version's id. A worker that failed may have made a key which the next one's module
    // does not show, and two keys with one id could never be told apart.
    if (strcmp(key->backend, "pkcs11") == 0)
        generation.id_of_attempt = task.version->version_id.data;
    Pb__NewVersion *made = NULL;
    KM_TRY(km_worker_task_run(context, &generation, &made));

    KM_TRY(km_version_complete(task.version, made, context->arena, out));
    km_cards_share_new_version(context, out->wrapped, out->public_key_pem);
    return KM_SUCCESS;
}

void km_version_abandon(km_handler_context *context, const km_new_version *version, km_status status) {
    if (status.code == KM_OK || status.code == KM_UNAVAILABLE ||
        strcmp(version->wrapped->backend, KM_SOFTWARE_BACKEND) == 0)
        return;
    status = km_store_queue_card_removal(context->store, version->wrapped);
    if (status.code != KM_OK)
        km_log(KM_LOG_WARNING, "an unused key stays on a card", "group", version->wrapped->group, "error",
               status.message);
}

km_status km_key_check_room(const km_stored_key *stored, size_t more) {
    uint32_t limit = km_key_type_max_versions(stored->key->type);
    if (stored->version_count + more > limit)
        return km_fail(KM_PRECONDITION,
                       "the key '%.64s' has %u versions, and the limit is %u; use a new key, or rewrap the data of old "
                       "versions and then trim them",
                       stored->key->name, stored->version_count, limit);
    if (stored->next_version == UINT32_MAX)
        return km_fail(KM_PRECONDITION, "the key '%s' has used up its version numbers", stored->key->name);
    return KM_SUCCESS;
}

km_status km_key_read_again(km_handler_context *context, km_stored_key *stored) {
    km_stored_key now;
    KM_TRY(km_store_read_key_settings(context->store, stored->namespace, stored->key->name, context->arena, &now));
    if (strcmp(now.key->id, stored->key->id) != 0 || now.next_version != stored->next_version)
        return km_fail(KM_ABORTED, "the key '%s' was changed by another call meanwhile; try again", now.key->name);
    *stored = now;
    return KM_SUCCESS;
}

void km_key_promote_latest(km_stored_key *stored) {
    stored->key->primary_version = stored->key->latest_version;
    stored->key->promote_time = 0;
    stored->promote_time = 0;
}

int64_t km_key_destroy_time(const km_handler_context *context) {
    // It adds a second, because `now` is rounded down.
    return km_store_open_change(context->store)->now + 1 + km_options_number(context->options, "deletion-wait") / 1000;
}

// The versions of one call are nearly always under one wrapping key, which is then looked up once.
static KM_RESULT check_wrapping_keys(km_store *store, const km_new_version *versions, size_t count) {
    km_span checked = {0};
    for (size_t i = 0; i < count; i++) {
        km_span id;
        KM_TRY(km_wrap_wrapping_key_id(km_pb_span(versions[i].wrapped->wrapped), &id));
        if (!km_span_equal(id, checked))
            KM_TRY(km_store_check_wrapping_key(store, versions[i].wrapped));
        checked = id;
    }
    return KM_SUCCESS;
}

static KM_RESULT require_upgrade_for_features(km_store *store, const km_new_version *versions, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const km_feature_row *feature = km_feature_by_id(km_feature_of_version(versions[i].wrapped));
        if (feature)
            return km_store_require_upgrade(store, feature->description);
    }
    return KM_SUCCESS;
}

// Stores the versions, and makes the last of them the key's latest. `listed` gets one item for each.
static KM_RESULT append_versions(km_handler_context *context, km_stored_key *stored, const km_new_version *added,
                                 size_t count, Pb__KeyVersion ***listed) {
    KM_TRY(check_wrapping_keys(context->store, added, count));
    KM_TRY(require_upgrade_for_features(context->store, added, count));
    Pb__Key *key = stored->key;
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of(key->type), &type));
    if (type->needs_upgrade)
        KM_TRY(
            km_store_require_upgrade(context->store, km_arena_printf(context->arena, "a key of type %s", type->name)));

    Pb__KeyVersion **versions = KM_ARENA_NEW(context->arena, Pb__KeyVersion *, count);
    KM_AUTO_PTR(km_row_batch) rows = km_row_batch_new(context->store);
    for (size_t i = 0; i < count; i++) {
        Pb__KeyVersion *version = km_pb_new(context->arena, &pb__key_version__descriptor);
        versions[i] = version;
        version->number = added[i].wrapped->number;
        version->create_time = added[i].create_time ?: km_store_open_change(context->store)->now;
        version->public_key_pem = added[i].public_key_pem;
        version->public_only = added[i].wrapped->public_only;
        KM_TRY(km_store_batch_version(rows, key->id, version, added[i].wrapped));
    }

    key->latest_version = versions[count - 1]->number;
    key->size_bytes = type->max_key_bytes ? added[count - 1].size_bytes : 0;
    stored->version_count += (uint32_t)count;
    stored->next_version = key->latest_version + 1;
    stored->latest_time = versions[count - 1]->create_time;
    *listed = versions;
    return km_row_batch_send(rows);
}

km_status km_key_add_versions(km_handler_context *context, km_stored_key *stored, const km_new_version *versions,
                              size_t count, int64_t promote_time) {
    // The room is checked again, because an untrim may have taken the room while a worker made the versions.
    KM_TRY(km_key_check_room(stored, count));
    Pb__KeyVersion **unlisted = NULL;
    KM_TRY(append_versions(context, stored, versions, count, &unlisted));
    stored->key->promote_time = promote_time;
    stored->promote_time = promote_time;
    if (promote_time == 0)
        km_key_promote_latest(stored);
    return km_store_put_key(context->store, stored);
}

km_status km_key_put_first_versions(km_handler_context *context, km_stored_key *draft, const km_new_version *versions,
                                    size_t count) {
    KM_TRY(km_store_find_namespace(context->store, draft->namespace, NULL));
    Pb__Key *key = draft->key;
    key->create_time = versions[0].create_time ?: km_store_open_change(context->store)->now;
    KM_TRY(append_versions(context, draft, versions, count, &key->versions));
    key->n_versions = count;
    km_key_promote_latest(draft);
    return KM_SUCCESS;
}

const char *km_key_creation_detail(const Pb__Key *key, km_arena *arena) {
    return km_arena_printf(arena, "id=%s type=%s backend=%s exportable=%s version=%u", key->id, key->type, key->backend,
                           key->exportable ? "yes" : "no", key->latest_version);
}

km_status km_key_commit_new(km_handler_context *context, km_stored_key *draft, const km_new_version *versions,
                            size_t count, km_span more_detail, Pb__Key **reply, const void *response) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_key_put_first_versions(context, draft, versions, count));
    KM_TRY(km_store_put_key(context->store, draft));

    Pb__Key *key = draft->key;
    // A key that is older than its import may have been in use elsewhere until now, so it must not look unused.
    if (versions[0].create_time) {
        key->last_use_time = change.now;
        KM_TRY(km_store_put_last_uses(context->store, draft));
    }
    *reply = key;

    const char *detail = km_arena_printf(context->arena, "%s%s", km_key_creation_detail(key, context->arena),
                                         km_arena_text(context->arena, more_detail));
    return km_commit(context, &change, response, (km_audit_note){.subject = key->name, .detail = detail});
}
