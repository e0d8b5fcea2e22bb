// Counts of encryptions, which coordinators lease in blocks. They are not in the feed: no cache depends on them.
#include <stdlib.h>

#include "store/sql.h"
#include "store/transaction.h"

// Locks the rows in one order, so that two coordinators never deadlock. The statements then take $1 as the ids, one
// after the other, and $2 as the counts with commas between.
#define LEASES                                                                                             \
    "WITH asked AS (SELECT substring($1 FROM place::int * 16 - 15 FOR 16) AS id, count"                    \
    "               FROM unnest(string_to_array($2, ',')::bigint[]) WITH ORDINALITY AS a (count, place))," \
    "     summed AS (SELECT id, sum(count)::bigint AS count FROM asked GROUP BY id),"                      \
    "     locked AS (SELECT id, count, encryptions AS before FROM key_versions JOIN summed USING (id)"     \
    "                ORDER BY id FOR NO KEY UPDATE OF key_versions) "

static KM_RESULT update_counts(km_store *store, const char *statement, const km_nonce_lease *leases, size_t count,
                               km_rows *rows) {
    KM_AUTO(km_buffer) ids = {0};
    KM_AUTO(km_buffer) counts = {0};
    for (size_t i = 0; i < count; i++) {
        km_buffer_append(&ids, KM_SPAN(leases[i].version_id));
        km_buffer_printf(&counts, "%s%llu", i ? "," : "", (unsigned long long)KM_MIN(leases[i].count, KM_NONCE_LIMIT));
    }
    KM_AUTO(km_transaction) transaction = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_DURABLE, &transaction));
    KM_TRY(km_sql(store, statement,
                  KM_VALUES(km_bytes_value(km_buffer_span(&ids)), km_text_value(km_buffer_text(&counts))), rows));
    return km_transaction_commit(&transaction);
}

km_status km_store_lease_nonces(km_store *store, km_nonce_lease *leases, size_t count) {
    if (count == 0)
        return KM_SUCCESS;
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(update_counts(store,
                         LEASES
                         "UPDATE key_versions v SET encryptions = greatest(before, least(before + count, 4294967296))"
                         " FROM locked WHERE v.id = locked.id RETURNING v.id, encryptions - before",
                         leases, count, &rows));

    // A version that is gone gets nothing, and one that was asked for twice shares what it got.
    uint64_t *left = km_alloc(rows.count, sizeof *left);
    for (size_t row = 0; row < rows.count; row++)
        left[row] = (uint64_t)km_rows_number(&rows, row, 1);
    for (size_t i = 0; i < count; i++) {
        size_t row = 0;
        while (row < rows.count && !km_span_equal(km_rows_span(&rows, row, 0), KM_SPAN(leases[i].version_id)))
            row++;
        if (row == rows.count) {
            leases[i].count = 0;
            continue;
        }
        leases[i].count = KM_MIN(leases[i].count, left[row]);
        left[row] -= leases[i].count;
    }
    free(left);
    return KM_SUCCESS;
}

km_status km_store_return_nonces(km_store *store, const km_nonce_lease *leases, size_t count) {
    if (count == 0)
        return KM_SUCCESS;
    return update_counts(
        store,
        LEASES "UPDATE key_versions v SET encryptions = greatest(before - count, 0) FROM locked WHERE v.id = locked.id",
        leases, count, NULL);
}
