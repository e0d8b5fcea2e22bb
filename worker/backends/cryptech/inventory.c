#include "worker/backends/cryptech/inventory.h"

#include "common/base/arena.h"
#include "common/formats/encoding.h"
#include "worker/drivers/cryptech/reply.h"

// A label is this, then the cluster's id, the version's id and the fingerprint, in hex with colons between.
#define LABEL_PREFIX "keymill:1:"

static bool take_id(km_span *label, uint8_t out[KM_ID_BYTES]) {
    KM_AUTO(km_buffer) id = {0};
    if (km_hex_decode(km_span_split(label, ':'), "label", &id).code != KM_OK || id.len != KM_ID_BYTES)
        return false;
    memcpy(out, id.data, KM_ID_BYTES);
    return true;
}

static void parse_label(km_span label, km_card_object *object) {
    km_span rest = km_span_from(label, strlen(LABEL_PREFIX));
    bool ours = km_span_starts_with(label, LABEL_PREFIX) && take_id(&rest, object->cluster_id) &&
                take_id(&rest, object->version_id) && take_id(&rest, object->fingerprint) && rest.len == 0;
    object->kind = ours ? KM_OBJECT_VERSION : KM_OBJECT_FOREIGN;
}

static KM_RESULT read_label(km_card_session *session, km_card_object *object) {
    km_card_key key;
    KM_TRY(km_session_open(session, &object->uuid, &key));
    km_card_attribute label = {.type = KM_CARD_LABEL};
    km_status status = km_card_get_attributes(session->client, key.handle, &label, 1);
    if (status.code == KM_OK)
        parse_label(label.value, object);
    else if (status.code == KM_INVALID) // Longer than any of ours.
        object->kind = KM_OBJECT_FOREIGN;
    else if (status.code != KM_NOT_FOUND)
        return status;
    return km_session_release(session);
}

// A label takes three calls to read and never changes, so a card that reconnects is asked only for those that are new.
static KM_RESULT describe(const km_inventory *known, km_card_session *session, km_card_object *object) {
    for (const km_card_object *old = known->objects; old < known->objects + known->count; old++) {
        if (old->kind == KM_OBJECT_VERSION && memcmp(&old->uuid, &object->uuid, sizeof old->uuid) == 0) {
            *object = *old;
            return KM_SUCCESS;
        }
    }
    return read_label(session, object);
}

km_status km_inventory_read(km_inventory *inventory, km_card_session *session) {
    KM_AUTO(km_arena) arena = {0};
    km_card_object *found = KM_ARENA_NEW(&arena, km_card_object, KM_MAX_CARD_KEYS);
    size_t total = 0;
    km_card_uuid page[KM_CARD_MAX_REPLY_ITEMS];
    km_card_search search = {.mask = KM_CARD_ALL_FLAGS, .flags = KM_CARD_KEY_FLAGS, .page_size = KM_COUNT(page)};
    while (!search.done) {
        size_t count = 0;
        KM_TRY(km_card_match(session->client, &search, page, &count));
        if (count > KM_MAX_CARD_KEYS - total)
            return km_fail(KM_UNAVAILABLE, "the card lists more than the %d keys that it can hold", KM_MAX_CARD_KEYS);
        for (size_t i = 0; i < count; i++, total++) {
            found[total].uuid = page[i];
            KM_TRY(describe(inventory, session, &found[total]));
        }
    }

    KM_TRY(km_card_check_login(session->client)); // Without a login, the search would have found nothing and no error.
    pthread_mutex_lock(&inventory->lock);
    memcpy(inventory->objects, found, total * sizeof *found);
    inventory->count = total;
    pthread_mutex_unlock(&inventory->lock);
    return KM_SUCCESS;
}

km_status km_inventory_add(km_inventory *inventory, km_card_session *session, const km_card_key *key,
                           km_span cluster_id, km_span version_id, km_span fingerprint) {
    if (inventory->count == KM_MAX_CARD_KEYS)
        return km_fail(KM_PRECONDITION, "a card holds at most %d of Keymill's keys", KM_MAX_CARD_KEYS);
    KM_AUTO(km_buffer) text = {0};
    km_buffer_append_text(&text, LABEL_PREFIX);
    km_hex_encode(cluster_id, &text);
    km_buffer_append_byte(&text, ':');
    km_hex_encode(version_id, &text);
    km_buffer_append_byte(&text, ':');
    km_hex_encode(fingerprint, &text);

    km_card_attribute label = {KM_CARD_LABEL, km_buffer_span(&text)};
    KM_TRY(km_card_set_attributes(session->client, key->handle, &label, 1));

    km_card_object object = {.uuid = key->uuid};
    parse_label(label.value, &object);
    pthread_mutex_lock(&inventory->lock);
    inventory->objects[inventory->count++] = object;
    pthread_mutex_unlock(&inventory->lock);
    return KM_SUCCESS;
}

void km_inventory_remove(km_inventory *inventory, const km_card_uuid *uuid) {
    pthread_mutex_lock(&inventory->lock);
    for (size_t i = 0; i < inventory->count; i++)
        if (memcmp(&inventory->objects[i].uuid, uuid, sizeof *uuid) == 0)
            inventory->objects[i] = inventory->objects[--inventory->count];
    pthread_mutex_unlock(&inventory->lock);
}

bool km_inventory_find(km_inventory *inventory, km_span cluster_id, km_span fingerprint, km_card_uuid *out) {
    bool found = false;
    pthread_mutex_lock(&inventory->lock);
    for (size_t i = 0; i < inventory->count && !found; i++) {
        const km_card_object *object = &inventory->objects[i];
        found = object->kind == KM_OBJECT_VERSION && km_span_equal(KM_SPAN(object->fingerprint), fingerprint) &&
                km_span_equal(KM_SPAN(object->cluster_id), cluster_id);
        if (found)
            *out = object->uuid;
    }
    pthread_mutex_unlock(&inventory->lock);
    return found;
}
