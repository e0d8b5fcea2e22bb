// A key as the cache holds it: its settings and its wrapped versions, ready for frames.
#pragma once

#include "common/crypto/key_type.h"
#include "common/protocol/feature.h"
#include "coordinator/cache/cache.h"
#include "coordinator/cache/cached_object.h"
#include "coordinator/cache/leases.h"
#include "coordinator/dispatch/dispatcher.h"

typedef struct {
    km_job_version wrapped;
    km_lease *lease;            // Held from when the version is first wanted for encrypting until the key is freed.
    int64_t use_noted_until_us; // A use before then need not be passed to km_key_uses_note.
    uint32_t number;
    uint8_t id[KM_ID_BYTES];
} km_cached_version;

typedef struct km_cached_key {
    km_cached cached;
    km_span name;
    const km_key_type *type;
    km_pool *pool; // Pools are never freed.
    km_cached_version *primary;
    km_cached_object *object; // NULL for a native key.
    bool enabled, derived;
    uint8_t feature; // The km_feature of any of its versions.
    uint32_t min_decryption_version, min_encryption_version;
    uint8_t id[KM_ID_BYTES];
    size_t version_count;
    km_cached_version versions[]; // Oldest first.
} km_cached_key;

// The size of a key with its name, one symmetric version and that version's record.
#define KM_USUAL_KEY_BYTES (sizeof(km_cached_key) + sizeof(km_cached_version) + 224)

typedef struct {
    km_dispatcher *dispatcher;
    km_leases *leases;
} km_cached_key_builder;

// A key's id in the cache. Both names must be valid.
typedef struct {
    uint8_t room[2 * KM_MAX_NAME_BYTES + 1];
} km_cached_key_id;
km_span km_cached_key_id_of(km_span namespace, km_span name, km_cached_key_id *room);

// The code with which km_cached_key_read reports an object that was destroyed. It is none of gRPC's, so no other
// failure can pass for it. The pipeline gives callers KM_NOT_FOUND instead.
#define KM_CACHED_OBJECT_DESTROYED ((km_code)(KM_UNAUTHENTICATED + 1))

// For km_cache_config, whose context is a km_cached_key_builder.
KM_RESULT km_cached_key_read(km_store *store, km_span id, km_arena *arena, void **row);
KM_RESULT km_cached_key_build(void *builder, km_span id, const void *row, km_cached **out);

static inline uint32_t km_cached_key_latest_version(const km_cached_key *key) {
    return key->versions[key->version_count - 1].number;
}

// The version to encrypt or sign with; 0 asks for the primary one.
KM_RESULT km_cached_key_version_to_produce(km_cached_key *key, uint32_t number, km_cached_version **out);
// The version to decrypt or verify with.
KM_RESULT km_cached_key_version_to_consume(km_cached_key *key, uint32_t number, km_cached_version **out);
