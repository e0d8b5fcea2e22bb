#include "worker/drivers/cryptech/line.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/system/process.h"
#include "worker/drivers/cryptech/device.h"
#include "worker/drivers/cryptech/slip.h"
#include "worker/drivers/cryptech/xdr.h"

// How long a wait may go without looking for an interruption.
enum { SLICE_MS = 100 };

// One open descriptor. Its ports keep it alive, and the last one to be freed closes it. The line's lock guards all but
// fd. A thread drops that lock while it polls, so `reading` and `writing` keep the others off the descriptor meanwhile.
typedef struct {
    int fd;
    km_card_port *ports;
    km_slip_decoder decoder;
    bool reading, writing;
    km_status failure;
    pthread_cond_t changed;
} card_connection;

struct km_card_line {
    km_card_line_kind kind;
    char *path;
    pthread_mutex_t lock;
    card_connection *serial; // While it is open and sound.
    uint32_t last_serial_client;
    uint64_t interruptions;
};

struct km_card_port {
    km_card_line *line;
    card_connection *connection;
    km_card_port *next;
    uint32_t client;
    uint64_t interruptions; // The line's count when it was opened.
    bool waiting;
    km_buffer reply;
};

km_card_line *km_card_line_new(km_card_line_kind kind, const char *path) {
    km_card_line *line = KM_NEW(km_card_line);
    line->kind = kind;
    line->path = km_text_copy(km_span_of(path));
    pthread_mutex_init(&line->lock, NULL);
    // Another process may have left a call unanswered: start far from its numbers.
    km_random((uint8_t *)&line->last_serial_client, sizeof line->last_serial_client);
    return line;
}

void km_card_line_interrupt(km_card_line *line) {
    pthread_mutex_lock(&line->lock);
    line->interruptions++;
    pthread_mutex_unlock(&line->lock);
}

void km_card_line_free(km_card_line **line) {
    if (!*line)
        return;
    pthread_mutex_destroy(&(*line)->lock);
    free((*line)->path);
    free(*line);
    *line = NULL;
}

static KM_RESULT open_port(km_card_line *line, uint32_t client, bool *took_line, km_card_port **out) {
    bool serial = line->kind == KM_CARD_SERIAL;
    card_connection *shared = line->serial;
    *took_line = serial && !shared;
    if (!shared) {
        int fd = -1;
        KM_TRY(serial ? km_card_open_serial(line->path, &fd) : km_card_connect(line->path, &fd));
        shared = KM_NEW(card_connection);
        shared->fd = fd;
        pthread_cond_init(&shared->changed, NULL);
    }
    if (serial) {
        line->serial = shared;
        line->last_serial_client++;
        // The top bit keeps the number from being 0, for which the card's logout skips its clean-up.
        client = line->last_serial_client | UINT32_C(1) << 31;
    }

    km_card_port *port = KM_NEW(km_card_port);
    *port = (km_card_port){.line = line, .connection = shared, .client = client, .interruptions = line->interruptions};
    LL_PREPEND(shared->ports, port);
    *out = port;
    return KM_SUCCESS;
}

km_status km_card_port_open(km_card_line *line, uint32_t client, bool *took_line, km_card_port **out) {
    pthread_mutex_lock(&line->lock);
    km_status status = open_port(line, client, took_line, out);
    pthread_mutex_unlock(&line->lock);
    return status;
}

uint32_t km_card_port_client(const km_card_port *port) {
    return port->client;
}

void km_card_port_free(km_card_port **port) {
    km_card_port *freed = *port;
    if (!freed)
        return;
    km_card_line *line = freed->line;
    card_connection *shared = freed->connection;
    pthread_mutex_lock(&line->lock);
    LL_DELETE(shared->ports, freed);
    if (!shared->ports) {
        if (line->serial == shared)
            line->serial = NULL;
        close(shared->fd);
        km_slip_decoder_free(&shared->decoder);
        pthread_cond_destroy(&shared->changed);
        free(shared);
    }
    pthread_mutex_unlock(&line->lock);
    km_buffer_free(&freed->reply);
    free(freed);
    *port = NULL;
}

// The static functions below run with the line's lock held. Only the two that wait release it, while they wait.

static void break_connection(km_card_port *port, const char *why) {
    port->connection->failure = km_fail(KM_UNAVAILABLE, "lost the card at %.120s: %s", port->line->path, why);
    if (port->line->serial == port->connection) {
        flock(port->connection->fd, LOCK_UN); // The device may be opened anew before the last port has let go of this.
        port->line->serial = NULL;
    }
}

