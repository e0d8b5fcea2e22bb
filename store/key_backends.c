#include "store/key_backends.h"

#include "common/base/limits.h"
#include "store/sql.h"

// The backend has no column, so the records are searched for that field as it is encoded, with its tag and length.
km_status km_store_read_key_backends(km_store *store, km_key_backends *out) {
    Pb__Key pattern = PB__KEY__INIT;
    pattern.backend = KM_SOFTWARE_BACKEND;
    KM_AUTO(km_buffer) field = {0};
    km_pack(&pattern, &field);
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "SELECT EXISTS (SELECT FROM keys WHERE state = 'enabled')::int::bigint,"
                  " EXISTS (SELECT FROM keys WHERE state = 'enabled' AND position($1 IN record) > 0)::int::bigint",
                  KM_VALUES(km_bytes_value(km_buffer_span(&field))), &rows));
    *out = (km_key_backends){.has_keys = km_rows_number(&rows, 0, 0), .has_software_keys = km_rows_number(&rows, 0, 1)};
    return KM_SUCCESS;
}
