#include "store/tokens.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include "common/base/name.h"
#include "common/formats/encoding.h"
#include "store/documents.h"
#include "store/namespaces.h"
#include "store/row_mac.h"

#define COLUMNS KM_TOKEN_COLUMNS
enum { ACCESSOR = 2, RECORD = 4, ACCESSOR_BYTES = 12 };

const char *km_credential_text(const char *prefix, const uint8_t seed[KM_TOKEN_SEED_BYTES], km_arena *arena) {
    KM_AUTO(km_buffer) text = {0};
    km_buffer_append_text(&text, prefix);
    km_base64_encode((km_span){seed, KM_TOKEN_SEED_BYTES}, KM_BASE64_URL, &text);
    return km_arena_text(arena, km_buffer_span(&text));
}

km_status km_token_text(const uint8_t *seed, km_arena *arena, const char **out) {
    uint8_t *drawn = KM_ARENA_NEW(arena, uint8_t, KM_TOKEN_SEED_BYTES);
    if (!seed && RAND_priv_bytes(drawn, KM_TOKEN_SEED_BYTES) != 1)
        return km_fail_openssl("draw a token");
    *out = km_credential_text("km1_", seed ? seed : drawn, arena);
    return KM_SUCCESS;
}

km_status km_token_hash(km_span text, uint8_t out[KM_TOKEN_HASH_BYTES]) {
    if (!EVP_Q_digest(NULL, "SHA2-256", NULL, text.data, text.len, out, NULL))
        return km_fail_openssl("hash a token");
    return KM_SUCCESS;
}

km_status km_accessor_draw(km_arena *arena, const char **out) {
    uint8_t random[ACCESSOR_BYTES];
    if (RAND_bytes(random, sizeof random) != 1)
        return km_fail_openssl("draw an accessor");
    *out = km_hex_text(KM_SPAN(random), arena);
    return KM_SUCCESS;
}

km_status km_token_new(km_arena *arena, Pb__Token **out) {
    const char *accessor = NULL;
    KM_TRY(km_accessor_draw(arena, &accessor));
    *out = km_pb_new(arena, &pb__token__descriptor);
    (*out)->accessor = (*out)->principal = accessor;
    return KM_SUCCESS;
}

bool km_token_holds(const Pb__Token *token, const char *policy) {
    return km_names_include(token->policies, token->n_policies, policy);
}

bool km_token_has_ended(const km_token_record *record, int64_t now) {
    return record->end_time && record->end_time <= now;
}

static KM_RESULT note_change(km_store *store, const char *namespace, km_span hash) {
    KM_AUTO(km_buffer) hex = {0};
    km_hex_encode(hash, &hex);
    return km_store_note_change(store, KM_CHANGED_TOKEN, namespace, km_buffer_text(&hex));
}

// The columns before the MAC.
#define TOKEN_VALUES(hash, token, record)                                                               \
    KM_VALUES(km_bytes_value((km_span){hash, KM_TOKEN_HASH_BYTES}), km_text_value((token)->namespace_), \
              km_text_value((token)->accessor), km_number_value((token)->expire_time),                  \
              km_bytes_value(km_buffer_span(record)))

// Release 1.0.0 would keep a token alive after its parent, and renew a login's token whatever became of its role.
static bool restricts(const Pb__Token *token) {
    bool is_from_login = *token->role && !*token->parent_accessor;
    return token->ends_with_parent ||
           (is_from_login && token->max_expire_time > token->create_time + (int64_t)token->ttl_seconds);
}

km_status km_store_put_token(km_store *store, const uint8_t hash[KM_TOKEN_HASH_BYTES], const Pb__Token *token) {
    KM_TRY(km_store_find_namespace(store, token->namespace_, NULL));
    KM_AUTO(km_buffer) record = {0};
    km_pack_record(token, restricts(token), &record);
    KM_TRY(km_row_write(store, "tokens",
                        "INSERT INTO tokens (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6) "
                        "ON CONFLICT (hash) DO UPDATE SET (" COLUMNS ") = ($1, $2, $3, $4, $5, $6)",
                        TOKEN_VALUES(hash, token, &record)));
    return note_change(store, token->namespace_, (km_span){hash, KM_TOKEN_HASH_BYTES});
}