static KM_RESULT check_can_continue(const km_card_port *port, int64_t deadline_us, int64_t timeout_ms) {
    KM_TRY(port->connection->failure);
    if (port->interruptions != port->line->interruptions)
        return km_fail(KM_UNAVAILABLE, "the call to the card was given up");
    if (km_now_us() >= deadline_us)
        return km_fail(KM_UNAVAILABLE, "the card at %.120s did not answer within %lld ms", port->line->path,
                       (long long)timeout_ms);
    return KM_SUCCESS;
}

static void wait_for_descriptor(km_card_port *port, short events) {
    pthread_mutex_unlock(&port->line->lock);
    poll(&(struct pollfd){.fd = port->connection->fd, .events = events}, 1, SLICE_MS);
    pthread_mutex_lock(&port->line->lock);
}

static void wait_for_other_ports(km_card_port *port) {
    struct timespec until = km_timespec(km_now_us() + SLICE_MS * KM_US_PER_MS);
    pthread_cond_clockwait(&port->connection->changed, &port->line->lock, CLOCK_MONOTONIC, &until);
}

static void write_some(km_card_port *port, km_span *rest) {
    int fd = port->connection->fd;
    ssize_t written = port->line->kind == KM_CARD_SOCKET ? send(fd, rest->data, rest->len, MSG_NOSIGNAL)
                                                         : write(fd, rest->data, rest->len);
    if (written >= 0)
        *rest = km_span_from(*rest, (size_t)written);
    else if (errno == EAGAIN || errno == EINTR)
        wait_for_descriptor(port, POLLOUT);
    else
        break_connection(port, "it takes no more requests");
}

static KM_RESULT send_frame(km_card_port *port, km_span frame, int64_t deadline_us, int64_t timeout_ms) {
    while (port->connection->writing) {
        KM_TRY(check_can_continue(port, deadline_us, timeout_ms));
        wait_for_other_ports(port);
    }

    port->connection->writing = true;
    km_status status = KM_SUCCESS;
    while (frame.len > 0 && status.code == KM_OK) {
        status = check_can_continue(port, deadline_us, timeout_ms);
        if (status.code == KM_OK)
            write_some(port, &frame);
    }
    port->connection->writing = false;
    pthread_cond_broadcast(&port->connection->changed);
    return status;
}

// A message that nobody waits for is the late answer to a call that was given up, or noise, and is dropped.
static void deliver(km_card_port *reader, km_span message) {
    km_xdr header = {.rest = message};
    km_xdr_number(&header); // Skips the function's number.
    uint32_t client = km_xdr_number(&header);
    for (km_card_port *port = reader->connection->ports; port; port = port->next) {
        if (port->waiting && (reader->line->kind == KM_CARD_SOCKET || port->client == client)) {
            km_buffer_append(&port->reply, message);
            port->waiting = false;
        }
    }
}

static void read_for_all(km_card_port *port) {
    card_connection *shared = port->connection;
    shared->reading = true;
    wait_for_descriptor(port, POLLIN);
    uint8_t bytes[4096];
    ssize_t got = read(shared->fd, bytes, sizeof bytes);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        break_connection(port, "the line was closed");

    for (km_span rest = {bytes, (size_t)KM_MAX(got, 0)}; km_slip_take(&shared->decoder, &rest);) {
        if (shared->decoder.too_long)
            break_connection(port, "it sent garbage that is longer than any message");
        else
            deliver(port, km_buffer_span(&shared->decoder.message));
    }
    shared->reading = false;
    pthread_cond_broadcast(&shared->changed);
}

static KM_RESULT exchange(km_card_port *port, km_span frame, int64_t timeout_ms) {
    int64_t deadline_us = km_now_us() + timeout_ms * KM_US_PER_MS;
    KM_TRY(send_frame(port, frame, deadline_us, timeout_ms));
    while (port->waiting) {
        KM_TRY(check_can_continue(port, deadline_us, timeout_ms));
        if (port->connection->reading)
            wait_for_other_ports(port);
        else
            read_for_all(port);
    }
    return KM_SUCCESS;
}

km_status km_card_port_exchange(km_card_port *port, km_span request, int64_t timeout_ms, km_span *reply) {
    KM_AUTO(km_buffer) frame = {0};
    km_slip_encode(request, &frame);
    pthread_mutex_lock(&port->line->lock);
    km_buffer_truncate(&port->reply, 0);
    port->waiting = true;
    km_status status = exchange(port, km_buffer_span(&frame), timeout_ms);
    port->waiting = false;
    pthread_mutex_unlock(&port->line->lock);
    *reply = km_buffer_span(&port->reply);
    return status;
}
