// nng offers no hook before a connection's handshake, so the coordinator replaces libc's listen, accept, readv and
// close. They run on any thread. `lock` guards the gates and their sockets, and a call on any other descriptor goes
// straight to libc without it.
#include "coordinator/ports/connection_gate.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>
#include <uthash.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/net/nng/pending_limits.h"
#include "common/net/stream/listen.h"

#define REPLACEMENT __attribute__((visibility("default"), used))

enum {
    MAX_PENDING = 512,
    // Dropped connections keep their memory until nng has closed them.
    MAX_CLOSING = 128,
    MAX_PENDING_MS = 15000,
    // However fast others arrive, a connection has this long to show who it is. That covers the 100 ms for which nng
    // holds new connections back after any has failed.
    IDENTIFY_MS = 500,
    // One that is idle for this long is dropped sooner, or real workers would time out in the listen queue.
    ANSWER_MS = 50,
    MAX_CANDIDATES = 64,
    MAX_SKIPPED_AT_ONCE = 64,
};

typedef enum { UNKNOWN, PREFERRED, ADMITTED, DROPPED, LISTENING, ROLES } socket_role;

typedef struct gated_socket {
    int fd;
    socket_role role;
    km_connection_gate *gate;
    int64_t accepted_us;
    char peer[KM_PEER_NAME_SIZE];
    km_pending_meter meter; // Only for a Unix socket, because a TCP connection's bytes are encrypted here.
    struct gated_socket *prev, *next;
    UT_hash_handle hh;
} gated_socket;

struct km_connection_gate {
    unsigned max_connections;
    gated_socket *sockets[ROLES]; // In the order in which they got the role.
    unsigned counts[ROLES];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gated_socket *by_fd;
// How many sockets of `by_fd` have each value in the low 16 bits of their descriptor. It is read without the lock.
static atomic_ushort sockets_by_low_bits[UINT16_MAX + 1];
// nng calls listen on the thread that starts the listener.
static __thread km_connection_gate *gate_being_opened;

typedef struct {
    int (*listen)(int fd, int backlog);
    int (*accept4)(int fd, struct sockaddr *address, socklen_t *len, int flags);
    ssize_t (*readv)(int fd, const struct iovec *parts, int part_count);
    int (*close)(int fd);
} libc_functions;
static libc_functions found_in_libc;

// They are looked up by name so that a sanitizer's own replacements still run.
static void find_in_libc(void) {
    found_in_libc.listen = (typeof(found_in_libc.listen))dlsym(RTLD_NEXT, "listen");
    found_in_libc.accept4 = (typeof(found_in_libc.accept4))dlsym(RTLD_NEXT, "accept4");
    found_in_libc.readv = (typeof(found_in_libc.readv))dlsym(RTLD_NEXT, "readv");
    found_in_libc.close = (typeof(found_in_libc.close))dlsym(RTLD_NEXT, "close");
}

static const libc_functions *libc(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_in_libc);
    return &found_in_libc;
}

// Gives a gate's socket with the lock held, or NULL without it.
static gated_socket *lock_socket(int fd) {
    if (sockets_by_low_bits[(uint16_t)fd] == 0)
        return NULL;

    gated_socket *found;
    pthread_mutex_lock(&lock);
    HASH_FIND_INT(by_fd, &fd, found);
    if (!found)
        pthread_mutex_unlock(&lock);
    return found;
}

static void enter_role(gated_socket *socket, socket_role role) {
    socket->role = role;
    DL_APPEND(socket->gate->sockets[role], socket);
    socket->gate->counts[role]++;
}

static void leave_role(gated_socket *socket) {
    DL_DELETE(socket->gate->sockets[socket->role], socket);
    socket->gate->counts[socket->role]--;
}

static gated_socket *add_socket(km_connection_gate *gate, int fd, socket_role role) {
    gated_socket *added = KM_NEW(gated_socket);
    *added = (gated_socket){.fd = fd, .gate = gate, .accepted_us = km_now_us()};
    enter_role(added, role);
    HASH_ADD_INT(by_fd, fd, added);
    sockets_by_low_bits[(uint16_t)fd]++;
    return added;
}

