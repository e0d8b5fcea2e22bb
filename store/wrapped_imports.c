#include "store/wrapped_imports.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include "store/sql.h"

km_status km_store_bind_wrapped_imports(km_store *store, const km_span *pieces, size_t count,
                                        const km_import_target *target, km_arena *arena, km_import_target **bound,
                                        size_t *bound_count) {
    KM_AUTO(km_buffer) digests = {0};
    for (size_t i = 0; i < count; i++) {
        uint8_t digest[SHA256_DIGEST_LENGTH];
        if (!EVP_Q_digest(NULL, "SHA2-256", NULL, pieces[i].data, pieces[i].len, digest, NULL))
            return km_fail_openssl("compute a hash");
        km_buffer_append_sized(&digests, KM_SPAN(digest));
    }

    // The update waits for a transaction that has the same row. Rows are taken in order, so two cannot deadlock.
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "WITH bound AS (INSERT INTO wrapped_imports AS first (" KM_WRAPPED_IMPORT_COLUMNS ")"
                  " SELECT DISTINCT unnest($1), $2, $3, $4 ORDER BY 1 ON CONFLICT (digest)"
                  " DO UPDATE SET exportability = least(first.exportability, $4) RETURNING *)"
                  "SELECT DISTINCT namespace, key_name, exportability FROM bound",
                  KM_VALUES(km_array_value(KM_SQL_BYTEA, km_buffer_span(&digests), count, arena),
                            km_text_value(target->namespace), km_text_value(target->key_name),
                            km_number_value(target->exportability)),
                  &rows));

    *bound = KM_ARENA_NEW(arena, km_import_target, rows.count);
    *bound_count = rows.count;
    for (size_t row = 0; row < rows.count; row++)
        (*bound)[row] = (km_import_target){.namespace = km_rows_text(&rows, row, 0, arena),
                                           .key_name = km_rows_text(&rows, row, 1, arena),
                                           .exportability = (km_import_exportability)km_rows_number(&rows, row, 2)};
    return KM_SUCCESS;
}

km_status km_store_forget_wrapped_imports(km_store *store) {
    return km_sql(store, "DELETE FROM wrapped_imports", NULL, NULL);
}

km_status km_store_restore_wrapped_import(km_row_batch *batch, const Pb__BackupWrappedImport *saved) {
    return km_row_batch_add(batch, "wrapped_imports", KM_WRAPPED_IMPORT_COLUMNS,
                            KM_VALUES(km_bytes_value(km_pb_span(saved->digest)), km_text_value(saved->namespace_),
                                      km_text_value(saved->key_name), km_number_value(saved->exportability)));
}
