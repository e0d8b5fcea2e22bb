// Sends statements and waits for their results under our own deadline, since libpq has none. Nothing here outlives a
// transaction on the server (no SET, LISTEN or named statement), so PgBouncer's transaction mode works.
#include "store/sql.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "store/connection.h"

enum { BINARY = 1, SLOW_STATEMENT_MS = 100 };

typedef struct {
    const char *text;
    const km_value *values;
    bool is_script;
} query;

km_value km_number_value(int64_t number) {
    km_value value = {.type = KM_SQL_BIGINT};
    for (size_t i = 0; i < sizeof value.number; i++)
        value.number[i] = (uint8_t)((uint64_t)number >> (56 - 8 * i));
    return value;
}

static km_sql_type array_type(km_sql_type element) {
    if (element == KM_SQL_BIGINT)
        return KM_SQL_BIGINT_ARRAY;
    return element == KM_SQL_TEXT ? KM_SQL_TEXT_ARRAY : KM_SQL_BYTEA_ARRAY;
}

km_value km_array_value(km_sql_type element, km_span elements, size_t count, km_arena *arena) {
    KM_AUTO(km_buffer) array = {0};
    km_buffer_append_u32(&array, 1); // Dimensions.
    km_buffer_append_u32(&array, 0); // No element is NULL.
    km_buffer_append_u32(&array, element);
    km_buffer_append_u32(&array, (uint32_t)count);
    km_buffer_append_u32(&array, 1); // The first element's index.
    km_buffer_append(&array, elements);
    return (km_value){.type = array_type(element), .bytes = km_arena_copy(arena, km_buffer_span(&array))};
}

km_value km_text_array_value(const char *const *texts, size_t count, km_arena *arena) {
    KM_AUTO(km_buffer) elements = {0};
    for (size_t i = 0; i < count; i++)
        km_buffer_append_sized(&elements, km_span_of(texts[i]));
    return km_array_value(KM_SQL_TEXT, km_buffer_span(&elements), count, arena);
}

km_value km_number_array_value(const int64_t *numbers, size_t count, km_arena *arena) {
    KM_AUTO(km_buffer) elements = {0};
    for (size_t i = 0; i < count; i++) {
        km_value number = km_number_value(numbers[i]);
        km_buffer_append_sized(&elements, km_value_span(&number));
    }
    return km_array_value(KM_SQL_BIGINT, km_buffer_span(&elements), count, arena);
}

km_span km_value_span(const km_value *value) {
    return value->type == KM_SQL_BIGINT ? KM_SPAN(value->number) : value->bytes;
}

static bool send_query(PGconn *connection, const query *sent) {
    if (sent->is_script)
        return PQsendQuery(connection, sent->text);

    Oid types[KM_SQL_MAX_VALUES];
    const char *data[KM_SQL_MAX_VALUES];
    int lengths[KM_SQL_MAX_VALUES], formats[KM_SQL_MAX_VALUES];
    int count = 0;
    for (; sent->values && sent->values[count].type != KM_SQL_END; count++) {
        if (count == KM_SQL_MAX_VALUES)
            km_panic("a statement has too many values");
        km_span bytes = km_value_span(&sent->values[count]);
        types[count] = sent->values[count].type;
        data[count] = bytes.len > 0 ? (const char *)bytes.data : ""; // NULL would be SQL's NULL.
        lengths[count] = (int)bytes.len;
        formats[count] = BINARY;
    }
    return PQsendQueryParams(connection, sent->text, count, types, data, lengths, formats, BINARY);
}

static KM_RESULT connection_lost(km_store *store) {
    km_status status = km_connection_pool_fail(store->pool, KM_UNAVAILABLE, "the connection to the database was lost",
                                               PQerrorMessage(store->connection));
    km_connection_drop(store);
    return status;
}

// A late statement is abandoned with its connection, never cancelled: a COMMIT that is cancelled while it waits for a
// standby reports success.
static KM_RESULT await_result(km_store *store, int64_t deadline_us) {
    for (;;) {
        int unsent = PQflush(store->connection);
        if (unsent < 0)
            return connection_lost(store);
        if (!unsent && !PQisBusy(store->connection))
            return KM_SUCCESS;
        struct pollfd socket = {.fd = PQsocket(store->connection), .events = unsent ? POLLIN | POLLOUT : POLLIN};
        int ready = poll(&socket, 1, (int)KM_MAX((deadline_us - km_now_us()) / KM_US_PER_MS, 0));
        if (ready == 0 || (ready < 0 && errno != EINTR)) {
            km_connection_drop(store);
            km_connection_pool_doubt_commits(store->pool, true);
            return km_fail(KM_UNAVAILABLE, "the database did not answer within %d s", store->timeout_ms / 1000);
        }
        if (!PQconsumeInput(store->connection))
            return connection_lost(store);
    }
}

#define READ_ONLY "25006"
#define LOCK_TIMED_OUT "55P03"

