#include "store/row_mac.h"

#include <stdio.h>

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "store/connection.h"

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

static km_status row_mac(const km_store *store, const char *table, const km_value *values, uint8_t out[KM_MAC_BYTES]) {
    KM_TRY(km_connection_need_keys(store));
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

km_status km_row_check(const km_store *store, const char *table, const km_rows *rows, size_t row,
                       const km_value *identity) {
    int mac_column = PQfnumber(rows->result, "mac");
    if (mac_column < 0 || mac_column >= KM_SQL_MAX_VALUES)
        km_panic("a row was selected without its MAC");
    km_value values[KM_SQL_MAX_VALUES] = {0};
    for (int column = 0; column < mac_column; column++)
        values[column] = km_bytes_value(km_rows_span(rows, row, column));
    uint8_t mac[KM_MAC_BYTES];
    KM_TRY(row_mac(store, table, values, mac));

    km_span stored = km_rows_span(rows, row, mac_column);
    bool genuine = stored.len == sizeof mac && CRYPTO_memcmp(stored.data, mac, sizeof mac) == 0;
    for (size_t i = 0; identity && identity[i].type != KM_SQL_END; i++)
        genuine = genuine && km_span_equal(km_value_span(&identity[i]), values[i].bytes);
    if (!genuine)
        return km_fail(KM_DATA_LOSS,
                       "a row of the table '%s' fails authentication: it was changed outside Keymill; "
                       "restore it from a backup",
                       table);
    return KM_SUCCESS;
}
