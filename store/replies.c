#include "store/replies.h"

#include "store/connection.h"
#include "store/current_keys.h"
#include "store/row_mac.h"

typedef struct {
    uint8_t id[KM_MAC_BYTES], request[KM_MAC_BYTES];
} digests;

static KM_RESULT digest_id(const km_store_keys *keys, const km_attempt *attempt, uint8_t out[KM_MAC_BYTES]) {
    return km_mac_values(keys->row_mac, "keymill reply id v1",
                         KM_VALUES(km_bytes_value(attempt->caller), km_bytes_value(attempt->idempotency_id)), out);
}

// The retired keys under which a first attempt stored its reply, or else the store's own. So a retry is recognized, and
// derives the same token, although the keys were replaced in between. The reply's row is under the current keys.
static KM_RESULT keys_of_attempt(km_store *store, const km_attempt *attempt, km_arena *arena,
                                 const km_store_keys **out) {
    KM_TRY(km_store_need_keys(store));
    km_retired_rows rows = {0};
    if (store->keys.generation > 1)
        KM_TRY(km_store_list_recently_retired_keys(store, arena, &rows));
    km_key_history history = km_key_history_open(&rows, &store->keys, arena);

    *out = &store->keys;
    for (size_t i = 0; i < history.count; i++) {
        uint8_t id[KM_MAC_BYTES];
        int64_t stored = 0;
        KM_TRY(digest_id(&history.retired[i].keys, attempt, id));
        KM_TRY(km_sql_number(store, "SELECT count(*) FROM replies WHERE id = $1",
                             KM_VALUES(km_bytes_value(KM_SPAN(id))), &stored));
        if (stored > 0) {
            *out = &history.retired[i].keys;
            break;
        }
    }
    return KM_SUCCESS;
}

static KM_RESULT digest_attempt(km_store *store, const km_attempt *attempt, digests *out) {
    KM_AUTO(km_arena) arena = {0};
    const km_store_keys *keys = NULL;
    KM_TRY(keys_of_attempt(store, attempt, &arena, &keys));
    KM_TRY(digest_id(keys, attempt, out->id));
    return km_mac_values(
        keys->row_mac, "keymill request v1",
        KM_VALUES(km_text_value(attempt->namespace), km_text_value(attempt->method), km_bytes_value(attempt->request)),
        out->request);
}

km_status km_store_find_reply(km_store *store, const km_attempt *attempt, const ProtobufCMessageDescriptor *type,
                              km_arena *arena, void *out) {
    digests digest;
    KM_TRY(digest_attempt(store, attempt, &digest));
    const km_value *identity = KM_VALUES(km_bytes_value(KM_SPAN(digest.id)));
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT id, request_digest, create_time, record, mac FROM replies WHERE id = $1", identity,
                  &rows));
    if (rows.count == 0)
        return km_fail(KM_NOT_FOUND, "the idempotency id is new");
    KM_TRY(km_row_check(store, "replies", &rows, 0, identity));
    if (!km_span_equal(km_rows_span(&rows, 0, 1), KM_SPAN(digest.request)))
        return km_fail(KM_INVALID, "the idempotency id was used for another request; give each change its own");
    return km_rows_message(&rows, 0, 3, type, arena, out);
}

km_status km_store_put_reply(km_store *store, const km_attempt *attempt, const void *reply) {
    digests digest;
    KM_TRY(digest_attempt(store, attempt, &digest));
    KM_AUTO(km_buffer) record = {0};
    km_pack(reply, &record);
    return km_row_write(
        store, "replies",
        "INSERT INTO replies (id, request_digest, create_time, record, mac) VALUES ($1, $2, $3, $4, $5)",
        KM_VALUES(km_bytes_value(KM_SPAN(digest.id)), km_bytes_value(KM_SPAN(digest.request)),
                  km_number_value(km_store_open_change(store)->now), km_bytes_value(km_buffer_span(&record))));
}

km_status km_store_derive_token_seed(km_store *store, const km_attempt *attempt, const char *accessor,
                                     uint8_t out[KM_TOKEN_SEED_BYTES]) {
    KM_AUTO(km_arena) arena = {0};
    // A secret that is being issued never comes from a retired key, whatever the table of replies seems to hold:
    // whoever stole that key could work the secret out. If a first attempt did come before, this change fails on its
    // reply.
    const km_store_keys *keys = &store->keys;
    KM_TRY(store->transaction ? km_store_need_keys(store) : keys_of_attempt(store, attempt, &arena, &keys));
    return km_mac_values(keys->row_mac, "keymill token seed v1",
                         KM_VALUES(km_bytes_value(attempt->caller), km_bytes_value(attempt->idempotency_id),
                                   km_bytes_value(attempt->request), km_text_value(accessor)),
                         out);
}
