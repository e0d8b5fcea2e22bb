// New rows for one table, gathered in memory and inserted many to a statement. A statement for each row spends nearly
// all its time on planning and on the round trip.
#pragma once

#include "common/base/buffer.h"
#include "store/store.h"

// A batch is sent as soon as it reaches either bound.
enum { KM_ROW_BATCH_ROWS = 5000, KM_ROW_BATCH_BYTES = 1 << 20 };

typedef struct km_row_batch km_row_batch;

km_row_batch *km_row_batch_new(km_store *store) __attribute__((returns_nonnull));
// The same with an ON CONFLICT clause, which must be a string literal. No two of its rows may conflict with each other.
km_row_batch *km_row_batch_new_upsert(km_store *store, const char *on_conflict) __attribute__((returns_nonnull));
// Inserts the rows that wait. No statement sees them until then, so call it before the commit.
KM_RESULT km_row_batch_send(km_row_batch *batch);
// Drops the rows that were not sent.
void km_row_batch_free(km_row_batch **batch);

// For the files of store/. All rows of a batch name the same table and columns, which must be string literals. A row
// that the database refuses may fail a later call than its own.
struct km_value;
KM_RESULT km_row_batch_add(km_row_batch *batch, const char *table, const char *columns, const struct km_value *values);
// The same for an authenticated row: its columns are `values`, then their MAC, then `after_mac`, which may be NULL.
KM_RESULT km_row_batch_add_with_mac(km_row_batch *batch, const char *table, const char *columns,
                                    const struct km_value *values, const struct km_value *after_mac);