// A row matches if the SQLSTATE starts with its state. The first match counts, and the last row matches everything.
static const struct {
    const char *state;
    const char *what;
    km_code code;
    bool reconnect;
} failures[] = {
    {.state = READ_ONLY, .what = "the database is read-only", .code = KM_UNAVAILABLE},
    // A standby gives this state when a statement reads an unlogged table.
    {.state = "0A000",
     .what = "the database may be a standby, not the primary",
     .code = KM_UNAVAILABLE,
     .reconnect = true},
    {.state = "25P03", .what = "the database ended an idle transaction", .code = KM_UNAVAILABLE, .reconnect = true},
    {.state = "08", .what = "the connection to the database was lost", .code = KM_UNAVAILABLE, .reconnect = true},
    {.state = "57", .what = "the database is not serving", .code = KM_UNAVAILABLE, .reconnect = true},
    {.state = "53", .what = "the database is short of resources", .code = KM_UNAVAILABLE},
    {.state = LOCK_TIMED_OUT, .what = "the database is held up by another change", .code = KM_UNAVAILABLE},
    {.state = "40", .what = "the change met another one; try again", .code = KM_ABORTED},
    {.state = "23505", .what = "the database has that already", .code = KM_EXISTS},
    {.state = "42P01",
     .what = "the database is not set up; run 'kmsctl init', or 'kmsctl restore' if it held a cluster",
     .code = KM_PRECONDITION},
    {.state = "42501", .what = "the database user lacks a privilege", .code = KM_PRECONDITION},
    {.state = "", .what = "the database refused a statement", .code = KM_INTERNAL},
};

static KM_RESULT check_result(km_store *store, const PGresult *result) {
    if (PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK)
        return KM_SUCCESS;
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (!state)
        return connection_lost(store);

    size_t i = 0;
    while (!km_span_starts_with(km_span_of(state), failures[i].state))
        i++;
    if (strcmp(state, LOCK_TIMED_OUT) == 0)
        km_connection_pool_doubt_commits(store->pool, true);
    if (strcmp(state, READ_ONLY) == 0)
        km_connection_pool_seek_writable(store->pool);
    if (failures[i].reconnect)
        km_connection_drop(store);

    // Only the primary message is passed on, because the detail quotes rows.
    return km_connection_pool_fail(store->pool, failures[i].code, failures[i].what,
                                   PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
}

// An error ends a script, so it is always the last result.
static KM_RESULT receive_results(km_store *store, int64_t deadline_us, km_rows *last) {
    for (;;) {
        KM_TRY(await_result(store, deadline_us));
        PGresult *result = PQgetResult(store->connection);
        if (!result)
            return KM_SUCCESS;
        km_rows_free(last);
        *last = (km_rows){result, strtoul(PQcmdTuples(result), NULL, 10)};
    }
}

static KM_RESULT execute_plainly(km_store *store, const query *sent, int64_t deadline_us, km_rows *rows) {
    if (!send_query(store->connection, sent))
        return connection_lost(store);
    KM_TRY(receive_results(store, deadline_us, rows));
    return check_result(store, rows->result);
}

// A backend that waits for a lock or for a standby does not notice that its client has left, so each retry would cost
// the server one more. A statement outside a transaction therefore runs under settings that end both waits. A pipeline
// puts the two statements in one implicit transaction and one round trip.
static KM_RESULT execute_with_bounded_waits(km_store *store, const query *sent, int64_t deadline_us, km_rows *rows) {
    char settings[128];
    snprintf(settings, sizeof settings,
             "SELECT set_config('lock_timeout', '%d', true), set_config('synchronous_commit', 'local', true)",
             km_connection_lock_timeout_ms(store));
    if (!PQenterPipelineMode(store->connection) || !send_query(store->connection, &(query){.text = settings}) ||
        !send_query(store->connection, sent) || !PQpipelineSync(store->connection))
        return connection_lost(store);

    // The first failure counts. One at the commit comes after the statement's own result.
    km_status status = KM_SUCCESS;
    for (bool ended = false; !ended;) {
        KM_TRY(await_result(store, deadline_us));
        PGresult *result = PQgetResult(store->connection);
        ended = PQresultStatus(result) == PGRES_PIPELINE_SYNC;
        if (result && !ended && status.code == KM_OK) {
            km_rows_free(rows);
            *rows = (km_rows){result, strtoul(PQcmdTuples(result), NULL, 10)};
            status = check_result(store, result);
        } else {
            PQclear(result);
        }
        if (!store->connection)
            return status;
        if (PQstatus(store->connection) != CONNECTION_OK)
            return connection_lost(store);
    }
    return PQexitPipelineMode(store->connection) ? status : connection_lost(store);
}

static KM_RESULT execute(km_store *store, const query *sent, int64_t deadline_us, km_rows *rows) {
    store->warned = false;
    if (store->transaction || sent->is_script)
        return execute_plainly(store, sent, deadline_us, rows);
    return execute_with_bounded_waits(store, sent, deadline_us, rows);
}

static KM_RESULT run(km_store *store, const query *sent, km_rows *rows) {
    KM_AUTO(km_rows) unwanted = {0};
    rows = rows ? rows : &unwanted;
    // On a new connection the statement would be outside the transaction that the caller believes it is in.
    if (store->transaction && !store->connection)
        return km_fail(KM_UNAVAILABLE, "the connection to the database was lost");

    KM_TRY(km_connection_ensure(store));
    int64_t deadline_us = km_now_us() + store->timeout_ms * KM_US_PER_MS;
    km_status status = execute(store, sent, deadline_us, rows);

    // A pooled connection may have died unnoticed. One that failed only near the deadline was slow, and gets no retry.
    bool died_while_idle = !store->transaction && !store->connection && deadline_us - km_now_us() > KM_US_PER_SECOND;
    if (died_while_idle) {
        KM_TRY(km_connection_ensure(store));
        status = execute(store, sent, km_now_us() + store->timeout_ms * KM_US_PER_MS, rows);
    }
    km_connection_release(store);
    return status;
}

// A statement's text is the program's own. Its values, which may be anything, are left out.
static KM_RESULT run_and_log(km_store *store, const query *sent, km_rows *rows) {
    int64_t start_us = km_now_us();
    km_status status = run(store, sent, rows);
    int64_t duration_us = km_now_us() - start_us;
    if (status.code != KM_OK)
        km_log_debug("a database statement failed", "statement", sent->text, "duration_us", KM_LOG_NUMBER(duration_us),
                     "cause", status.message);
    else if (duration_us >= SLOW_STATEMENT_MS * KM_US_PER_MS)
        km_log_debug("a database statement was slow", "statement", sent->text, "duration_us",
                     KM_LOG_NUMBER(duration_us));
    return status;
}

km_status km_sql(km_store *store, const char *statement, const km_value *values, km_rows *rows) {
    return run_and_log(store, &(query){.text = statement, .values = values}, rows);
}

km_status km_sql_script(km_store *store, const char *script, km_rows *rows) {
    return run_and_log(store, &(query){.text = script, .is_script = true}, rows);
}

km_status km_sql_number(km_store *store, const char *statement, const km_value *values, int64_t *out) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, statement, values, &rows));
    if (rows.count != 1)
        return km_fail(KM_DATA_LOSS, "the database lacks a row that it must have");
    *out = km_rows_number(&rows, 0, 0);
    return KM_SUCCESS;
}

