#include "worker/backends/cryptech/tasks.h"

#include "common/formats/encoding.h"
#include "worker/backends/cryptech/enrolment.h"
#include "worker/backends/cryptech/key_types.h"

// A version's reference to its key is this byte and the object's id, which is the fingerprint of its public key.
enum { REFERENCE_FORMAT = 1 };

km_status km_card_find_version(km_card *card, km_keyring *keyring, const km_unwrapped_key *key, km_card_uuid *out) {
    km_span reference = km_buffer_span(&key->material.key);
    if (reference.len != 1 + KM_ID_BYTES || reference.data[0] != REFERENCE_FORMAT)
        return km_fail(KM_UNSUPPORTED, "the key was made by a newer Keymill; upgrade this worker");
    if (!km_inventory_find(&card->inventory, km_keyring_cluster_id(keyring), km_span_from(reference, 1), out))
        return km_fail(KM_UNAVAILABLE,
                       "no card of the group '%.64s' that is available has this key; see 'kmsctl card list'",
                       card->config.group);
    return KM_SUCCESS;
}

// The card has no checksums, and keys cannot be replaced: look at a key before labelling or deleting it.
static KM_RESULT has_public_key(km_card *card, const km_card_key *object, const km_unwrapped_key *key, bool *same) {
    km_span der = {0};
    KM_TRY(km_card_get_public_key(card->control.client, object->handle, &der));
    *same = km_span_equal(der, km_buffer_span(&key->material.public_key));
    return KM_SUCCESS;
}

static KM_RESULT generate(km_card *card, km_keyring *keyring, const km_new_key *wanted, km_material *out) {
    const km_card_key_type *row = NULL;
    KM_TRY(km_card_key_type_find(wanted->type, &row));
    km_card_client *client = card->control.client;
    km_card_key key;
    KM_TRY(row->generate(client, row->parameter, KM_CARD_KEY_FLAGS, &key));
    km_session_hold(&card->control, &key);

    km_span der = {0};
    KM_TRY(km_card_get_public_key(client, key.handle, &der));
    km_buffer_append(&out->public_key, der);

    km_card_id fingerprint = km_card_id_of(der);
    km_buffer_append_byte(&out->key, REFERENCE_FORMAT);
    km_buffer_append(&out->key, KM_SPAN(fingerprint.bytes));
    return km_inventory_add(&card->inventory, &card->control, &key, km_keyring_cluster_id(keyring),
                            km_pb_span(wanted->version->version_id), KM_SPAN(fingerprint.bytes));
}

km_status km_card_generate_version(km_card *card, km_keyring *keyring, const km_new_key *wanted, km_material *out) {
    if (wanted->adopt_object && wanted->adopt_object[0])
        return km_fail(KM_UNSUPPORTED, "the cryptech backend does not adopt keys that are on the card already");
    KM_TRY(km_card_health(card));
    return km_card_end_task(card, generate(card, keyring, wanted, out));
}

static KM_RESULT destroy(km_card *card, const km_card_uuid *uuid, const km_unwrapped_key *key) {
    km_card_key object;
    bool same = false;
    KM_TRY(km_session_open(&card->control, uuid, &object));
    KM_TRY(has_public_key(card, &object, key, &same));
    if (!same)
        return km_fail(KM_UNAVAILABLE, "the key under the version's label is another one, and was not deleted");
    KM_TRY(km_session_delete_last(&card->control));
    km_inventory_remove(&card->inventory, uuid);
    return KM_SUCCESS;
}

km_status km_card_destroy_version(km_card *card, km_keyring *keyring, const km_unwrapped_key *key) {
    KM_TRY(km_card_health(card));
    km_card_uuid uuid;
    km_status found = km_card_find_version(card, keyring, key, &uuid);
    if (found.code == KM_UNAVAILABLE) // This card has no copy to destroy.
        return KM_SUCCESS;
    KM_TRY(found);
    return km_card_end_task(card, destroy(card, &uuid, key));
}

static void list_objects(const km_card *card, km_keyring *keyring, km_buffer *response) {
    KM_AUTO(km_arena) arena = {0};
    const km_inventory *inventory = &card->inventory;
    Pb__Inventory list = PB__INVENTORY__INIT;
    list.transport_key = km_pb_bytes(km_buffer_span(&card->transport_key));
    list.objects = KM_ARENA_NEW(&arena, Pb__CardObject *, inventory->count);
    for (const km_card_object *object = inventory->objects; object < inventory->objects + inventory->count; object++) {
        bool ours = object->kind == KM_OBJECT_VERSION &&
                    km_span_equal(KM_SPAN(object->cluster_id), km_keyring_cluster_id(keyring));
        if (!ours && object->kind != KM_OBJECT_UNLABELLED)
            continue;

        Pb__CardObject *entry = km_pb_new(&arena, &pb__card_object__descriptor);
        list.objects[list.n_objects++] = entry;
        char hex[2 * KM_CARD_UUID_BYTES + 1];
        km_hex_format(KM_SPAN(object->uuid.bytes), hex);
        entry->name = km_arena_printf(&arena, "%.8s-%.4s-%.4s-%.4s-%s", hex, hex + 8, hex + 12, hex + 16, hex + 20);
        if (ours) {
            entry->version_id = km_pb_bytes(KM_SPAN(object->version_id));
            entry->fingerprint = km_pb_bytes(KM_SPAN(object->fingerprint));
        }
    }
    km_pack(&list, response);
}

