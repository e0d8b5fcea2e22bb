// nng announces pipes and messages on its task threads, and their end on its reaper thread. `events_lock` is held while
// an event runs. `peers_lock` is taken inside it and never held for long, so that any thread can drop a peer.
// `send_lock` guards `sending`, and no other lock of ours is taken inside it.
#include "common/net/nng/link_socket.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

#include <nng/protocol/reqrep0/rep.h>
#include <nng/protocol/reqrep0/req.h>
#include <nng/supplemental/util/platform.h>
#include <uthash.h>

#include "common/base/limits.h"
#include "common/base/memory.h"
#include "common/base/thread.h"
#include "common/net/nng/nng_workarounds.h"
#include "common/net/nng/tls_engine.h"

enum { SEND_QUEUE_MESSAGES = 8192, LINGER_MS = 50, CLOSE_MS = 1000, REDIAL_MIN_MS = 50, REDIAL_MAX_MS = 400 };
// REQ and REP both want a request id, whose top bit is set, before the body.
#define REQUEST_ID UINT32_C(0x80000001)

typedef struct {
    km_peer peer;
    bool announced;
    bool dropped;
    UT_hash_handle hh;
} known_peer;

struct km_link_socket {
    km_link_socket_config config;
    nng_socket socket;
    nng_aio *receiving, *sending, *lingering;
    pthread_mutex_t events_lock, peers_lock, send_lock;
    known_peer *peers;
    bool had_peer;
    bool is_lingering;
    bool closing;
};

km_span km_message_span(const km_message *message) {
    return (km_span){nng_msg_body((nng_msg *)message), nng_msg_len((const nng_msg *)message)};
}

void km_message_free(km_message **message) {
    nng_msg *inner = (nng_msg *)*message;
    *message = NULL;
    if (inner) {
        km_wipe(nng_msg_body(inner), nng_msg_len(inner));
        nng_msg_free(inner);
    }
}

static void close_pipe(uint32_t peer) {
    nng_pipe_close((nng_pipe){peer});
}

static known_peer *find(km_link_socket *link, uint32_t id) {
    known_peer *found = NULL;
    HASH_FIND(hh, link->peers, &id, sizeof id, found);
    return found;
}

static void describe(nng_pipe pipe, km_peer *out) {
    nng_sockaddr from = {.s_family = NNG_AF_UNSPEC};
    char host[INET6_ADDRSTRLEN];
    nng_pipe_get_addr(pipe, NNG_OPT_REMADDR, &from);
    if (from.s_family == NNG_AF_INET && inet_ntop(AF_INET, &from.s_in.sa_addr, host, sizeof host))
        snprintf(out->address, sizeof out->address, "%s:%u", host, ntohs(from.s_in.sa_port));
    else if (from.s_family == NNG_AF_INET6 && inet_ntop(AF_INET6, from.s_in6.sa_addr, host, sizeof host))
        snprintf(out->address, sizeof out->address, "[%s]:%u", host, ntohs(from.s_in6.sa_port));
    else
        snprintf(out->address, sizeof out->address, "%s",
                 from.s_family == NNG_AF_IPC ? KM_LOCAL_PEER_ADDRESS : "unknown");
    uint64_t pid = 0;
    if (from.s_family == NNG_AF_IPC && nng_pipe_get_uint64(pipe, NNG_OPT_IPC_PEER_PID, &pid) == 0)
        out->pid = (uint32_t)pid;
    out->id = pipe.id;
    km_tls_engine_describe_peer(pipe, out);
}

static void on_pipe_offered(nng_pipe pipe, nng_pipe_ev event, void *argument) {
    (void)event;
    km_link_socket *link = argument;
    known_peer *known = KM_NEW(known_peer);
    describe(pipe, &known->peer);
    pthread_mutex_lock(&link->peers_lock);
    // Raw REQ would hand a second connection what was queued for the first.
    bool admitted = (link->config.listens || !link->had_peer) && !link->closing;
    if (admitted)
        HASH_ADD(hh, link->peers, peer.id, sizeof known->peer.id, known);
    link->had_peer = true;
    pthread_mutex_unlock(&link->peers_lock);
    if (!admitted) {
        free(known);
        nng_pipe_close(pipe);
    }
}

