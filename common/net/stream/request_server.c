#include "common/net/stream/request_server.h"

#include <stdlib.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/net/loop/budget.h"
#include "common/net/stream/certificate_end.h"

// What a connection may hold whatever the others do, so that large senders cannot shut out ordinary requests.
#define FREE_ALLOWANCE_BYTES KM_KIB(12)

enum {
    STRANGERS_DIVISOR = 8,
    // An idle connection outlasts its certificate this long, so that a busy client learns of the end from a reply.
    EXPIRED_IDLE_US = 1000000,
};

// A limit on bytes, and the connections that count towards it.
typedef struct {
    km_budget budget;
    km_request_connection *holders; // The one that has counted longest is first.
} shared_limit;

struct km_request_server {
    km_request_config config;
    km_stream_server *streams;
    shared_limit buffered, for_strangers;
    size_t handling_count;
    bool draining;
};

typedef enum { IDLE, READING, HANDLING, WRITING, FINISHED } phase;

struct km_request_connection {
    km_request_server *server;
    km_stream *stream;
    const km_request_protocol *protocol; // Chosen when the first byte comes.
    void *state;                         // The protocol's.
    km_buffer pipelined; // Later requests, which came while one was open. Reading is paused while there is any.
    size_t buffered_bytes;
    shared_limit *counted_in;           // NULL while buffered_bytes is 0.
    km_request_connection *prev, *next; // Among that limit's holders.
    int64_t certificate_end_us;         // INT64_MAX without a certificate, and until the first byte comes.
    phase phase;
    bool is_stranger; // Until the reply has been written.
    bool has_expired; // The open request came after the certificate's end.
};

static bool awaits_request(const km_request_connection *connection) {
    return connection->phase == IDLE || connection->phase == READING;
}

static int64_t deadline_of(const km_request_connection *connection) {
    const km_request_config *config = &connection->server->config;
    int64_t now_us = km_now_us();
    if (connection->phase == READING)
        return now_us + config->request_timeout_ms * KM_US_PER_MS;
    int64_t valid_us = KM_MAX(connection->certificate_end_us, now_us) - now_us;
    return now_us + KM_MIN(config->idle_timeout_ms * KM_US_PER_MS - EXPIRED_IDLE_US, valid_us) + EXPIRED_IDLE_US;
}

static void enter(km_request_connection *connection, phase next) {
    if (connection->phase == HANDLING)
        connection->server->handling_count--;
    if (next == HANDLING)
        connection->server->handling_count++;
    if (next == IDLE)
        connection->is_stranger = false;
    connection->phase = next;
    km_stream_set_deadline(connection->stream, awaits_request(connection) ? deadline_of(connection) : 0);
    // A request that is still arriving may be dropped to make room too, or slow senders could fill the server.
    km_stream_set_idle(connection->stream, next != HANDLING);
}

// ---- Memory

static void stop_counting(km_request_connection *connection) {
    shared_limit *limit = connection->counted_in;
    if (!limit)
        return;
    DL_DELETE(limit->holders, connection); // NOLINT(clang-analyzer-core.NullDereference): the list holds it.
    km_budget_change(&limit->budget, connection->buffered_bytes, 0);
    connection->counted_in = NULL;
    connection->buffered_bytes = 0;
}

// Only a connection that waits for its client gives way, and not one that waits for a handler.
static bool can_evict(const km_request_connection *holder, const void *spared) {
    return holder != spared && holder->phase != HANDLING;
}

static void evict(km_request_connection *connection) {
    stop_counting(connection);
    if (awaits_request(connection)) {
        connection->protocol->evict(connection->state);
    } else {
        connection->phase = FINISHED;
        km_stream_abort(connection->stream);
    }
}

// The largest holder is dropped, so that a few huge requests which never end cannot shut out all others.
static bool evict_largest(km_budget *budget, const void *spared) {
    km_request_connection *largest = NULL;
    for (km_request_connection *holder = KM_CONTAINER(budget, shared_limit, budget)->holders; holder;
         holder = holder->next)
        if (can_evict(holder, spared) && (!largest || holder->buffered_bytes > largest->buffered_bytes))
            largest = holder;
    if (largest)
        evict(largest);
    return largest != NULL;
}

// Replies to strangers are much alike in size, so their age tells a client that reads from one that does not.
static bool evict_oldest(km_budget *budget, const void *spared) {
    km_request_connection *oldest = KM_CONTAINER(budget, shared_limit, budget)->holders;
    while (oldest && !can_evict(oldest, spared))
        oldest = oldest->next;
    if (oldest)
        evict(oldest);
    return oldest != NULL;
}

// Brings the server's count up to date, and makes room if need be. A reply that was just made is spared.
static void update_buffered_bytes(km_request_connection *connection, bool just_replied) {
    size_t held = connection->pipelined.capacity + km_stream_output(connection->stream)->len +
                  connection->protocol->held_bytes(connection->state);
    if (held <= FREE_ALLOWANCE_BYTES) {
        stop_counting(connection);
        return;
    }

    shared_limit *limit = connection->is_stranger ? &connection->server->for_strangers : &connection->server->buffered;
    if (connection->counted_in != limit) {
        stop_counting(connection);
        DL_APPEND(limit->holders, connection);
        connection->counted_in = limit;
    }
    bool grew = held > connection->buffered_bytes;
    km_budget_change(&limit->budget, connection->buffered_bytes, held);
    connection->buffered_bytes = held;
    if (grew)
        km_budget_make_room(&limit->budget, just_replied ? connection : NULL);
}