km_status km_store_batch_token(km_row_batch *batch, const uint8_t hash[KM_TOKEN_HASH_BYTES], const Pb__Token *token) {
    KM_AUTO(km_buffer) record = {0};
    km_pack_record(token, restricts(token), &record);
    return km_row_batch_add_with_mac(batch, "tokens", COLUMNS, TOKEN_VALUES(hash, token, &record), NULL);
}

km_status km_store_delete_all_tokens(km_store *store, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "WITH deleted AS (DELETE FROM tokens RETURNING namespace, hash) "
                  "INSERT INTO changes (revision, kind, namespace, name) "
                  "SELECT $1, 'token', namespace, encode(hash, 'hex') FROM deleted",
                  KM_VALUES(km_number_value(km_store_open_change(store)->revision)), &rows));
    *count = rows.count;
    return KM_SUCCESS;
}

km_status km_store_load_token_policies(km_store *store, km_arena *arena, km_token_record *record) {
    const Pb__Token *token = record->token;
    record->policies = KM_ARENA_NEW(arena, Pb__Policy *, token->n_policies);
    for (size_t i = 0; i < token->n_policies; i++) {
        if (strcmp(token->policies[i], KM_ADMIN_POLICY) == 0)
            continue;
        km_status status = km_store_read_document(store, KM_DOCUMENT_POLICY, token->namespace_, token->policies[i],
                                                  arena, &record->policies[record->policy_count]);
        if (status.code == KM_OK)
            record->policy_count++;
        else if (status.code != KM_NOT_FOUND)
            return status;
    }
    return KM_SUCCESS;
}

// A parent is in its child's namespace, or is an admin of the default one.
static KM_RESULT read_parent(km_store *store, const Pb__Token *child, km_arena *arena, Pb__Token **out) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(
        store, "SELECT " COLUMNS " FROM tokens WHERE namespace IN ($1, '" KM_DEFAULT_NAMESPACE "') AND accessor = $2",
        KM_VALUES(km_text_value(child->namespace_), km_text_value(child->parent_accessor)), &rows));
    if (rows.count == 0 || !km_span_is(km_rows_span(&rows, 0, ACCESSOR), child->parent_accessor))
        return km_fail(KM_NOT_FOUND, "the token has ended with its parent");
    KM_TRY(km_row_check(store, "tokens", &rows, 0, NULL));
    return km_rows_message(&rows, 0, RECORD, &pb__token__descriptor, arena, out);
}

// This goes by the authenticated records, so no change to the table token_origins lets a child outlive its parent.
km_status km_store_follow_parents(km_store *store, km_token_record *record) {
    KM_AUTO(km_arena) arena = {0};
    Pb__Token *token = record->token;
    record->end_time = token->expire_time;
    for (record->parent_count = 0; token->ends_with_parent; record->parent_count++) {
        if (record->parent_count == KM_MAX_TOKEN_PARENTS)
            return km_fail(KM_DATA_LOSS, "the token ends with more than %d others", KM_MAX_TOKEN_PARENTS);
        KM_TRY(read_parent(store, token, &arena, &token));
        if (token->expire_time && (!record->end_time || token->expire_time < record->end_time))
            record->end_time = token->expire_time;
    }
    return KM_SUCCESS;
}

km_status km_store_find_token(km_store *store, const uint8_t hash[KM_TOKEN_HASH_BYTES], km_arena *arena,
                              km_token_record *out) {
    const km_value *identity = KM_VALUES(km_bytes_value((km_span){hash, KM_TOKEN_HASH_BYTES}));
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT " COLUMNS " FROM tokens WHERE hash = $1", identity, &rows));
    if (rows.count == 0)
        return km_fail(KM_NOT_FOUND, "the token is not known, or was revoked");
    KM_TRY(km_row_check(store, "tokens", &rows, 0, identity));
    km_token_record record = {0};
    KM_TRY(km_rows_message(&rows, 0, RECORD, &pb__token__descriptor, arena, &record.token));
    KM_TRY(km_store_follow_parents(store, &record));
    KM_TRY(km_store_load_token_policies(store, arena, &record));
    *out = record;
    return KM_SUCCESS;
}