// Runs `joined` unless it has run, since a first message can overtake nng's notice. False if the peer has gone
// or was dropped. The caller holds `events_lock`, without which no peer is freed, so `known` stays valid.
static bool announce(km_link_socket *link, uint32_t id) {
    pthread_mutex_lock(&link->peers_lock);
    known_peer *known = find(link, id);
    bool present = known && !known->dropped;
    pthread_mutex_unlock(&link->peers_lock);
    if (present && !known->announced) {
        known->announced = true;
        link->config.events.joined(link->config.events.context, &known->peer);
    }
    return present;
}

static void on_pipe_added(nng_pipe pipe, nng_pipe_ev event, void *argument) {
    (void)event;
    km_link_socket *link = argument;
    pthread_mutex_lock(&link->events_lock);
    announce(link, pipe.id);
    pthread_mutex_unlock(&link->events_lock);
}

static void on_pipe_removed(nng_pipe pipe, nng_pipe_ev event, void *argument) {
    (void)event;
    km_link_socket *link = argument;
    pthread_mutex_lock(&link->events_lock);
    pthread_mutex_lock(&link->peers_lock);
    known_peer *known = find(link, pipe.id);
    if (known)
        HASH_DEL(link->peers, known);
    pthread_mutex_unlock(&link->peers_lock);
    if (known && known->announced)
        link->config.events.left(link->config.events.context, pipe.id);
    pthread_mutex_unlock(&link->events_lock);
    free(known);
}

static void on_received(void *argument) {
    km_link_socket *link = argument;
    int error = nng_aio_result(link->receiving);
    if (error == NNG_ECLOSED || error == NNG_ECANCELED)
        return;
    if (!error) {
        km_message *message = (km_message *)nng_aio_get_msg(link->receiving);
        uint32_t peer = nng_msg_get_pipe((nng_msg *)message).id;
        pthread_mutex_lock(&link->events_lock);
        if (announce(link, peer))
            link->config.events.received(link->config.events.context, peer, message);
        else
            km_message_free(&message);
        pthread_mutex_unlock(&link->events_lock);
    }
    nng_recv_aio(link->socket, link->receiving);
}

static void on_lingered(void *argument) {
    km_link_socket *link = argument;
    pthread_mutex_lock(&link->peers_lock);
    link->is_lingering = false;
    for (const known_peer *known = link->peers; known; known = known->hh.next)
        if (known->dropped)
            close_pipe(known->peer.id);
    pthread_mutex_unlock(&link->peers_lock);
}

static void start_nng(void) {
    sigset_t before = km_thread_block_signals();
    km_nng_prepare_process();
    nng_socket first;
    if (nng_req0_open_raw(&first) == 0)
        nng_close(first);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void km_link_start_nng(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_nng);
}

// Returns nng's error code if there is one.
#define TRY_NNG(call)            \
    do {                         \
        int nng_error_ = (call); \
        if (nng_error_ != 0)     \
            return nng_error_;   \
    } while (0)

static int set_up(km_link_socket *link) {
    TRY_NNG(link->config.listens ? nng_rep0_open_raw(&link->socket) : nng_req0_open_raw(&link->socket));
    TRY_NNG(nng_socket_set_size(link->socket, NNG_OPT_RECVMAXSZ, KM_MAX_FRAME_BYTES + sizeof REQUEST_ID));
    TRY_NNG(nng_socket_set_int(link->socket, NNG_OPT_SENDBUF, SEND_QUEUE_MESSAGES));
    // With no queue of received messages, a peer's last one is delivered before its hang-up is noticed.
    TRY_NNG(nng_socket_set_int(link->socket, NNG_OPT_RECVBUF, 0));

    TRY_NNG(nng_pipe_notify(link->socket, NNG_PIPE_EV_ADD_PRE, on_pipe_offered, link));
    TRY_NNG(nng_pipe_notify(link->socket, NNG_PIPE_EV_ADD_POST, on_pipe_added, link));
    TRY_NNG(nng_pipe_notify(link->socket, NNG_PIPE_EV_REM_POST, on_pipe_removed, link));
    TRY_NNG(nng_aio_alloc(&link->sending, NULL, NULL));
    nng_aio_set_timeout(link->sending, NNG_DURATION_ZERO);
    TRY_NNG(nng_aio_alloc(&link->lingering, on_lingered, link));
    return nng_aio_alloc(&link->receiving, on_received, link);
}

