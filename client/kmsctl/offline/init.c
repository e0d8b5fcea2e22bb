#include "client/kmsctl/offline/init.h"

#include <errno.h>
#include <openssl/rand.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/crypto/public_pem.h"
#include "common/formats/encoding.h"
#include "common/system/file.h"
#include "store/namespaces.h"
#include "store/tokens.h"
#include "worker/keyring/cluster_key.h"

enum { MIN_GIVEN_TOKEN_BYTES = 24 };

km_status km_put_admin_token(km_offline *offline, const char *text, const Pb__Token **out) {
    static const char *policies[] = {KM_ADMIN_POLICY};
    Pb__Token *token = NULL;
    KM_TRY(km_token_new(&offline->arena, &token));
    token->namespace_ = KM_DEFAULT_NAMESPACE;
    token->principal = KM_ADMIN_POLICY;
    token->policies = policies;
    token->n_policies = KM_COUNT(policies);
    token->create_time = km_store_open_change(offline->store)->now;

    uint8_t hash[KM_TOKEN_HASH_BYTES];
    KM_TRY(km_token_hash(km_span_of(text), hash));
    KM_TRY(km_store_put_token(offline->store, hash, token));
    *out = token;
    return km_offline_audit(offline, "token.create", token->accessor, "principal=admin policies=admin, by root key");
}

static KM_RESULT read_token(const char *path, km_arena *arena, const char **out) {
    KM_AUTO(km_secret) token = {0};
    KM_TRY(km_file_read_secret(path, &token));
    bool valid = token.len >= MIN_GIVEN_TOKEN_BYTES && token.len <= KM_MAX_TOKEN_BYTES;
    for (size_t i = 0; i < token.len; i++)
        valid = valid && token.data[i] > ' ' && token.data[i] <= '~';
    if (!valid)
        return km_fail(KM_INVALID,
                       "%.100s does not hold a token: give %d to %d random ASCII characters without spaces, or name a "
                       "file that does not exist yet",
                       path, MIN_GIVEN_TOKEN_BYTES, KM_MAX_TOKEN_BYTES);
    *out = km_arena_text(arena, km_secret_span(&token));
    return KM_SUCCESS;
}

static KM_RESULT choose_token(const char *path, km_arena *arena, const char **out) {
    if (!path)
        return km_token_text(NULL, arena, out);
    km_status status = read_token(path, arena, out);
    if (status.code != KM_NOT_FOUND)
        return status;
    KM_TRY(km_token_text(NULL, arena, out));
    status = km_file_write(path, km_span_of(km_arena_printf(arena, "%s\n", *out)), S_IRUSR | S_IWUSR, false);
    return status.code == KM_EXISTS ? read_token(path, arena, out) : status;
}

// A file is not opened here: it may be a pipe, or a share that opens only together with others.
static bool is_missing(const char *location) {
    if (!km_root_key_is_in_token(location))
        return strcmp(location, "-") != 0 && access(location, F_OK) != 0 && errno == ENOENT;
    KM_AUTO_PTR(km_root_key) root = NULL;
    return km_root_key_open(location, &root).code == KM_NOT_FOUND;
}

static KM_RESULT open_or_make_roots(km_offline *offline, const char *const *locations, size_t *made) {
    for (const char *const *location = locations; *location; location++) {
        if (!is_missing(*location))
            continue;
        KM_AUTO_PTR(km_root_key) root = NULL;
        km_status status = km_root_key_create(*location, &root);
        if (status.code == KM_OK)
            ++*made;
        else if (status.code != KM_EXISTS) // Another init may have made it since we looked.
            return status;
    }
    return km_offline_open_roots(offline, locations);
}

