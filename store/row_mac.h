// Authenticated rows: whoever can write to the database, but lacks the cluster's keys, cannot make or move one.
// docs/formats/database.md gives the encoding.
#pragma once

#include "store/sql.h"

enum { KM_MAC_BYTES = 32 };

// HMAC-SHA-256 of the purpose and then each value, all with their lengths.
KM_RESULT km_mac_values(const uint8_t key[32], const char *purpose, const km_value *values, uint8_t out[KM_MAC_BYTES]);
// The MAC of a row of that table, under a key that need not be a store's.
KM_RESULT km_row_mac(const uint8_t key[32], const char *table, const km_value *values, uint8_t out[KM_MAC_BYTES]);
// In a change, runs a statement that writes a row of that table. The MAC of the values is passed as one more value
// after them.
KM_RESULT km_row_write(km_store *store, const char *table, const char *statement, const km_value *values);
// Checks the column "mac" against the columns before it, and that the first of those are `identity` (which may be
// NULL): a view or an index could answer with another row than the one asked for. KM_DATA_LOSS if not.
// If the cluster's keys were replaced, it waits for the new ones.
KM_RESULT km_row_check(km_store *store, const char *table, const km_rows *rows, size_t row, const km_value *identity);
// The same check under a key that need not be a store's.
KM_RESULT km_row_check_under(const uint8_t key[32], const char *table, const km_rows *rows, size_t row,
                             const km_value *identity);
// The MAC of the columns before the column "mac".
KM_RESULT km_selected_row_mac(const uint8_t key[32], const char *table, const km_rows *rows, size_t row,
                              uint8_t out[KM_MAC_BYTES]);