static KM_RESULT export_copy(km_card *card, km_keyring *keyring, const km_card_uuid *uuid, km_span transport_key,
                             const km_copy_address *address, km_buffer *out) {
    km_card_session *session = &card->control;
    km_card_key object, receiver;
    KM_TRY(km_session_open(session, uuid, &object));
    KM_TRY(km_card_load(session->client, transport_key, KM_CARD_FLAG_WRAP_KEYS, &receiver));
    km_session_hold(session, &receiver);

    km_card_export exported;
    km_status status = km_card_export_key(session->client, object.handle, receiver.handle, &exported);
    if (status.code == KM_OK)
        status = km_copy_seal(keyring, address, &exported, out);
    KM_TRY(km_session_delete_last(session));
    return status;
}

static KM_RESULT copy_out(km_card *card, km_keyring *keyring, const km_unwrapped_key *key, km_span request,
                          km_buffer *response) {
    KM_AUTO(km_arena) arena = {0};
    Pb__CopyOutTask *task = NULL;
    KM_TRY(km_unpack(&pb__copy_out_task__descriptor, request, &arena, &task));
    km_span transport_key = km_pb_span(task->transport_key);
    km_card_id receiver = km_card_id_of(transport_key);
    KM_TRY(km_enrolment_check(keyring, card->config.group, &receiver, km_pb_span(task->enrolment)));

    km_card_uuid uuid;
    KM_TRY(km_card_find_version(card, keyring, key, &uuid));
    km_copy_address address = {
        .group = card->config.group, .receiver = &receiver, .version_id = KM_SPAN(key->version_id)};
    KM_AUTO(km_buffer) wrapped = {0};
    KM_TRY(km_card_end_task(card, export_copy(card, keyring, &uuid, transport_key, &address, &wrapped)));

    Pb__KeyCopy copy = PB__KEY_COPY__INIT;
    copy.wrapped = km_pb_bytes(km_buffer_span(&wrapped));
    km_pack(&copy, response);
    return KM_SUCCESS;
}

static KM_RESULT import_copy(km_card *card, km_keyring *keyring, const km_unwrapped_key *key,
                             const km_card_export *exported) {
    km_card_session *session = &card->control;
    km_card_key transport, object;
    KM_TRY(km_session_open(session, &card->transport_uuid, &transport));
    KM_TRY(km_card_import(session->client, transport.handle, exported, KM_CARD_KEY_FLAGS, &object));
    km_session_hold(session, &object);

    bool same = false;
    KM_TRY(has_public_key(card, &object, key, &same));
    if (same)
        return km_inventory_add(&card->inventory, session, &object, km_keyring_cluster_id(keyring),
                                KM_SPAN(key->version_id), km_span_from(km_buffer_span(&key->material.key), 1));
    KM_TRY(km_session_delete_last(session));
    return km_fail(KM_DATA_LOSS, "the copy is of another key than the version's, and was not kept");
}

static KM_RESULT copy_in(km_card *card, km_keyring *keyring, const km_unwrapped_key *key, km_span request) {
    km_card_uuid uuid;
    km_status found = km_card_find_version(card, keyring, key, &uuid);
    if (found.code != KM_UNAVAILABLE) // The card has the key already, or the reference cannot be read.
        return found;

    KM_AUTO(km_arena) arena = {0};
    Pb__KeyCopy *copy = NULL;
    KM_TRY(km_unpack(&pb__key_copy__descriptor, request, &arena, &copy));
    km_copy_address address = {
        .group = card->config.group, .receiver = &card->id, .version_id = KM_SPAN(key->version_id)};
    KM_AUTO(km_material) room = {0};
    km_card_export exported;
    KM_TRY(km_copy_open(keyring, &address, km_pb_span(copy->wrapped), &room, &exported));
    return km_card_end_task(card, import_copy(card, keyring, key, &exported));
}

km_status km_card_run_task(km_card *card, km_keyring *keyring, uint32_t task, const km_unwrapped_key *key,
                           km_span request, km_buffer *response) {
    KM_TRY(km_card_health(card));
    if (task == PB__TASK__TASK_INVENTORY) {
        list_objects(card, keyring, response);
        return KM_SUCCESS;
    }
    if (task != PB__TASK__TASK_COPY_OUT && task != PB__TASK__TASK_COPY_IN)
        return km_fail(KM_UNSUPPORTED, "a cryptech worker of this version has no task %u", task);
    if (!key)
        return km_fail(KM_INVALID, "a copy needs the version that it is of");
    return task == PB__TASK__TASK_COPY_OUT ? copy_out(card, keyring, key, request, response)
                                           : copy_in(card, keyring, key, request);
}
