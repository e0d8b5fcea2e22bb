// nng offers no hook before a connection's handshake, so the coordinator replaces libc's listen, accept and close.
// They run on any thread, and pass on unchanged what does not concern a gate. `lock` guards all the state here.
#include "coordinator/ports/connection_gate.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <uthash.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/net/stream/listen.h"

#define REPLACEMENT __attribute__((visibility("default"), used))

enum {
    // However fast others arrive, a connection has this long to show who it is. That covers the 100 ms for which nng
    // holds new connections back after any has failed.
    IDENTIFY_MS = 500,
    // One that is idle for this long is dropped sooner, or real clients would time out in the listen queue.
    ANSWER_MS = 50,
    MAX_CANDIDATES = 64,
};

typedef enum { LISTENING, UNKNOWN_PEER, KEPT, DROPPED } socket_role;

typedef struct gated_socket {
    int fd;
    socket_role role;
    km_connection_gate *gate;
    int64_t accepted_us;
    char peer[KM_PEER_NAME_SIZE];
    struct gated_socket *prev, *next; // In the gate's `unknown`.
    UT_hash_handle hh;
} gated_socket;

struct km_connection_gate {
    unsigned max_connections;
    unsigned live, dropped;
    gated_socket *unknown; // Oldest first.
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gated_socket *by_fd;
// nng calls listen on the thread that starts the listener.
static __thread km_connection_gate *gate_being_opened;

// Looked up by name so that a sanitizer's own replacements still run.
static int (*next_listen)(int fd, int backlog);
static int (*next_accept4)(int fd, struct sockaddr *address, socklen_t *len, int flags);
static int (*next_close)(int fd);

static void find_next_functions(void) {
    next_listen = (typeof(next_listen))dlsym(RTLD_NEXT, "listen");
    next_accept4 = (typeof(next_accept4))dlsym(RTLD_NEXT, "accept4");
    next_close = (typeof(next_close))dlsym(RTLD_NEXT, "close");
}

static void lock_sockets(void) {
    pthread_mutex_lock(&lock);
    if (!next_close)
        find_next_functions();
}

static gated_socket *find_socket(int fd) {
    gated_socket *found;
    HASH_FIND_INT(by_fd, &fd, found);
    return found;
}

static gated_socket *add_socket(km_connection_gate *gate, int fd, socket_role role) {
    gated_socket *added = KM_NEW(gated_socket);
    *added = (gated_socket){.fd = fd, .role = role, .gate = gate, .accepted_us = km_now_us()};
    HASH_ADD_INT(by_fd, fd, added);
    return added;
}

// A Unix socket's peer has no address, so all connections of one process go by one name.
static void name_process(uint32_t pid, char out[KM_PEER_NAME_SIZE]) {
    snprintf(out, KM_PEER_NAME_SIZE, "pid %u", pid);
}

static void name_peer(int fd, char out[KM_PEER_NAME_SIZE]) {
    struct sockaddr_storage address = {0};
    struct ucred process = {0};
    socklen_t address_len = sizeof address, process_len = sizeof process;
    if (getpeername(fd, (struct sockaddr *)&address, &address_len) == 0 && address.ss_family != AF_UNIX)
        km_peer_name(&address, out);
    else if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &process, &process_len) == 0)
        name_process((uint32_t)process.pid, out);
}

// Whether the peer has left us waiting for it. A real client answers each step of a handshake at once, and then calls.
static bool peer_is_idle(const gated_socket *connection, int64_t age_us) {
    struct tcp_info tcp = {0};
    socklen_t len = sizeof tcp;
    int unread = 0;
    if (getsockopt(connection->fd, IPPROTO_TCP, TCP_INFO, &tcp, &len) != 0) // A Unix socket.
        return age_us >= ANSWER_MS * KM_US_PER_MS && ioctl(connection->fd, FIONREAD, &unread) == 0 && unread == 0;

    // The kernel gives these times as milliseconds ago. They count from the connection's start until there is data.
    uint32_t allowed_ms = ANSWER_MS + tcp.tcpi_rtt / KM_US_PER_MS;
    if (tcp.tcpi_data_segs_in == 0)
        return tcp.tcpi_last_data_recv >= allowed_ms;
    return tcp.tcpi_last_data_sent < tcp.tcpi_last_data_recv && tcp.tcpi_last_data_sent >= allowed_ms;
}

