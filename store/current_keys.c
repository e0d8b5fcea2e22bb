#include "store/current_keys.h"

#include "store/connection.h"
#include "store/sql.h"

void km_store_set_keys(km_store *store, const km_store_keys *keys) {
    store->keys = *keys;
    store->has_keys = true;
}

void km_store_set_key_source(km_store *store, km_key_source *source, void *context) {
    store->key_source = source;
    store->key_source_context = context;
}

void km_store_expect_keys(km_store *store, uint32_t generation) {
    store->expected_generation = generation;
}

km_status km_store_fetch_keys(km_store *store, uint32_t generation) {
    if (!store->key_source)
        return km_fail(KM_UNAVAILABLE, "the cluster's keys were replaced meanwhile; try again");
    KM_AUTO(km_arena) arena = {0};
    km_store_keys *keys = KM_ARENA_NEW(&arena, km_store_keys, 1);
    KM_TRY(store->key_source(store->key_source_context, generation, keys));
    km_store_set_keys(store, keys);
    return KM_SUCCESS;
}

km_status km_store_need_keys(km_store *store) {
    if (!store->has_keys)
        return km_fail(KM_UNAVAILABLE, "no worker has joined yet, so stored rows cannot be authenticated");
    if (store->keys.generation < store->expected_generation)
        return km_store_fetch_keys(store, store->expected_generation);
    return KM_SUCCESS;
}

// The row's MAC is not checked, since its key is what is in question. A forged row can only stop the store: it gets
// keys from its source alone.
km_status km_store_compare_keys(km_store *store, uint32_t *newer) {
    *newer = 0;
    if (!store->has_keys)
        return KM_SUCCESS;
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT record FROM cluster_keys WHERE purpose = 'row-mac'", NULL, &rows));
    if (rows.count == 0) // The cluster is being made or restored.
        return KM_SUCCESS;

    KM_AUTO(km_arena) arena = {0};
    Pb__WrappedVersion *version = NULL;
    KM_TRY(km_rows_message(&rows, 0, 0, &pb__wrapped_version__descriptor, &arena, &version));
    return km_keys_compare(&store->keys, version, newer);
}

km_status km_keys_compare(const km_store_keys *held, const Pb__WrappedVersion *row_mac_key, uint32_t *newer) {
    *newer = row_mac_key->number > held->generation ? row_mac_key->number : 0;
    // Two first generations belong to two clusters, which callers tell by the cluster's id.
    bool both_first = held->generation == 1 && row_mac_key->number == 1;
    if (*newer || both_first || km_span_equal(km_pb_span(row_mac_key->version_id), KM_SPAN(held->id)))
        return KM_SUCCESS;
    return km_fail(KM_UNAVAILABLE,
                   "the database has gone back to other cluster keys (generation %u) than this program had (generation "
                   "%u); restart it only if the database was restored or failed over on purpose",
                   row_mac_key->number, held->generation);
}

km_status km_store_follow_keys(km_store *store) {
    uint32_t newer = 0;
    KM_TRY(km_store_compare_keys(store, &newer));
    return newer ? km_store_fetch_keys(store, newer) : KM_SUCCESS;
}