km_span km_rows_span(const km_rows *rows, size_t row, int column) {
    return (km_span){(const uint8_t *)PQgetvalue(rows->result, (int)row, column),
                     (size_t)PQgetlength(rows->result, (int)row, column)};
}

int64_t km_rows_number(const km_rows *rows, size_t row, int column) {
    km_span bytes = km_rows_span(rows, row, column);
    uint64_t number = 0;
    for (size_t i = 0; bytes.len == sizeof number && i < bytes.len; i++)
        number = number << 8 | bytes.data[i];
    return (int64_t)number;
}

const char *km_rows_text(const km_rows *rows, size_t row, int column, km_arena *arena) {
    return km_arena_text(arena, km_rows_span(rows, row, column));
}

const char **km_rows_texts(const km_rows *rows, km_arena *arena) {
    const char **texts = KM_ARENA_NEW(arena, const char *, rows->count);
    for (size_t row = 0; row < rows->count; row++)
        texts[row] = km_rows_text(rows, row, 0, arena);
    return texts;
}

ProtobufCBinaryData km_rows_bytes(const km_rows *rows, size_t row, int column, km_arena *arena) {
    return km_pb_bytes(km_arena_copy(arena, km_rows_span(rows, row, column)));
}

// No protobuf message starts with this byte, since there is no wire type 7.
#define RESTRICTING_RECORD_PREFIX "\x07"

void km_pack_record(const void *message, bool restricts, km_buffer *out) {
    if (restricts)
        km_buffer_append_text(out, RESTRICTING_RECORD_PREFIX);
    km_pack(message, out);
}

km_status km_rows_message(const km_rows *rows, size_t row, int column, const ProtobufCMessageDescriptor *type,
                          km_arena *arena, void *out) {
    km_span record = km_rows_span(rows, row, column);
    if (km_span_starts_with(record, RESTRICTING_RECORD_PREFIX))
        record = km_span_from(record, strlen(RESTRICTING_RECORD_PREFIX));
    if (km_unpack(type, record, arena, out).code != KM_OK)
        return km_fail(KM_DATA_LOSS, "the database holds a damaged %s", type->name);
    return KM_SUCCESS;
}

void km_rows_free(km_rows *rows) {
    PQclear(rows->result);
    *rows = (km_rows){0};
}
