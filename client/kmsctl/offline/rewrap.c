#include "client/kmsctl/offline/rewrap.h"

#include "client/kmsctl/cli/output.h"
#include "common/base/clock.h"
#include "common/formats/encoding.h"
#include "store/applied_revisions.h"
#include "store/cards.h"
#include "store/presence.h"
#include "store/recovery.h"
#include "store/trims.h"

// A batch is one transaction, and every other change to the cluster waits for it, so batches are small.
enum { KEYS_PER_BATCH = 100 };
enum { UNSTORED_VERSIONS_WAIT_MS = 1000 };

static KM_RESULT require_every_root(km_offline *offline) {
    km_root_key_record *known;
    size_t count;
    KM_TRY(km_store_list_root_keys(offline->store, &offline->arena, &known, &count));
    for (size_t i = 0; i < count; i++) {
        char id[2 * KM_ID_BYTES + 1];
        km_hex_format(KM_SPAN(known[i].id), id);
        if (!km_offline_find_root(offline, KM_SPAN(known[i].id)))
            return km_fail(KM_PRECONDITION,
                           "a new wrapping key is sealed under every root key: give the %s key %s with another "
                           "--root-key, or retire it",
                           known[i].kind, id);
    }
    if (offline->root_count != count)
        return km_fail(KM_PRECONDITION,
                       "a root key was given twice, or is not this cluster's; see 'kmsctl root-key list'");
    return KM_SUCCESS;
}

static KM_RESULT add_wrapping_key(km_offline *offline, uint8_t id[KM_ID_BYTES]) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(offline->store, KM_TRANSACTION_CHANGE, &change));
    int64_t kept;
    KM_TRY(km_store_drop_unused_wrapping_keys(offline->store, &kept)); // What interrupted runs have left.
    KM_TRY(km_offline_reload(offline));
    KM_TRY(require_every_root(offline));

    KM_TRY(km_keyring_add_new(offline->keyring, id));
    for (size_t i = 0; i < offline->root_count; i++)
        KM_TRY(km_offline_put_sealed(offline, (km_span){id, KM_ID_BYTES}, offline->roots[i]));
    KM_TRY(km_store_put_cluster(offline->store, offline->cluster.id, id));

    char text[2 * KM_ID_BYTES + 1];
    km_hex_format((km_span){id, KM_ID_BYTES}, text);
    KM_TRY(km_offline_audit(offline, "wrapping-key.create", text, ""));
    return km_transaction_commit(&change);
}

// A version that a worker has just made under the old wrapping key may still be on its way to the database. One that
// arrives later than this keeps the old wrapping key in use until the next run.
static KM_RESULT await_unstored_versions(km_offline *offline) {
    Pb__GetClusterStatusResponse **views;
    size_t running;
    KM_TRY(km_store_list_views(offline->store, &offline->arena, &views, &running));
    struct timespec pause = km_timespec(running ? UNSTORED_VERSIONS_WAIT_MS * KM_US_PER_MS : 0);
    nanosleep(&pause, NULL);
    return KM_SUCCESS;
}

// The old wrap is about to be overwritten, so the new one is opened once first.
static KM_RESULT rewrap(km_offline *offline, Pb__WrappedVersion *version, km_arena *arena) {
    KM_AUTO(km_buffer) wrapped = {0};
    KM_AUTO(km_material) material = {0};
    km_status status = km_keyring_rewrap(offline->keyring, version, &wrapped);
    // Every root key is here, so a wrapping key that the keyring lacks is lost, and not just out of reach.
    KM_TRY(status.code == KM_UNAVAILABLE ? km_status_as(KM_DATA_LOSS, status) : status);
    version->wrapped = km_pb_bytes(km_arena_copy(arena, km_buffer_span(&wrapped)));
    return km_keyring_unwrap(offline->keyring, version, &material);
}

// Damage stops only what it touches. Any other failure ends the run.
static KM_RESULT skip_if_damaged(km_status status, const char *kind, const char *name, km_rewrap_result *result) {
    if (status.code != KM_DATA_LOSS && status.code != KM_NOT_FOUND)
        return status;
    km_cli_say("Left %s %.32s as it is: %s", kind, name, status.message);
    result->damaged++;
    return KM_SUCCESS;
}

static KM_RESULT rewrap_versions(km_offline *offline, const char *key_name, km_version_list list, km_arena *arena) {
    for (size_t i = 0; i < list.count; i++) {
        km_status status = rewrap(offline, list.wrapped[i], arena);
        if (status.code != KM_OK)
            return km_fail(status.code, "key '%s': %s", key_name, status.message);
    }
    return KM_SUCCESS;
}