static gated_socket *find_replaceable(const km_connection_gate *gate) {
    int64_t now_us = km_now_us();
    gated_socket *each = gate->unknown;
    for (int looked_at = 0; each && looked_at < MAX_CANDIDATES; each = each->next, looked_at++) {
        int64_t age_us = now_us - each->accepted_us;
        if (age_us >= IDENTIFY_MS * KM_US_PER_MS || peer_is_idle(each, age_us))
            return each;
    }
    return NULL;
}

// nng sees the connection end, and closes it.
static void drop(gated_socket *connection) {
    km_connection_gate *gate = connection->gate;
    DL_DELETE(gate->unknown, connection);
    connection->role = DROPPED;
    gate->live--;
    gate->dropped++;
    shutdown(connection->fd, SHUT_RDWR);
}

// Gives the descriptor, or an errno negated. After EMFILE nng pauses, and after ECONNABORTED it accepts the next one.
static int accept_through(km_connection_gate *gate, int listener, struct sockaddr *address, socklen_t *len, int flags) {
    bool is_full = gate->live >= gate->max_connections;
    gated_socket *replaced = is_full ? find_replaceable(gate) : NULL;
    bool room_may_come = is_full && gate->unknown && !replaced;
    bool too_many_closing = gate->live + gate->dropped >= gate->max_connections + KM_GATE_CLOSING_CONNECTIONS;
    if (room_may_come || too_many_closing) {
        bool connection_waits = poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, 0) > 0;
        return connection_waits ? -EMFILE : -EAGAIN;
    }

    int fd = next_accept4(listener, address, len, flags);
    if (fd < 0)
        return -errno;
    if (is_full && !replaced) {
        next_close(fd);
        return -ECONNABORTED;
    }

    if (replaced)
        drop(replaced);
    gated_socket *accepted = add_socket(gate, fd, UNKNOWN_PEER);
    name_peer(fd, accepted->peer);
    DL_APPEND(gate->unknown, accepted);
    gate->live++;
    return fd;
}

REPLACEMENT int listen(int fd, int backlog) {
    lock_sockets();
    if (gate_being_opened)
        add_socket(gate_being_opened, fd, LISTENING);
    pthread_mutex_unlock(&lock);
    // nng asks for 128, which a burst of connections overflows while the gate pauses.
    return next_listen(fd, gate_being_opened ? SOMAXCONN : backlog);
}

// nng's listening sockets do not block, so the lock is never held for long.
REPLACEMENT int accept4(int fd, __SOCKADDR_ARG address, socklen_t *len, int flags) {
    lock_sockets();
    const gated_socket *listener = find_socket(fd);
    bool is_gated = listener != NULL;
    int result = is_gated ? accept_through(listener->gate, fd, address.__sockaddr__, len, flags) : 0;
    pthread_mutex_unlock(&lock);

    if (!is_gated)
        return next_accept4(fd, address.__sockaddr__, len, flags);
    if (result >= 0)
        return result;
    errno = -result;
    return -1;
}

REPLACEMENT int accept(int fd, __SOCKADDR_ARG address, socklen_t *len) {
    return accept4(fd, address, len, 0);
}

REPLACEMENT int close(int fd) {
    lock_sockets();
    gated_socket *closing = find_socket(fd);
    if (closing) {
        km_connection_gate *gate = closing->gate;
        if (closing->role == UNKNOWN_PEER)
            DL_DELETE(gate->unknown, closing);
        if (closing->role == DROPPED)
            gate->dropped--;
        else if (closing->role != LISTENING)
            gate->live--;
        HASH_DEL(by_fd, closing);
        free(closing);
    }
    pthread_mutex_unlock(&lock);
    return next_close(fd);
}

km_connection_gate *km_connection_gate_new(unsigned max_connections) {
    km_connection_gate *gate = KM_NEW(km_connection_gate);
    gate->max_connections = max_connections;
    return gate;
}

km_status km_connection_gate_listen(km_connection_gate *gate, const km_listener_config *config,
                                    const km_link_events *events, km_listener **out) {
    gate_being_opened = gate;
    km_status status = km_listener_open(config, events, out);
    gate_being_opened = NULL;
    return status;
}

void km_connection_gate_keep(km_connection_gate *gate, const km_peer *peer) {
    char process[KM_PEER_NAME_SIZE];
    name_process(peer->pid, process);
    const char *name = strcmp(peer->address, KM_LOCAL_PEER_ADDRESS) == 0 ? process : peer->address;

    lock_sockets();
    gated_socket *each, *following;
    DL_FOREACH_SAFE(gate->unknown, each, following) {
        if (strcmp(each->peer, name) == 0) {
            DL_DELETE(gate->unknown, each);
            each->role = KEPT;
        }
    }
    pthread_mutex_unlock(&lock);
}