km_status km_link_socket_open(const km_link_socket_config *config, km_link_socket **out) {
    km_link_start_nng();
    km_link_socket *link = KM_NEW(km_link_socket);
    *link = (km_link_socket){.config = *config,
                             .events_lock = PTHREAD_MUTEX_INITIALIZER,
                             .peers_lock = PTHREAD_MUTEX_INITIALIZER,
                             .send_lock = PTHREAD_MUTEX_INITIALIZER};
    int error = set_up(link);
    if (error) {
        km_link_socket_free(&link);
        return km_fail(KM_INTERNAL, "nng could not open a socket: %s", nng_strerror(error));
    }
    nng_recv_aio(link->socket, link->receiving);
    *out = link;
    return KM_SUCCESS;
}

static bool is_ipc(const char *url) {
    return km_span_starts_with(km_span_of(url), "ipc:");
}

static int start_listener(km_link_socket *link, const char *url, nng_tls_config *tls) {
    nng_listener listener = NNG_LISTENER_INITIALIZER;
    TRY_NNG(nng_listener_create(&listener, link->socket, url));
    if (tls)
        TRY_NNG(nng_listener_set_ptr(listener, NNG_OPT_TLS_CONFIG, tls));
    if (is_ipc(url))
        TRY_NNG(nng_listener_set_int(listener, NNG_OPT_IPC_PERMISSIONS, 0600));
    else
        TRY_NNG(nng_listener_set_bool(listener, NNG_OPT_TCP_NODELAY, true));
    return nng_listener_start(listener, 0);
}

km_status km_link_socket_listen(km_link_socket *link, const char *url, nng_tls_config *tls) {
    int error = start_listener(link, url, tls);
    return error ? km_fail(KM_UNAVAILABLE, "cannot listen on %s: %s", url, nng_strerror(error)) : KM_SUCCESS;
}

static int start_dialer(km_link_socket *link, const char *url, nng_tls_config *tls) {
    nng_dialer dialer = NNG_DIALER_INITIALIZER;
    TRY_NNG(nng_dialer_create(&dialer, link->socket, url));
    if (tls)
        TRY_NNG(nng_dialer_set_ptr(dialer, NNG_OPT_TLS_CONFIG, tls));
    if (!is_ipc(url))
        TRY_NNG(nng_dialer_set_bool(dialer, NNG_OPT_TCP_NODELAY, true));
    TRY_NNG(nng_dialer_set_ms(dialer, NNG_OPT_RECONNMINT, REDIAL_MIN_MS));
    TRY_NNG(nng_dialer_set_ms(dialer, NNG_OPT_RECONNMAXT, REDIAL_MAX_MS));
    return nng_dialer_start(dialer, NNG_FLAG_NONBLOCK);
}

km_status km_link_socket_dial(km_link_socket *link, const char *url, nng_tls_config *tls) {
    int error = start_dialer(link, url, tls);
    return error ? km_fail(KM_UNAVAILABLE, "cannot dial %s: %s", url, nng_strerror(error)) : KM_SUCCESS;
}

// It never blocks. nng_sendmsg would make an aio for each message, which in nng 1.5 costs a system call.
static bool enqueue(km_link_socket *link, nng_msg *message) {
    pthread_mutex_lock(&link->send_lock);
    nng_aio_set_msg(link->sending, message);
    nng_send_aio(link->socket, link->sending);
    nng_aio_wait(link->sending);
    bool queued = nng_aio_result(link->sending) == 0;
    pthread_mutex_unlock(&link->send_lock);
    return queued;
}

