#include "client/kmsctl/offline/reindex.h"

#include "store/attribute_index.h"
#include "store/survey.h"

// A batch is one transaction, and every other change to the cluster waits for it, so batches are small.
enum { KEYS_PER_BATCH = 100 };

typedef struct {
    km_store *store;
    km_reindex_result *result;
    char ids[KEYS_PER_BATCH][2 * KM_ID_BYTES + 1];
    size_t count;
} reindexer;

// The records are read again, since they may have changed before the lock was taken.
static KM_RESULT repair_batch(reindexer *run) {
    for (; run->count > 0; run->count--) {
        KM_AUTO(km_arena) arena = {0};
        km_stored_key stored;
        km_status status = km_store_read_key_settings_by_id(run->store, run->ids[run->count - 1], &arena, &stored);
        if (status.code == KM_NOT_FOUND)
            continue;
        KM_TRY(status);
        KM_TRY(km_store_repair_key_index(run->store, &stored));
        run->result->repaired_keys++;
    }
    return KM_SUCCESS;
}

static KM_RESULT visit_key(void *context, const char *id, const char *namespace, const char *name) {
    (void)namespace;
    (void)name;
    reindexer *run = context;
    KM_AUTO(km_arena) arena = {0};
    km_stored_key stored;
    km_status status = km_store_read_key_settings_by_id(run->store, id, &arena, &stored);
    if (status.code == KM_DATA_LOSS)
        run->result->damaged_keys++;
    if (status.code == KM_DATA_LOSS || status.code == KM_NOT_FOUND)
        return KM_SUCCESS;
    KM_TRY(status);

    bool sound = false;
    run->result->keys++;
    KM_TRY(km_store_check_key_index(run->store, &stored, &sound));
    if (!sound)
        km_span_to_text(km_span_of(id), run->ids[run->count++], sizeof run->ids[0]);
    if (run->count < KEYS_PER_BATCH)
        return KM_SUCCESS;

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(run->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(repair_batch(run));
    return km_transaction_commit(&change);
}

km_status km_reindex(km_offline *offline, km_reindex_result *out) {
    *out = (km_reindex_result){0};
    reindexer run = {.store = offline->store, .result = out};
    KM_TRY(km_store_each_key(offline->store, visit_key, &run));
    int64_t strays = 0;
    KM_TRY(km_store_count_stray_index_rows(offline->store, false, &strays));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(offline->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(repair_batch(&run));
    if (strays > 0)
        KM_TRY(km_store_count_stray_index_rows(offline->store, true, &out->stray_entries));
    KM_TRY(km_offline_audit(offline, "key.reindex", "",
                            km_arena_printf(&offline->arena, "repaired_keys=%llu stray_entries=%lld",
                                            (unsigned long long)out->repaired_keys, (long long)out->stray_entries)));
    return km_transaction_commit(&change);
}
