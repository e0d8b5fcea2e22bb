#include "store/row_mac.h"

#include <stdio.h>

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "store/connection.h"
#include "store/current_keys.h"

km_status km_mac_values(const uint8_t key[32], const char *purpose, const km_value *values, uint8_t out[KM_MAC_BYTES]) {
    KM_AUTO(km_buffer) message = {0};
    km_buffer_append_sized(&message, km_span_of(purpose));
    for (; values->type != KM_SQL_END; values++)
        km_buffer_append_sized(&message, km_value_span(values));
    if (!EVP_Q_mac(NULL, "HMAC", NULL, "SHA2-256", NULL, key, 32, message.data, message.len, out, KM_MAC_BYTES, NULL))
        return km_fail_openssl("compute a MAC");
    return KM_SUCCESS;
}

km_status km_row_mac(const uint8_t key[32], const char *table, const km_value *values, uint8_t out[KM_MAC_BYTES]) {
    char purpose[64];
    snprintf(purpose, sizeof purpose, "keymill row v1 %s", table);
    return km_mac_values(key, purpose, values, out);
}

static KM_RESULT row_mac(km_store *store, const char *table, const km_value *values, uint8_t out[KM_MAC_BYTES]) {
    KM_TRY(km_store_need_keys(store));
    return km_row_mac(store->keys.row_mac, table, values, out);
}

km_status km_row_write(km_store *store, const char *table, const char *statement, const km_value *values) {
    uint8_t mac[KM_MAC_BYTES];
    KM_TRY(row_mac(store, table, values, mac));
    km_value with_mac[KM_SQL_MAX_VALUES + 1] = {0};
    size_t count = 0;
    for (; values[count].type != KM_SQL_END; count++) {
        if (count + 1 == KM_SQL_MAX_VALUES)
            km_panic("a row has too many values");
        with_mac[count] = values[count];
    }
    with_mac[count] = km_bytes_value(KM_SPAN(mac));
    return km_sql(store, statement, with_mac, NULL);
}

static int mac_column_of(const km_rows *rows) {
    int column = PQfnumber(rows->result, "mac");
    if (column < 0 || column >= KM_SQL_MAX_VALUES)
        km_panic("a row was selected without its MAC");
    return column;
}

km_status km_selected_row_mac(const uint8_t key[32], const char *table, const km_rows *rows, size_t row,
                              uint8_t out[KM_MAC_BYTES]) {
    km_value values[KM_SQL_MAX_VALUES] = {0};
    for (int column = 0, end = mac_column_of(rows); column < end; column++)
        values[column] = km_bytes_value(km_rows_span(rows, row, column));
    return km_row_mac(key, table, values, out);
}

km_status km_row_check_under(const uint8_t key[32], const char *table, const km_rows *rows, size_t row,
                             const km_value *identity) {
    uint8_t mac[KM_MAC_BYTES];
    KM_TRY(km_selected_row_mac(key, table, rows, row, mac));

    km_span stored = km_rows_span(rows, row, mac_column_of(rows));
    bool genuine = stored.len == sizeof mac && CRYPTO_memcmp(stored.data, mac, sizeof mac) == 0;
    for (int i = 0; identity && identity[i].type != KM_SQL_END; i++)
        genuine = genuine && km_span_equal(km_value_span(&identity[i]), km_rows_span(rows, row, i));
    if (!genuine)
        return km_fail(KM_DATA_LOSS,
                       "a row of the table '%s' fails authentication: it was changed outside Keymill; "
                       "restore it from a backup",
                       table);
    return KM_SUCCESS;
}

km_status km_row_check(km_store *store, const char *table, const km_rows *rows, size_t row, const km_value *identity) {
    uint32_t generation = store->keys.generation;
    KM_TRY(km_store_need_keys(store));
    km_status status = km_row_check_under(store->keys.row_mac, table, rows, row, identity);
    if (status.code != KM_DATA_LOSS)
        return status;

    // The row may be sound, and under keys that have only just replaced ours.
    KM_TRY(km_store_follow_keys(store));
    if (store->keys.generation == generation)
        return status;
    // It may also be under keys that were replaced in their turn since it was read. Only reading it again can tell.
    status = km_row_check_under(store->keys.row_mac, table, rows, row, identity);
    if (status.code == KM_DATA_LOSS)
        return km_fail(KM_UNAVAILABLE, "the cluster's keys were replaced meanwhile; try again");
    return status;
}
