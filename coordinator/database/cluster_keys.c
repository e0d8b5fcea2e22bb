#include "coordinator/database/cluster_keys.h"

#include <openssl/crypto.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "store/current_keys.h"

// New keys take one poll of the database and one round trip to a worker. A database task may wait inside a
// transaction, which the server ends after 3 s.
enum { WAIT_MS = 2500 };

void km_cluster_keys_init(km_cluster_keys *keys) {
    pthread_mutex_init(&keys->lock, NULL);
    pthread_cond_init(&keys->replaced, NULL);
}

static bool has_any(const km_cluster_keys *keys) {
    return keys->held.generation > 0;
}

bool km_cluster_keys_note_stored(km_cluster_keys *keys, const km_cluster_record *cluster) {
    uint32_t generation = cluster->row_mac_key->number;
    bool replaced = generation != keys->stored_generation && has_any(keys) && generation > keys->held.generation;
    pthread_mutex_lock(&keys->lock);
    keys->stored_generation = generation;
    if (replaced)
        keys->replaced_us = km_now_us();
    pthread_mutex_unlock(&keys->lock);
    return replaced;
}

static bool same_keys(const km_store_keys *a, const km_store_keys *b) {
    return CRYPTO_memcmp(a->row_mac, b->row_mac, sizeof a->row_mac) == 0 &&
           CRYPTO_memcmp(a->audit, b->audit, sizeof a->audit) == 0;
}

static KM_RESULT check_same_keys(const km_store_keys *held, const km_store_keys *shown) {
    if (!same_keys(held, shown))
        return km_fail(KM_PRECONDITION, "the worker's copy of the cluster's keys differs from the other workers'");
    return KM_SUCCESS;
}

// Anyone can make up keys that authenticate their own row. Only one who knew ours can have sealed ours under them.
static KM_RESULT check_succession(const km_store_keys *held, const km_store_keys *shown,
                                  const km_cluster_record *cluster, km_arena *arena) {
    km_key_history history = km_key_history_open(&cluster->retired_keys, shown, arena);
    const km_retired_keys *retired = km_key_history_find(&history, held->generation);
    if (!retired || !same_keys(&retired->keys, held))
        return km_fail(KM_PRECONDITION,
                       "the database's cluster keys (generation %u) did not replace the coordinator's (generation %u); "
                       "restart the coordinator only if the database was restored on purpose",
                       shown->generation, held->generation);
    return KM_SUCCESS;
}

static void hold(km_cluster_keys *keys, const km_store_keys *shown) {
    if (has_any(keys))
        km_log(KM_LOG_INFO, "took the cluster's new keys", "generation", KM_LOG_NUMBER(shown->generation));
    pthread_mutex_lock(&keys->lock);
    keys->held = *shown;
    pthread_cond_broadcast(&keys->replaced);
    pthread_mutex_unlock(&keys->lock);
}

km_status km_cluster_keys_take(km_cluster_keys *keys, const km_cluster_record *cluster, const Pb__Ready *ready) {
    KM_AUTO(km_arena) arena = {0};
    km_store_keys *shown = KM_ARENA_NEW(&arena, km_store_keys, 1);
    if (ready->row_mac_key.len != sizeof shown->row_mac || ready->audit_key.len != sizeof shown->audit)
        return km_fail(KM_INVALID, "its Ready lacks the cluster's keys");
    memcpy(shown->row_mac, ready->row_mac_key.data, sizeof shown->row_mac);
    memcpy(shown->audit, ready->audit_key.data, sizeof shown->audit);
    km_cluster_identify_keys(cluster, shown);

    if (has_any(keys)) {
        uint32_t newer = 0;
        KM_TRY(km_keys_compare(&keys->held, cluster->row_mac_key, &newer));
        if (!newer)
            return check_same_keys(&keys->held, shown);
    }

    KM_TRY(km_cluster_check_row_mac_key(cluster, shown->row_mac));
    if (has_any(keys))
        KM_TRY(check_succession(&keys->held, shown, cluster, &arena));
    hold(keys, shown);
    return KM_SUCCESS;
}

static KM_RESULT new_keys_missing(void) {
    return km_fail(KM_UNAVAILABLE,
                   "the cluster's keys were replaced, and no worker has handed this coordinator the new ones yet");
}

km_status km_cluster_keys_check(const km_cluster_keys *keys) {
    bool missing = has_any(keys) && keys->held.generation < keys->stored_generation;
    if (missing && km_now_us() - keys->replaced_us >= WAIT_MS * KM_US_PER_MS)
        return new_keys_missing();
    return KM_SUCCESS;
}

// The km_key_source of each store. It runs on a database thread.
static KM_RESULT await_generation(void *context, uint32_t generation, km_store_keys *out) {
    km_cluster_keys *keys = context;
    int64_t deadline_us = km_now_us() + WAIT_MS * KM_US_PER_MS;
    pthread_mutex_lock(&keys->lock);
    while (keys->held.generation < generation && km_now_us() < deadline_us)
        km_thread_wait_until(&keys->replaced, &keys->lock, deadline_us);
    *out = keys->held;
    pthread_mutex_unlock(&keys->lock);
    return out->generation < generation ? new_keys_missing() : KM_SUCCESS;
}

void km_cluster_keys_give(km_cluster_keys *keys, km_store *store) {
    pthread_mutex_lock(&keys->lock);
    if (has_any(keys))
        km_store_set_keys(store, &keys->held);
    km_store_expect_keys(store, keys->stored_generation);
    pthread_mutex_unlock(&keys->lock);
    km_store_set_key_source(store, await_generation, keys);
}

void km_cluster_keys_copy(km_cluster_keys *keys, km_store_keys *out) {
    pthread_mutex_lock(&keys->lock);
    *out = keys->held;
    pthread_mutex_unlock(&keys->lock);
}
