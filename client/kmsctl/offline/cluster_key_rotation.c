#include "client/kmsctl/offline/cluster_key_rotation.h"

#include "client/kmsctl/cli/output.h"
#include "common/crypto/public_pem.h"
#include "store/applied_revisions.h"
#include "store/mac_replacement.h"
#include "store/presence.h"
#include "store/survey.h"
#include "store/wrapped_imports.h"
#include "worker/keyring/cluster_key.h"

enum { MAX_NAMED_ROWS = 1000 };

typedef struct {
    km_cluster_record cluster; // The database's, with the new keys in the place of the old.
    const char *import_public_key_pem;
} next_keys;

// A coordinator of release 1.0.0 takes the cluster's keys once, and would refuse every worker afterwards.
static KM_RESULT check_coordinators_can_follow(km_offline *offline) {
    return km_store_check_coordinators_upgraded(offline->store, "new cluster keys");
}

// The import key takes seconds to make, so no transaction is open yet.
static KM_RESULT make_keys(km_offline *offline, next_keys *out) {
    const km_cluster_record *old = &offline->cluster;
    if (old->row_mac_key->number >= KM_MAX_KEY_GENERATIONS)
        return km_fail(KM_PRECONDITION, "the cluster has had %d generations of keys, which is the limit",
                       KM_MAX_KEY_GENERATIONS);

    km_cluster_record *next = &out->cluster;
    km_arena *arena = &offline->arena;
    km_span import_public_key = {0};
    *next = *old;
    KM_TRY(km_cluster_key_create_next(offline->keyring, old->row_mac_key, arena, &next->row_mac_key, NULL));
    KM_TRY(km_cluster_key_create_next(offline->keyring, old->audit_key, arena, &next->audit_key, NULL));
    KM_TRY(km_cluster_key_create_next(offline->keyring, old->backup_key, arena, &next->backup_key, NULL));
    KM_TRY(km_cluster_key_create_next(offline->keyring, old->import_key, arena, &next->import_key, &import_public_key));
    out->import_public_key_pem = km_public_pem(import_public_key, arena);
    return KM_SUCCESS;
}

static KM_RESULT check_still_next(km_offline *offline, const km_cluster_record *next) {
    KM_TRY(km_offline_reload(offline));
    if (offline->keys.generation + 1 != next->row_mac_key->number)
        return km_fail(KM_ABORTED, "another 'kmsctl cluster-keys rotate' has replaced the keys meanwhile");
    if (memcmp(offline->cluster.current_wrapping_key_id, next->current_wrapping_key_id, KM_ID_BYTES) != 0)
        return km_fail(KM_ABORTED, "the wrapping key was replaced meanwhile, and nothing was changed; try again");
    return KM_SUCCESS;
}

static KM_RESULT retire_keys(km_offline *offline, const km_store_keys *next, km_cluster_key_rotation *result) {
    uint64_t last_audit_sequence = 0;
    ProtobufCBinaryData unused_mac;
    KM_TRY(km_store_read_audit_head(offline->store, &offline->arena, &last_audit_sequence, &unused_mac));
    km_retired_row row = {.retire_time = km_store_open_change(offline->store)->now,
                          .last_audit_sequence = (int64_t)last_audit_sequence};
    KM_TRY(km_retired_keys_seal(&offline->keys, next, &offline->arena, &row));
    result->first_audit_sequence = row.last_audit_sequence + 1;
    return km_store_put_retired_keys(offline->store, &row);
}

static void name_refused_row(void *context, const char *table, const char *primary_key) {
    km_cluster_key_rotation *result = context;
    // These rows are about to be written anew.
    if (strcmp(table, "cluster_keys") == 0)
        return;
    result->refused++;
    if (result->refused <= MAX_NAMED_ROWS)
        km_cli_say("Left a row of the table %.64s as it is, since it fails authentication: %.160s", table, primary_key);
}

static KM_RESULT put_keys(km_store *store, const next_keys *next) {
    KM_TRY(km_store_put_cluster_key(store, next->cluster.row_mac_key, ""));
    KM_TRY(km_store_put_cluster_key(store, next->cluster.audit_key, ""));
    KM_TRY(km_store_put_cluster_key(store, next->cluster.backup_key, ""));
    return km_store_put_cluster_key(store, next->cluster.import_key, next->import_public_key_pem);
}

// `keys` is where the new row-MAC and audit keys are unwrapped to.
static KM_RESULT commit_keys(km_offline *offline, const next_keys *next, km_store_keys *keys,
                             km_cluster_key_rotation *result) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(offline->store, KM_TRANSACTION_SOLE_CHANGE, &change));
    KM_TRY(check_still_next(offline, &next->cluster));
    KM_TRY(check_coordinators_can_follow(offline));
    KM_TRY(km_offline_unwrap_store_keys(offline, &next->cluster, keys));

    KM_TRY(retire_keys(offline, keys, result));
    KM_TRY(km_store_replace_macs(offline->store, keys, name_refused_row, result, &result->rows));
    KM_TRY(put_keys(offline->store, next));
    KM_TRY(km_store_forget_wrapped_imports(offline->store));
    result->generation = keys->generation;
    KM_TRY(km_offline_audit(offline, "cluster-keys.rotate", km_arena_printf(&offline->arena, "%u", keys->generation),
                            km_arena_printf(&offline->arena, "rows=%llu refused=%llu", (unsigned long long)result->rows,
                                            (unsigned long long)result->refused)));
    return km_transaction_commit(&change);
}

km_status km_rotate_cluster_keys(km_offline *offline, km_cluster_key_rotation *out) {
    next_keys next;
    *out = (km_cluster_key_rotation){0};
    KM_TRY(check_coordinators_can_follow(offline));
    KM_TRY(make_keys(offline, &next));
    KM_TRY(commit_keys(offline, &next, KM_ARENA_NEW(&offline->arena, km_store_keys, 1), out));
    km_store_await_coordinators(offline->store);
    return KM_SUCCESS;
}
