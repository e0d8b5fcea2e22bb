// Statements with parameters, and their results. Only store/ includes this. Values travel in PostgreSQL's binary form
// in both directions, so a caller's text is never parsed as SQL, and every integer column must be a bigint.
#pragma once

#include "common/formats/protobuf.h"
#include "store/store.h"

enum { KM_SQL_MAX_VALUES = 16 };

// The database's clock, which all coordinators share.
#define KM_SQL_NOW_US "(extract(epoch FROM statement_timestamp()) * 1000000)::bigint"
#define KM_SQL_NOW "floor(extract(epoch FROM statement_timestamp()))::bigint"

// The numbers are PostgreSQL's ids of the types.
typedef enum {
    KM_SQL_END = 0,
    KM_SQL_BYTEA = 17,
    KM_SQL_BIGINT = 20,
    KM_SQL_TEXT = 25,
    KM_SQL_BYTEA_ARRAY = 1001,
    KM_SQL_TEXT_ARRAY = 1009,
    KM_SQL_BIGINT_ARRAY = 1016,
} km_sql_type;

typedef struct km_value {
    km_sql_type type;
    km_span bytes;
    uint8_t number[8]; // A bigint, big-endian.
} km_value;

static inline km_value km_text_value(const char *text) {
    return (km_value){.type = KM_SQL_TEXT, .bytes = km_span_of(text)};
}

static inline km_value km_bytes_value(km_span bytes) {
    return (km_value){.type = KM_SQL_BYTEA, .bytes = bytes};
}

km_value km_number_value(int64_t number);
// An array of `count` values of one type, each written by km_buffer_append_sized. These three copy into the arena.
km_value km_array_value(km_sql_type element, km_span elements, size_t count, km_arena *arena);
km_value km_text_array_value(const char *const *texts, size_t count, km_arena *arena);
km_value km_number_array_value(const int64_t *numbers, size_t count, km_arena *arena);
// The bytes that travel, and that a result gives back.
km_span km_value_span(const km_value *value);

// A list of values, which ends with KM_SQL_END.
#define KM_VALUES(...) ((const km_value[]){__VA_ARGS__, {0}})

// Declare it as KM_AUTO(km_rows) rows = {0}.
typedef struct {
    struct pg_result *result;
    size_t count; // Rows returned, or else rows changed.
} km_rows;

// Runs one statement. `values` and `rows` may be NULL. Outside a transaction it is sent a second time if the
// connection turns out to have died, so there it must be harmless to repeat.
KM_RESULT km_sql(km_store *store, const char *statement, const km_value *values, km_rows *rows);
// Runs several statements that take no values. `rows` is the last one's result, as text.
KM_RESULT km_sql_script(km_store *store, const char *script, km_rows *rows);
// Runs a statement that returns one bigint.
KM_RESULT km_sql_number(km_store *store, const char *statement, const km_value *values, int64_t *out);

// Borrowed from the rows.
km_span km_rows_span(const km_rows *rows, size_t row, int column);
// 0 if it is no bigint.
int64_t km_rows_number(const km_rows *rows, size_t row, int column);
const char *km_rows_text(const km_rows *rows, size_t row, int column, km_arena *arena);
// The first column of every row.
const char **km_rows_texts(const km_rows *rows, km_arena *arena);
ProtobufCBinaryData km_rows_bytes(const km_rows *rows, size_t row, int column, km_arena *arena);
// Encodes a message for a column. `restricts` says that it has a field which takes access away, and which release 1.0.0
// would skip. That release then cannot decode the column, so a coordinator that km_store_require_upgrade overlooked,
// because it was frozen or cut off, refuses the tokens concerned.
void km_pack_record(const void *message, bool restricts, km_buffer *out);
// Decodes a column into the arena. `out` is the address of a pointer to that type.
KM_RESULT km_rows_message(const km_rows *rows, size_t row, int column, const ProtobufCMessageDescriptor *type,
                          km_arena *arena, void *out);
void km_rows_free(km_rows *rows);