// ---- Replies

km_stream *km_request_stream(const km_request_connection *connection) {
    return connection->stream;
}

bool km_request_is_last(const km_request_connection *connection) {
    return connection->server->draining || connection->has_expired;
}

void km_request_set_from_stranger(km_request_connection *connection) {
    connection->is_stranger = true;
}

void km_request_finish(km_request_connection *connection) {
    enter(connection, FINISHED);
    km_stream_finish(connection->stream);
}

void km_request_answered(km_request_connection *connection, bool keep_open) {
    if (connection->phase != HANDLING)
        km_panic("a request was answered twice");
    if (keep_open && !km_request_is_last(connection)) {
        km_stream_flush(connection->stream);
        bool is_written = km_stream_output(connection->stream)->len == 0;
        enter(connection, is_written && connection->pipelined.len == 0 ? IDLE : WRITING);
        if (is_written && connection->pipelined.len > 0)
            km_stream_wake(connection->stream);
    } else {
        km_request_finish(connection);
    }
    update_buffered_bytes(connection, true);
}

// ---- The stream's events

// Handles requests from *in for as long as each is answered and written at once.
static void take_requests(km_request_connection *connection, km_span *in) {
    while (in->len > 0 && awaits_request(connection)) {
        bool is_whole = connection->protocol->read(connection->state, in);
        update_buffered_bytes(connection, false);
        if (connection->phase == FINISHED)
            return;
        if (is_whole) {
            connection->has_expired =
                connection->certificate_end_us != INT64_MAX && connection->certificate_end_us <= km_now_us();
            enter(connection, HANDLING);
            connection->protocol->handle(connection->state);
        } else if (connection->phase == IDLE) {
            enter(connection, READING);
        }
    }
}

static void choose_protocol(km_request_connection *connection, uint8_t first_byte) {
    const km_request_config *config = &connection->server->config;
    const km_request_protocol *protocol = config->protocols, *last = protocol + config->protocol_count - 1;
    while (protocol < last && !protocol->begins_with(first_byte))
        protocol++;
    connection->protocol = protocol;
    connection->state = protocol->opened(protocol->context, connection);
}

static void take_bytes(km_request_connection *connection, km_span bytes) {
    take_requests(connection, &bytes);
    if (bytes.len > 0 && connection->phase != FINISHED) {
        km_buffer_append(&connection->pipelined, bytes);
        km_stream_pause_reading(connection->stream, true);
    }
    update_buffered_bytes(connection, false);
}

static void on_received(void *state, km_span bytes) {
    km_request_connection *connection = state;
    if (!connection->protocol) {
        connection->certificate_end_us = km_stream_certificate_end_us(connection->stream);
        choose_protocol(connection, bytes.data[0]);
    }
    take_bytes(connection, bytes);
}

static void on_drained(void *state) {
    km_request_connection *connection = state;
    if (connection->phase != WRITING)
        return;
    enter(connection, IDLE);
    KM_AUTO(km_buffer) pipelined = connection->pipelined;
    connection->pipelined = (km_buffer){0};
    take_bytes(connection, km_buffer_span(&pipelined));
    if (connection->pipelined.len == 0)
        km_stream_pause_reading(connection->stream, false);
}

static void *on_opened(void *context, km_stream *stream) {
    km_request_connection *connection = KM_NEW(km_request_connection);
    *connection = (km_request_connection){.server = context, .stream = stream, .certificate_end_us = INT64_MAX};
    enter(connection, IDLE);
    return connection;
}

static void on_closed(void *state) {
    km_request_connection *connection = state;
    if (connection->protocol)
        connection->protocol->closed(connection->state);
    if (connection->phase == HANDLING)
        connection->server->handling_count--;
    stop_counting(connection);
    km_buffer_free(&connection->pipelined);
    free(connection);
}

// ---- The server

km_status km_request_server_open(struct event_base *base, const km_request_config *config, km_request_server **out) {
    km_request_server *server = KM_NEW(km_request_server), *sibling = config->sibling;
    server->config = *config;
    const km_stream_events events = {
        .opened = on_opened, .received = on_received, .drained = on_drained, .closed = on_closed, .context = server};
    km_budget_open(&server->buffered.budget, config->max_buffered_bytes, evict_largest, config->stream.loop,
                   sibling ? &sibling->buffered.budget : NULL);
    km_budget_open(&server->for_strangers.budget, config->max_buffered_bytes / STRANGERS_DIVISOR, evict_oldest,
                   config->stream.loop, sibling ? &sibling->for_strangers.budget : NULL);
    km_status status =
        km_stream_server_open(base, &config->stream, &events, sibling ? sibling->streams : NULL, &server->streams);
    if (status.code == KM_OK)
        *out = server;
    else
        km_request_server_free(&server);
    return status;
}

void km_request_server_drain(km_request_server *server) {
    server->draining = true;
    km_stream_server_stop_accepting(server->streams);
}

bool km_request_server_is_answering(const km_request_server *server) {
    return server->handling_count > 0 || km_stream_server_has_output(server->streams);
}

void km_request_server_free(km_request_server **server) {
    if (!*server)
        return;
    km_stream_server_free(&(*server)->streams);
    km_budget_close(&(*server)->buffered.budget);
    km_budget_close(&(*server)->for_strangers.budget);
    free(*server);
    *server = NULL;
}
