#include "worker/keyring/membership.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "worker/keyring/cluster_key.h"

struct km_membership {
    km_root_key *roots[KM_MAX_ROOT_KEYS + 1];
    size_t root_count;
    // Several coordinators may send a Welcome at once. This lock lets one be accepted at a time.
    pthread_mutex_t accepting;
    // Set once, under that lock, and read by any thread without it. It lives as long as the membership.
    km_keyring *_Atomic keyring;
};

km_status km_membership_open(const char *const *locations, km_membership **out) {
    KM_AUTO_PTR(km_membership) membership = KM_NEW(km_membership);
    pthread_mutex_init(&membership->accepting, NULL);
    for (; locations[membership->root_count]; membership->root_count++) {
        if (membership->root_count == KM_MAX_ROOT_KEYS)
            return km_fail(KM_INVALID, "a worker takes at most %d root keys", KM_MAX_ROOT_KEYS);
        KM_TRY(km_root_key_open(locations[membership->root_count], &membership->roots[membership->root_count]));
    }
    *out = membership;
    membership = NULL;
    return KM_SUCCESS;
}

void km_membership_free(km_membership **handle) {
    km_membership *membership = *handle;
    if (!membership)
        return;
    km_keyring *keyring = membership->keyring;
    km_keyring_free(&keyring);
    for (size_t i = 0; i < membership->root_count; i++)
        km_root_key_free(&membership->roots[i]);
    pthread_mutex_destroy(&membership->accepting);
    free(membership);
    *handle = NULL;
}

km_root_key *const *km_membership_root_keys(const km_membership *membership) {
    return membership->roots;
}

km_keyring *km_membership_keyring(km_membership *membership) {
    return membership->keyring;
}

void km_membership_describe(km_membership *membership, km_arena *arena, Pb__Hello *hello) {
    const km_keyring *keyring = membership->keyring;
    if (keyring)
        hello->cluster_id = km_pb_bytes(km_keyring_cluster_id(keyring));
    hello->n_root_key_ids = membership->root_count;
    hello->root_key_ids = KM_ARENA_NEW(arena, ProtobufCBinaryData, membership->root_count);
    for (size_t i = 0; i < membership->root_count; i++)
        hello->root_key_ids[i] = km_pb_bytes(km_root_key_id(membership->roots[i]));
}

static KM_RESULT unseal_row(km_membership *membership, km_keyring *keyring, const Pb__SealedWrappingKey *row) {
    for (km_root_key **root = membership->roots; *root; root++)
        if (km_span_equal(km_root_key_id(*root), km_pb_span(row->root_key_id)) &&
            !km_keyring_has(keyring, km_pb_span(row->id)))
            return km_keyring_unseal(keyring, *root, km_pb_span(row->id), km_pb_span(row->sealed));
    return KM_SUCCESS;
}

// A row that fails does not stop the others: another root key may unseal the same wrapping key, and a damaged old
// wrapping key should cost only the versions that are under it.
static KM_RESULT unseal_rows(km_membership *membership, km_keyring *keyring, const Pb__Welcome *welcome) {
    km_status failure = km_fail(KM_DATA_LOSS, "wrong root key: none of this worker's root keys is the cluster's; "
                                              "check --root-key");
    bool may_recover = false; // A failure was not damage: a token was away, say.
    for (size_t i = 0; i < welcome->n_wrapping_keys; i++) {
        km_status status = unseal_row(membership, keyring, welcome->wrapping_keys[i]);
        if (status.code != KM_OK && !may_recover) {
            failure = status;
            may_recover = status.code != KM_DATA_LOSS;
        }
    }

    // A wrapping key that a later attempt may unseal must not be left out for good.
    for (size_t i = 0; may_recover && i < welcome->n_wrapping_keys; i++)
        if (!km_keyring_has(keyring, km_pb_span(welcome->wrapping_keys[i]->id)))
            return failure;

    km_span current = km_pb_span(welcome->current_wrapping_key_id);
    return km_keyring_has(keyring, current) ? km_keyring_set_current(keyring, current) : failure;
}

static KM_RESULT unwrap_for_coordinator(km_keyring *keyring, const char *type, const Pb__WrappedVersion *version,
                                        km_arena *arena, ProtobufCBinaryData *out) {
    KM_AUTO(km_secret) key = {0};
    KM_TRY(km_cluster_key_unwrap(keyring, type, version, &key));
    *out = km_pb_bytes(km_arena_copy(arena, km_secret_span(&key)));
    return KM_SUCCESS;
}

static KM_RESULT accept_locked(km_membership *membership, const Pb__Welcome *welcome, km_arena *arena, Pb__Ready *out) {
    KM_AUTO_PTR(km_keyring) first = NULL;
    if (!membership->keyring)
        KM_TRY(km_keyring_new(km_pb_span(welcome->cluster_id), &first));
    km_keyring *keyring = first ? first : membership->keyring;
    if (!km_span_equal(km_keyring_cluster_id(keyring), km_pb_span(welcome->cluster_id)))
        return km_fail(KM_PRECONDITION, "this worker serves another cluster; restart it to move it");

    KM_TRY(unseal_rows(membership, keyring, welcome));
    KM_TRY(unwrap_for_coordinator(keyring, KM_ROW_MAC_KEY, welcome->row_mac_key, arena, &out->row_mac_key));
    KM_TRY(unwrap_for_coordinator(keyring, KM_AUDIT_KEY, welcome->audit_key, arena, &out->audit_key));

    // A new keyring is published only after all of that, so a refused Welcome does not bind the worker to a cluster.
    membership->keyring = keyring;
    first = NULL;
    return KM_SUCCESS;
}

km_status km_membership_accept(km_membership *membership, const Pb__Welcome *welcome, km_arena *arena, Pb__Ready *out) {
    pthread_mutex_lock(&membership->accepting);
    km_status status = accept_locked(membership, welcome, arena, out);
    pthread_mutex_unlock(&membership->accepting);
    return status;
}
