// What a coordinator's caches read. Results live in the caller's arena. A row whose MAC is wrong gives KM_DATA_LOSS.
#pragma once

#include "common/base/limits.h"
#include "common/formats/protobuf.h"
#include "store/retired_keys.h"

typedef struct {
    uint8_t id[KM_ID_BYTES];
    Pb__SealedWrappingKey **wrapping_keys; // Each wrapping key under each root key.
    size_t wrapping_key_count;
    uint8_t current_wrapping_key_id[KM_ID_BYTES];
    Pb__WrappedVersion *row_mac_key, *audit_key, *backup_key, *import_key; // Their number is their generation.
    struct {
        km_span public_key_pem, record, mac;
    } row_mac_row;                     // That key's own row, as it is stored.
    const char **revoked_fingerprints; // Of workers' certificates, for km_fingerprints_include.
    size_t revoked_count;
    km_retired_rows retired_keys;
} km_cluster_record;

// Needs no keys. Before `kmsctl init` it gives KM_PRECONDITION.
KM_RESULT km_store_load_cluster(km_store *store, km_arena *arena, km_cluster_record *out);
// Sets the generation and the id of keys that were unwrapped from this record.
void km_cluster_identify_keys(const km_cluster_record *cluster, km_store_keys *keys);
// KM_PRECONDITION unless this is the row-MAC key: the one that authenticates its own row. It reads nothing.
KM_RESULT km_cluster_check_row_mac_key(const km_cluster_record *cluster, const uint8_t key[32]);

typedef struct {
    Pb__Key *key;
    Pb__WrappedVersion **versions; // key->n_versions of them, in the order of key->versions.
} km_key_record;

// The enabled or disabled key of that name, or KM_NOT_FOUND.
KM_RESULT km_store_find_key(km_store *store, const char *namespace, const char *name, km_arena *arena,
                            km_key_record *out);

enum { KM_TOKEN_HASH_BYTES = 32 };

typedef struct {
    Pb__Token *token;
    Pb__Policy **policies; // Those of its policies that exist, apart from the built-in one.
    size_t policy_count;
    int64_t end_time;    // When it expires, or sooner if an ancestor that it ends with does. 0 is never.
    size_t parent_count; // How many ancestors it ends with.
} km_token_record;

// By the SHA-256 of the token's text, or KM_NOT_FOUND. Its end_time may have passed.
KM_RESULT km_store_find_token(km_store *store, const uint8_t hash[KM_TOKEN_HASH_BYTES], km_arena *arena,
                              km_token_record *out);

typedef enum {
    KM_CHANGED_KEY,            // The name is the key's.
    KM_CHANGED_TOKEN,          // The name is the token's hash in hex.
    KM_CHANGED_POLICY,         // Any token of the namespace may be affected.
    KM_CHANGED_PUBLISHED_KEYS, // Their list. It has no namespace or name.
    KM_CHANGED_CLUSTER,        // Wrapping keys, root keys, drains or revoked certificates.
} km_change_kind;

const char *km_change_kind_name(km_change_kind kind);

typedef struct {
    int64_t revision;
    km_change_kind kind;
    const char *namespace, *name;
} km_change;

typedef struct {
    int64_t revision;   // The database's, which a restore or a failover may have taken back.
    km_change *changes; // All after `since`, up to that revision, oldest first...
    size_t count;
    bool incomplete; // ...unless there were too many, or they are no longer kept.
    bool diverged;   // The database has lost `since`, though it may have moved on past it. Implies `incomplete`.
    int64_t others_revision; // The lowest that another healthy coordinator acts on: see applied_revisions.h.
    int64_t clock_offset_us; // The database's Unix time less km_now_us. It is low by the time that the answer took.
} km_changes;

#define KM_NO_OTHER_COORDINATOR INT64_MAX

// Needs no keys. With `since` 0 it lists no changes, sets `incomplete`, and needs no arena.
KM_RESULT km_store_poll(km_store *store, const char *coordinator_id, int64_t since, km_arena *arena, km_changes *out);

// Random 96-bit nonces are good for 2^32 encryptions with one version.
#define KM_NONCE_LIMIT (UINT64_C(1) << 32)
#define KM_NONCE_ROTATION (UINT64_C(1) << 31)

typedef struct {
    uint8_t version_id[KM_ID_BYTES];
    uint64_t count; // Asked for; afterwards what was granted, which is less, or 0, near the limit.
} km_nonce_lease;

// Each is one durable transaction for all the leases. Giving back must not be retried: the outcome may be unknown.
KM_RESULT km_store_lease_nonces(km_store *store, km_nonce_lease *leases, size_t count);
KM_RESULT km_store_return_nonces(km_store *store, const km_nonce_lease *leases, size_t count);