// It writes nothing unless every version is sound.
static KM_RESULT rewrap_key(km_offline *offline, const char *id, uint64_t *versions) {
    KM_AUTO(km_arena) arena = {0};
    km_stored_key stored;
    KM_TRY(km_store_read_key_by_id(offline->store, id, &arena, &stored));
    KM_TRY(rewrap_versions(offline, stored.key->name, stored.trimmed, &arena));
    KM_TRY(rewrap_versions(offline, stored.key->name, km_stored_key_versions(&stored), &arena));

    const km_version_list *trimmed = &stored.trimmed;
    for (size_t i = 0; i < trimmed->count; i++) {
        KM_TRY(km_store_put_trimmed_version(offline->store, stored.key, trimmed->versions[i], trimmed->wrapped[i]));
        ++*versions;
    }
    for (size_t i = 0; i < stored.key->n_versions; i++) {
        stored.key->versions[i]->encryptions = 0; // With 0, the store leaves its count as it is.
        KM_TRY(km_store_put_version(offline->store, id, stored.key->versions[i], stored.versions[i]));
        ++*versions;
    }
    return km_store_note_change(offline->store, KM_CHANGED_KEY, stored.namespace, stored.key->name);
}

// Another run may have replaced our wrapping key, and dropped it.
static KM_RESULT begin_step(km_offline *offline, km_span id, km_transaction *change) {
    KM_TRY(km_transaction_begin(offline->store, KM_TRANSACTION_CHANGE, change));
    KM_AUTO(km_arena) arena = {0};
    km_cluster_record cluster;
    KM_TRY(km_store_load_cluster(offline->store, &arena, &cluster));
    if (!km_span_equal(KM_SPAN(cluster.current_wrapping_key_id), id))
        return km_fail(KM_ABORTED, "another 'kmsctl root-key rewrap' has taken over");
    return KM_SUCCESS;
}

static KM_RESULT rewrap_keys(km_offline *offline, km_span id, km_rewrap_result *result) {
    for (const char *after = "";;) {
        KM_AUTO(km_arena) arena = {0};
        KM_AUTO(km_transaction) change = {0};
        KM_TRY(begin_step(offline, id, &change));
        const char **keys;
        size_t count;
        KM_TRY(km_store_list_keys_to_rewrap(offline->store, id, after, KEYS_PER_BATCH, &arena, &keys, &count));
        if (count == 0)
            return KM_SUCCESS;
        for (size_t i = 0; i < count; i++)
            KM_TRY(skip_if_damaged(rewrap_key(offline, keys[i], &result->versions), "the key with the id", keys[i],
                                   result));
        KM_TRY(km_transaction_commit(&change));
        after = km_arena_text(&offline->arena, km_span_of(keys[count - 1]));
    }
}

static KM_RESULT rewrap_own_key(km_offline *offline, const char *type) {
    Pb__WrappedVersion *version;
    const char *public_key_pem;
    KM_TRY(km_store_find_cluster_key(offline->store, type, &offline->arena, &version, &public_key_pem));
    KM_TRY(rewrap(offline, version, &offline->arena));
    return km_store_put_cluster_key(offline->store, version, public_key_pem);
}

static KM_RESULT rewrap_enrolments(km_offline *offline) {
    Pb__WrappedVersion **enrolments;
    size_t count;
    KM_TRY(km_store_list_enrolments(offline->store, &offline->arena, &enrolments, &count));
    for (size_t i = 0; i < count; i++) {
        KM_TRY(rewrap(offline, enrolments[i], &offline->arena));
        KM_TRY(km_store_put_enrolment(offline->store, enrolments[i]));
    }
    return KM_SUCCESS;
}

static KM_RESULT rewrap_own_keys(km_offline *offline, km_span id, km_rewrap_result *result) {
    static const char *const types[] = {KM_ROW_MAC_KEY, KM_AUDIT_KEY, KM_BACKUP_KEY, KM_IMPORT_KEY};
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(begin_step(offline, id, &change));
    for (size_t i = 0; i < KM_COUNT(types); i++)
        KM_TRY(skip_if_damaged(rewrap_own_key(offline, types[i]), "the cluster's key", types[i], result));
    KM_TRY(skip_if_damaged(rewrap_enrolments(offline), "the table", "card_enrolments", result));
    return km_transaction_commit(&change);
}

static KM_RESULT finish(km_offline *offline, km_span id, km_rewrap_result *result) {
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(begin_step(offline, id, &change));
    KM_TRY(km_store_drop_unused_wrapping_keys(offline->store, &result->old_wrapping_keys));
    KM_TRY(
        km_offline_audit(offline, "wrapping-key.rewrap", "",
                         km_arena_printf(&offline->arena, "versions=%llu damaged=%llu",
                                         (unsigned long long)result->versions, (unsigned long long)result->damaged)));
    return km_transaction_commit(&change);
}

km_status km_rewrap_all(km_offline *offline, km_rewrap_result *out) {
    uint8_t id[KM_ID_BYTES];
    *out = (km_rewrap_result){0};
    KM_TRY(add_wrapping_key(offline, id));
    // A coordinator that acts on the new wrapping key has sent it to its workers, ahead of any version under it.
    km_store_await_coordinators(offline->store);
    KM_TRY(await_unstored_versions(offline));
    KM_TRY(rewrap_own_keys(offline, KM_SPAN(id), out));
    KM_TRY(rewrap_keys(offline, KM_SPAN(id), out));
    // Once the old wrapping key is dropped, a new worker cannot open the old wraps. So the caches must lose them first.
    km_store_await_coordinators(offline->store);
    return finish(offline, KM_SPAN(id), out);
}