static void remove_socket(gated_socket *socket) {
    sockets_by_low_bits[(uint16_t)socket->fd]--;
    HASH_DEL(by_fd, socket);
    leave_role(socket);
    free(socket);
}

// A Unix socket's peer has no address, so all connections of one process go by one name.
static void name_process(uint32_t pid, char out[KM_PEER_NAME_SIZE]) {
    snprintf(out, KM_PEER_NAME_SIZE, "pid %u", pid);
}

static void describe(gated_socket *connection) {
    struct sockaddr_storage address = {0};
    struct ucred process = {0};
    socklen_t address_len = sizeof address, process_len = sizeof process;
    if (getpeername(connection->fd, (struct sockaddr *)&address, &address_len) != 0)
        return; // A TCP connection that was reset.

    connection->meter.on_unix_socket = address.ss_family == AF_UNIX;
    if (address.ss_family != AF_UNIX)
        km_peer_name(&address, connection->peer);
    else if (getsockopt(connection->fd, SOL_SOCKET, SO_PEERCRED, &process, &process_len) == 0)
        name_process((uint32_t)process.pid, connection->peer);
}

// Whether the peer has left us waiting for it. A real worker answers each step of a handshake at once.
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
    gated_socket *each = gate->sockets[UNKNOWN] ? gate->sockets[UNKNOWN] : gate->sockets[PREFERRED];
    for (int looked_at = 0; each && looked_at < MAX_CANDIDATES; each = each->next, looked_at++) {
        int64_t age_us = now_us - each->accepted_us;
        if (age_us >= IDENTIFY_MS * KM_US_PER_MS || peer_is_idle(each, age_us))
            return each;
    }
    return NULL;
}

// nng sees the connection end, and closes it.
static void drop(gated_socket *connection, km_pending_verdict why) {
    km_pending_report(connection->peer, why);
    leave_role(connection);
    enter_role(connection, DROPPED);
    shutdown(connection->fd, SHUT_RDWR);
}

static int poll_now(int fd, short events) {
    return poll(&(struct pollfd){.fd = fd, .events = events}, 1, 0);
}

// Skips connections whose peers left while they waited. nng would still spend a TLS handshake on each of them, so a
// full listen queue might never empty.
static int accept_live(int listener, struct sockaddr *address, socklen_t *len, int flags) {
    for (int skipped = 0; skipped < MAX_SKIPPED_AT_ONCE; skipped++) {
        int fd = libc()->accept4(listener, address, len, flags);
        if (fd < 0)
            return -errno;
        if (poll_now(fd, POLLRDHUP) <= 0)
            return fd;
        libc()->close(fd);
    }
    return -EAGAIN;
}

// Gives the descriptor, or an errno negated. After EMFILE nng pauses, and after EAGAIN it polls the listener again.
static int accept_through(km_connection_gate *gate, int listener, struct sockaddr *address, socklen_t *len, int flags) {
    unsigned pending = gate->counts[UNKNOWN] + gate->counts[PREFERRED], closing = gate->counts[DROPPED];
    unsigned live = pending + gate->counts[ADMITTED];
    bool is_full = pending >= MAX_PENDING || live >= gate->max_connections;
    gated_socket *replaced = is_full ? find_replaceable(gate) : NULL;
    bool room_may_come = is_full && pending > 0 && !replaced;
    bool too_many_closing = pending + closing >= MAX_PENDING + MAX_CLOSING ||
                            live + closing >= gate->max_connections + KM_GATE_CLOSING_CONNECTIONS;
    if (room_may_come || too_many_closing)
        return poll_now(listener, POLLIN) > 0 ? -EMFILE : -EAGAIN;

    int fd = accept_live(listener, address, len, flags);
    if (fd < 0)
        return fd;
    gated_socket *accepted = add_socket(gate, fd, UNKNOWN);
    describe(accepted);
    if (is_full)
        drop(replaced ? replaced : accepted, KM_PENDING_NO_ROOM);
    return fd;
}