// Makes the keys in memory. The import key takes seconds, so no transaction is open yet.
static KM_RESULT make_cluster(km_offline *offline, const char **import_pem) {
    km_cluster_record *cluster = &offline->cluster;
    if (RAND_bytes(cluster->id, sizeof cluster->id) != 1)
        return km_fail_openssl("draw the cluster's id");
    KM_TRY(km_keyring_new(KM_SPAN(cluster->id), &offline->keyring));
    KM_TRY(km_keyring_add_new(offline->keyring, cluster->current_wrapping_key_id));

    km_span import_public = {0};
    km_arena *arena = &offline->arena;
    KM_TRY(km_cluster_key_create(offline->keyring, KM_ROW_MAC_KEY, arena, &cluster->row_mac_key, NULL));
    KM_TRY(km_cluster_key_create(offline->keyring, KM_AUDIT_KEY, arena, &cluster->audit_key, NULL));
    KM_TRY(km_cluster_key_create(offline->keyring, KM_BACKUP_KEY, arena, &cluster->backup_key, NULL));
    KM_TRY(km_cluster_key_create(offline->keyring, KM_IMPORT_KEY, arena, &cluster->import_key, &import_public));
    *import_pem = km_public_pem(import_public, arena);
    return km_offline_take_store_keys(offline);
}

static KM_RESULT commit_cluster(km_offline *offline, const char *import_pem, const char *token_text) {
    km_store *store = offline->store;
    const km_cluster_record *cluster = &offline->cluster;
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_store_put_cluster(store, cluster->id, cluster->current_wrapping_key_id));
    for (size_t i = 0; i < offline->root_count; i++) {
        KM_TRY(
            km_store_put_root_key(store, km_root_key_id(offline->roots[i]).data, km_root_key_kind(offline->roots[i])));
        KM_TRY(km_offline_put_sealed(offline, KM_SPAN(cluster->current_wrapping_key_id), offline->roots[i]));
    }
    KM_TRY(km_store_put_cluster_key(store, cluster->row_mac_key, ""));
    KM_TRY(km_store_put_cluster_key(store, cluster->audit_key, ""));
    KM_TRY(km_store_put_cluster_key(store, cluster->backup_key, ""));
    KM_TRY(km_store_put_cluster_key(store, cluster->import_key, import_pem));

    Pb__Namespace namespace = PB__NAMESPACE__INIT;
    namespace.name = KM_DEFAULT_NAMESPACE;
    namespace.create_time = change.now;
    KM_TRY(km_store_create_namespace(store, &namespace));
    char id[2 * KM_ID_BYTES + 1];
    km_hex_format(KM_SPAN(cluster->id), id);
    KM_TRY(km_offline_audit(offline, "cluster.init", id, ""));
    const Pb__Token *token = NULL;
    KM_TRY(km_put_admin_token(offline, token_text, &token));
    return km_transaction_commit(&change);
}

static KM_RESULT create(km_offline *offline, const km_init_config *config, km_arena *arena, km_init_result *result) {
    const char *token = NULL, *import_pem = NULL;
    KM_TRY(choose_token(config->token_file, arena, &token));
    KM_TRY(open_or_make_roots(offline, config->root_keys, &result->made_roots));
    KM_TRY(make_cluster(offline, &import_pem));
    KM_TRY(commit_cluster(offline, import_pem, token));
    result->created = true;
    result->token = token;
    return KM_SUCCESS;
}

static KM_RESULT check_existing(km_offline *offline, const km_init_config *config) {
    km_cluster_record cluster;
    KM_TRY(km_store_load_cluster(offline->store, &offline->arena, &cluster));
    km_status status = offline->root_count > 0 ? KM_SUCCESS : km_offline_open_roots(offline, config->root_keys);
    if (status.code == KM_NOT_FOUND)
        return km_fail(KM_PRECONDITION,
                       "the database holds a cluster, so no new root key is made; put its own back: %s",
                       status.message);
    KM_TRY(status);
    return km_offline_unlock(offline, &cluster);
}

km_status km_init(const km_init_config *config, km_arena *arena, km_init_result *out) {
    if (!config->root_keys[0])
        return km_fail(KM_INVALID, "a root key's location is required");
    KM_AUTO(km_offline) offline = {0};
    KM_TRY(km_offline_connect(&offline, config->database_url));

    km_init_result result = {0};
    bool exists = false;
    KM_TRY(km_store_has_cluster(offline.store, &exists));
    km_status status = exists ? KM_SUCCESS : create(&offline, config, arena, &result);
    // KM_EXISTS means that another init came first.
    if (status.code != KM_EXISTS)
        KM_TRY(status);
    if (!result.created)
        KM_TRY(check_existing(&offline, config));
    km_hex_format(KM_SPAN(offline.cluster.id), result.cluster_id);
    result.damage = km_offline_damage(&offline);
    *out = result;
    return KM_SUCCESS;
}