void km_link_socket_send(km_link_socket *link, uint32_t peer, const km_span *parts, size_t part_count) {
    size_t len = 0;
    for (size_t i = 0; i < part_count; i++)
        len += parts[i].len;
    nng_msg *message = NULL;
    if (len > KM_MAX_FRAME_BYTES || nng_msg_alloc(&message, len) != 0) {
        close_pipe(peer);
        return;
    }

    uint8_t *at = nng_msg_body(message);
    for (size_t i = 0; i < part_count; i++)
        if (parts[i].len > 0)
            at = mempcpy(at, parts[i].data, parts[i].len);

    // Raw REP takes the pipe to send on from the first word of the header.
    if (link->config.listens)
        nng_msg_header_append_u32(message, peer);
    nng_msg_header_append_u32(message, REQUEST_ID);
    if (!enqueue(link, message)) {
        km_message *refused = (km_message *)message;
        km_message_free(&refused);
        close_pipe(peer);
    }
}

// nng neither flushes on closing nor says when a message has been written, so the hang-up comes a moment later.
void km_link_socket_drop(km_link_socket *link, uint32_t peer) {
    pthread_mutex_lock(&link->peers_lock);
    known_peer *known = find(link, peer);
    if (known)
        known->dropped = true;
    if (known && !link->is_lingering) {
        link->is_lingering = true;
        nng_sleep_aio(LINGER_MS, link->lingering);
    }
    pthread_mutex_unlock(&link->peers_lock);
}

void km_link_socket_linger(km_link_socket *link) {
    pthread_mutex_lock(&link->peers_lock);
    bool has_peers = link->peers != NULL;
    pthread_mutex_unlock(&link->peers_lock);
    if (has_peers)
        nng_msleep(LINGER_MS);
}

static void *close_and_free(void *argument) {
    km_link_socket *link = argument;
    nng_close(link->socket);
    nng_aio_free(link->receiving);
    nng_aio_free(link->sending);
    nng_aio_free(link->lingering);
    pthread_mutex_destroy(&link->events_lock);
    pthread_mutex_destroy(&link->peers_lock);
    pthread_mutex_destroy(&link->send_lock);
    free(link);
    return NULL;
}

// Returns the id of any peer, or 0 if none is left. It also stops the socket from admitting new ones.
static uint32_t next_peer_to_close(km_link_socket *link) {
    pthread_mutex_lock(&link->peers_lock);
    link->closing = true;
    uint32_t id = link->peers ? link->peers->peer.id : 0;
    pthread_mutex_unlock(&link->peers_lock);
    return id;
}

void km_link_socket_free(km_link_socket **link) {
    km_link_socket *self = *link;
    if (!self)
        return;

    // This comes first, because nng would queue a receive that begins while it closes, and then free that queue.
    nng_aio_stop(self->receiving);
    for (uint32_t id = next_peer_to_close(self); id != 0; id = next_peer_to_close(self)) {
        close_pipe(id);
        on_pipe_removed((nng_pipe){id}, NNG_PIPE_EV_REM_POST, self);
    }
    // Waits for a `left` that nng's own notice began.
    pthread_mutex_lock(&self->events_lock);
    pthread_mutex_unlock(&self->events_lock);
    nng_aio_stop(self->lingering);

    // nng_close has deadlocks of its own (see docs/nng.md). No event is left to run, so a close that takes too long is
    // abandoned on its thread, which owns the socket from here on.
    pthread_t closer;
    struct timespec deadline = km_timespec(km_unix_us() + CLOSE_MS * KM_US_PER_MS);
    if (km_thread_start("km-close", close_and_free, self, &closer).code != KM_OK)
        close_and_free(self);
    else if (pthread_timedjoin_np(closer, NULL, &deadline) != 0)
        pthread_detach(closer);
    *link = NULL;
}