REPLACEMENT int listen(int fd, int backlog) {
    if (!gate_being_opened)
        return libc()->listen(fd, backlog);

    pthread_mutex_lock(&lock);
    add_socket(gate_being_opened, fd, LISTENING);
    pthread_mutex_unlock(&lock);
    // nng asks for 128, which a burst of connections overflows while the gate pauses.
    return libc()->listen(fd, SOMAXCONN);
}

// nng's listening sockets do not block, so the lock is never held for long.
REPLACEMENT int accept4(int fd, __SOCKADDR_ARG address, socklen_t *len, int flags) {
    const gated_socket *listener = lock_socket(fd);
    if (!listener)
        return libc()->accept4(fd, address.__sockaddr__, len, flags);

    int result = accept_through(listener->gate, fd, address.__sockaddr__, len, flags);
    pthread_mutex_unlock(&lock);
    if (result >= 0)
        return result;
    errno = -result;
    return -1;
}

REPLACEMENT int accept(int fd, __SOCKADDR_ARG address, socklen_t *len) {
    return accept4(fd, address, len, 0);
}

// Whether nng may have the bytes that were just read into the parts.
static bool may_pass_on(gated_socket *connection, const struct iovec *parts, size_t len) {
    // What was sent before the drop can still be read.
    if (connection->role == DROPPED)
        return false;
    if (connection->role == ADMITTED || !connection->meter.on_unix_socket)
        return true;

    for (const struct iovec *part = parts; len > 0; part++) {
        km_span filled = {part->iov_base, KM_MIN(part->iov_len, len)};
        km_pending_verdict verdict = km_pending_meter_add(&connection->meter, filled);
        if (verdict != KM_PENDING_OK) {
            drop(connection, verdict);
            return false;
        }
        len -= filled.len;
    }
    return true;
}

REPLACEMENT ssize_t readv(int fd, const struct iovec *parts, int part_count) {
    ssize_t got = libc()->readv(fd, parts, part_count);
    gated_socket *connection = got > 0 ? lock_socket(fd) : NULL;
    if (!connection)
        return got;

    bool passes = may_pass_on(connection, parts, (size_t)got);
    pthread_mutex_unlock(&lock);
    if (passes)
        return got;
    errno = ECONNRESET;
    return -1;
}

REPLACEMENT int close(int fd) {
    gated_socket *closing = lock_socket(fd);
    if (closing) {
        remove_socket(closing);
        pthread_mutex_unlock(&lock);
    }
    return libc()->close(fd);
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

// Gives the role to the peer's connections that have a lower one.
static void promote(km_connection_gate *gate, const km_peer *peer, socket_role role) {
    char process[KM_PEER_NAME_SIZE];
    name_process(peer->pid, process);
    const char *name = strcmp(peer->address, KM_LOCAL_PEER_ADDRESS) == 0 ? process : peer->address;

    pthread_mutex_lock(&lock);
    for (socket_role lower = UNKNOWN; lower < role; lower++) {
        gated_socket *each, *following;
        DL_FOREACH_SAFE(gate->sockets[lower], each, following) {
            if (strcmp(each->peer, name) == 0) {
                leave_role(each);
                enter_role(each, role);
            }
        }
    }
    pthread_mutex_unlock(&lock);
}

void km_connection_gate_prefer(km_connection_gate *gate, const km_peer *peer) {
    promote(gate, peer, PREFERRED);
}

void km_connection_gate_admit(km_connection_gate *gate, const km_peer *peer) {
    promote(gate, peer, ADMITTED);
}

void km_connection_gate_drop_overdue(km_connection_gate *gate) {
    int64_t overdue_us = km_now_us() - MAX_PENDING_MS * KM_US_PER_MS;
    pthread_mutex_lock(&lock);
    for (socket_role pending = UNKNOWN; pending < ADMITTED; pending++) {
        gated_socket *each, *following;
        DL_FOREACH_SAFE(gate->sockets[pending], each, following) {
            if (each->accepted_us <= overdue_us)
                drop(each, KM_PENDING_TOO_SLOW);
        }
    }
    pthread_mutex_unlock(&lock);
}
