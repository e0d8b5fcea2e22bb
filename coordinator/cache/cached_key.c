#include "coordinator/cache/cached_key.h"

#include <stdlib.h>

#include "common/base/name.h"
#include "common/objects/object_name.h"
#include "store/keys.h"

km_span km_cached_key_id_of(km_span namespace, km_span name, km_cached_key_id *room) {
    memcpy(room->room, namespace.data, namespace.len);
    room->room[namespace.len] = '/';
    memcpy(room->room + namespace.len + 1, name.data, name.len);
    return (km_span){room->room, namespace.len + 1 + name.len};
}

// KMIP tells an object that was destroyed from one that never was. Other names are spared the second look-up.
static KM_RESULT explain_missing(km_store *store, const char *namespace, const char *name, km_arena *arena) {
    if (km_object_name_scope(km_span_of(name)).len == 0)
        return km_key_missing(km_span_of(name));

    km_stored_key deleted;
    km_status status = km_store_read_deleted_key(store, namespace, name, "", arena, &deleted);
    if (status.code == KM_NOT_FOUND || (status.code == KM_OK && !km_key_is_object(deleted.key)))
        return km_key_missing(km_span_of(name));
    KM_TRY(status);
    km_object_fault fault;
    return km_status_as(KM_CACHED_OBJECT_DESTROYED, km_object_destroyed(name, &fault));
}

km_status km_cached_key_read(km_store *store, km_span id, km_arena *arena, void **row) {
    const char *namespace = km_arena_text(arena, km_span_split(&id, '/'));
    km_key_record *record = *row = KM_ARENA_NEW(arena, km_key_record, 1);
    const char *name = km_arena_text(arena, id);
    km_status status = km_store_find_key(store, namespace, name, arena, record);
    return status.code == KM_NOT_FOUND ? explain_missing(store, namespace, name, arena) : status;
}

static int compare_number(const void *number, const void *version) {
    uint32_t wanted = *(const uint32_t *)number;
    uint32_t found = ((const km_cached_version *)version)->number;
    if (wanted == found)
        return 0;
    return wanted < found ? -1 : 1;
}

static km_cached_version *find_version(km_cached_key *key, uint32_t number) {
    if (key->primary && key->primary->number == number)
        return key->primary;
    return bsearch(&number, key->versions, key->version_count, sizeof key->versions[0], compare_number);
}

static void release(km_cached *cached) {
    km_cached_key *key = KM_CONTAINER(cached, km_cached_key, cached);
    for (size_t i = 0; i < key->version_count; i++)
        km_lease_drop(key->versions[i].lease);
    free(key->object);
    free(key);
}

// The key, its versions, its name and the versions' records lie in one allocation.
static km_cached_key *lay_out(const km_key_record *record) {
    km_span name = km_span_of(record->key->name);
    size_t count = record->key->n_versions;
    size_t bytes = sizeof(km_cached_key) + count * sizeof(km_cached_version) + name.len;
    for (size_t i = 0; i < count; i++)
        bytes += protobuf_c_message_get_packed_size(&record->versions[i]->base);

    km_cached_key *key = km_alloc(1, bytes);
    key->cached = (km_cached){.release = release, .bytes = bytes};
    key->version_count = count;
    uint8_t *at = (uint8_t *)&key->versions[count];
    key->name = (km_span){memcpy(at, name.data, name.len), name.len};
    at += name.len;

    for (size_t i = 0; i < count; i++) {
        const Pb__WrappedVersion *version = record->versions[i];
        if (!key->feature)
            key->feature = km_feature_of_version(version);
        key->versions[i].number = version->number;
        memcpy(key->versions[i].id, version->version_id.data, KM_MIN(version->version_id.len, KM_ID_BYTES));
        key->versions[i].wrapped.record = (km_span){at, protobuf_c_message_pack(&version->base, at)};
        at += key->versions[i].wrapped.record.len;
        memcpy(key->id, version->key_id.data, KM_MIN(version->key_id.len, KM_ID_BYTES));
    }
    return key;
}

km_status km_cached_key_build(void *builder, km_span id, const void *row, km_cached **out) {
    const km_cached_key_builder *parts = builder;
    const km_key_record *record = row;
    const Pb__Key *stored = record->key;
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of(stored->type), &type));
    km_cached_key *key = lay_out(record);
    key->primary = find_version(key, stored->primary_version);
    if (!key->primary) {
        free(key);
        return km_fail(KM_DATA_LOSS, "the key '%.*s' lacks its primary version; run 'kmsctl doctor'", KM_SHOW(id));
    }

    key->type = type;
    key->pool = km_dispatcher_pool(parts->dispatcher, stored->backend, stored->group);
    key->enabled = stored->state == PB__KEY_STATE__KEY_STATE_ENABLED;
    key->derived = stored->derived;
    key->min_decryption_version = stored->min_decryption_version;
    key->min_encryption_version = KM_MAX(stored->min_encryption_version, stored->min_decryption_version);
    if (km_key_is_object(stored)) {
        key->object = km_cached_object_new(stored, type, record->versions[0]->public_only);
        key->cached.bytes += key->object->bytes;
    }

    // The lease is taken at once, so that a cached key can encrypt even if the database goes down.
    if (type->nonce_bytes > 0 && key->enabled)
        key->primary->lease = km_lease_hold(parts->leases, key->primary->id);
    *out = &key->cached;
    return KM_SUCCESS;
}

static KM_RESULT usable_version(km_cached_key *key, uint32_t number, uint32_t minimum, const char *setting,
                                km_cached_version **out) {
    if (number < minimum)
        return km_fail(KM_PRECONDITION, "version %u of the key '%.*s' is too old: its minimum %s version is %u", number,
                       KM_SHOW(key->name), setting, minimum);
    km_cached_version *version = find_version(key, number);
    if (!version)
        return km_fail(KM_PRECONDITION, "the key '%.*s' has no version %u; its latest is %u", KM_SHOW(key->name),
                       number, km_cached_key_latest_version(key));
    *out = version;
    return KM_SUCCESS;
}

km_status km_cached_key_version_to_produce(km_cached_key *key, uint32_t number, km_cached_version **out) {
    return usable_version(key, number ? number : key->primary->number, key->min_encryption_version, "encryption", out);
}

km_status km_cached_key_version_to_consume(km_cached_key *key, uint32_t number, km_cached_version **out) {
    return usable_version(key, number, key->min_decryption_version, "decryption", out);
}
