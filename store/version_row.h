// What the tables "key_versions" and "trimmed_versions" share. Only store/ includes this. A row moves between the two
// with its MAC, so in both the MAC is that of a row of "key_versions".
#pragma once

#include "store/keys.h"
#include "store/row_mac.h"

#define KM_VERSION_MAC_TABLE "key_versions"
#define KM_VERSION_COLUMNS "key_id, number, id, create_time, public_key_pem, record, mac"
// What km_version_rows_decode needs.
#define KM_VERSION_ROW KM_VERSION_COLUMNS ", encryptions"

// The columns before the MAC.
#define KM_VERSION_VALUES(key_id, version, wrapped, record)                                               \
    KM_VALUES(km_text_value(key_id), km_number_value((version)->number),                                  \
              km_bytes_value(km_pb_span((wrapped)->version_id)), km_number_value((version)->create_time), \
              km_text_value((version)->public_key_pem), km_bytes_value(km_buffer_span(record)))

// Checks that the rows are authentic and this key's, and that their numbers rise from `first` to at most `last`.
KM_RESULT km_version_rows_decode(km_store *store, const Pb__Key *key, const km_rows *rows, uint32_t first,
                                 uint32_t last, km_arena *arena, km_version_list *out);
// The failure for rows that are not those which the key's row names.
KM_RESULT km_version_rows_wrong(const Pb__Key *key);
// Runs a DELETE of the key's versions that returns KM_VERSION_ROW, and queues those on HSMs for removal.
KM_RESULT km_version_rows_destroy(km_store *store, const Pb__Key *key, const char *statement, const km_value *values);
