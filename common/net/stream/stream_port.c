// The listeners belong to the first server's loop. The other loops only count connections down, with atomics.
#include "common/net/stream/stream_port.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/log.h"

enum {
    ACCEPTS_PER_TURN = 64,
    SPARE_DESCRIPTORS = 256,
    HANDOVER_PAUSE_US = 1000,
    NO_DESCRIPTOR_PAUSE_US = 250000,
};

typedef struct listener {
    struct listener *next;
    struct km_stream_port *port;
    km_tls *tls;
    int fd;
    struct event *acceptable;
} listener;

typedef struct km_stream_port {
    km_stream_config config;
    struct event_base *base;
    km_port_server *first, *servers;
    listener *listeners;
    struct event *resume;
    int spare_fd; // -1 if it keeps none, or a connection has its place.
    unsigned limits[KM_CONNECTION_KINDS];
    atomic_uint counts[KM_CONNECTION_KINDS]; // From the moment that a connection is accepted.
} port;

// Where the next connection goes.
typedef struct {
    km_port_server *server; // NULL if there is no room for it, and it is to be closed.
    km_connection_kind kind;
    bool replaces;   // The server must first close an idle connection.
    int64_t wait_us; // Unless 0, it stays in the listen queue for this long.
} placement;

typedef struct {
    km_post post;
    placement place;
    km_accepted accepted;
} handover;

static void take_spare_descriptor(port *self) {
    if (self->config.keeps_spare_descriptor && self->spare_fd < 0 && self->listeners)
        self->spare_fd = fcntl(self->listeners->fd, F_DUPFD_CLOEXEC, 0);
}

static void free_spare_descriptor(port *self) {
    if (self->spare_fd >= 0)
        close(self->spare_fd);
    self->spare_fd = -1;
}

void km_stream_port_closed(km_port_server *server, km_connection_kind kind) {
    server->connections--;
    server->port->counts[kind]--;
    if (server == server->port->first)
        take_spare_descriptor(server->port);
}

// ---- Choosing a server

static km_port_server *least_loaded(const port *self) {
    km_port_server *best = self->servers;
    for (km_port_server *server = best->next; server; server = server->next)
        if (server->connections < best->connections)
            best = server;
    return best;
}

static placement place_as(const port *self, km_connection_kind kind) {
    unsigned count = self->counts[kind];
    if (count < self->limits[kind])
        return (placement){.server = least_loaded(self), .kind = kind};
    if (count >= self->limits[kind] + KM_STREAM_REPLACING_CONNECTIONS)
        return (placement){.wait_us = HANDOVER_PAUSE_US};

    placement place = {.kind = kind, .replaces = true};
    int64_t oldest_us = INT64_MAX;
    for (km_port_server *server = self->servers; server; server = server->next) {
        int64_t since_us = server->idle_since_us[kind];
        if (since_us != 0 && since_us < oldest_us) {
            oldest_us = since_us;
            place.server = server;
        }
    }
    if (place.server)
        place.wait_us = KM_MAX(oldest_us + self->config.replace_after_ms * KM_US_PER_MS - km_now_us(), 0);
    return place;
}

static placement place_next(const port *self) {
    placement place = place_as(self, KM_REGULAR);
    return place.server || place.wait_us > 0 ? place : place_as(self, KM_SURPLUS);
}

// ---- Handing a connection over

static bool make_room(km_port_server *server, km_connection_kind kind) {
    port *self = server->port;
    return self->counts[kind] <= self->limits[kind] ||
           server->close_idle(server, kind, km_now_us() - self->config.replace_after_ms * KM_US_PER_MS);
}

static bool move_to_surplus(port *self, km_accepted *accepted) {
    if (accepted->kind == KM_SURPLUS || self->counts[KM_SURPLUS] >= self->limits[KM_SURPLUS])
        return false;
    self->counts[KM_SURPLUS]++;
    self->counts[KM_REGULAR]--;
    accepted->kind = KM_SURPLUS;
    return true;
}

static void turn_away(const km_accepted *accepted) {
    if (km_log_debug_is_on()) {
        char address[KM_PEER_NAME_SIZE];
        km_peer_name(&accepted->peer, address);
        km_log(KM_LOG_DEBUG, "turned a connection away, since its port is full", "address", address);
    }
    close(accepted->fd);
}

// By now the connection that was to make room may have gone by itself, have become busy, or have been replaced already.
static void admit(const placement *place, km_accepted accepted) {
    km_port_server *server = place->server;
    if (!place->replaces || make_room(server, accepted.kind) || move_to_surplus(server->port, &accepted)) {
        server->add(server, &accepted);
    } else {
        turn_away(&accepted);
        km_stream_port_closed(server, accepted.kind);
    }
}

static void on_handed_over(km_post *post) {
    handover *arrived = KM_CONTAINER(post, handover, post);
    admit(&arrived->place, arrived->accepted);
    free(arrived);
}

static void hand_over(port *self, const placement *place, const km_accepted *accepted) {
    self->counts[place->kind]++;
    place->server->connections++;
    if (place->server == self->first) {
        admit(place, *accepted);
        return;
    }
    handover *leaving = KM_NEW(handover);
    *leaving = (handover){.post.run = on_handed_over, .place = *place, .accepted = *accepted};
    km_loop_post(place->server->loop, &leaving->post);
}

// ---- Accepting

// A listener stays readable while a connection waits, so the loop would spin if it went on watching.
static void pause_accepting(port *self, int64_t pause_us) {
    for (listener *each = self->listeners; each; each = each->next)
        event_del(each->acceptable);
    event_add(self->resume, &(struct timeval){pause_us / KM_US_PER_SECOND, pause_us % KM_US_PER_SECOND});
}

static void resume_accepting(evutil_socket_t fd, short what, void *context) {
    (void)fd, (void)what;
    port *self = context;
    for (listener *each = self->listeners; each; each = each->next)
        event_add(each->acceptable, NULL);
}

static bool try_accept(const listener *from, km_accepted *out) {
    socklen_t len = sizeof out->peer;
    out->fd = accept4(from->fd, (struct sockaddr *)&out->peer, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);
    return out->fd >= 0;
}

// Linux reports EMFILE even if no connection waits, so a shortage is believed only if one is known to.
static bool accept_one(const listener *from, bool one_waits, km_accepted *out) {
    port *self = from->port;
    bool accepted = try_accept(from, out);
    if (accepted || !one_waits)
        return accepted;
    if (errno == EMFILE && self->spare_fd >= 0) {
        free_spare_descriptor(self);
        if (try_accept(from, out))
            return true;
    }
    if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
        pause_accepting(self, NO_DESCRIPTOR_PAUSE_US);
        self->first->close_idle(self->first, KM_REGULAR, km_now_us());
    }
    return false;
}

static void on_acceptable(evutil_socket_t fd, short what, void *context) {
    (void)fd, (void)what;
    const listener *from = context;
    port *self = from->port;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        placement place = place_next(self);
        if (place.wait_us > 0) {
            if (i == 0)
                pause_accepting(self, place.wait_us);
            return;
        }

        km_accepted accepted = {.tls = from->tls, .kind = place.kind};
        if (!accept_one(from, i == 0, &accepted))
            return;
        if (place.server)
            hand_over(self, &place, &accepted);
        else
            turn_away(&accepted);
    }
}

km_status km_stream_port_listen(km_port_server *server, const char *address, km_tls *tls) {
    port *self = server->port;
    if (server != self->first)
        return KM_SUCCESS;
    int fd = -1;
    KM_TRY(km_listen(address, !tls && !self->config.holds_no_secrets, &fd));

    listener *added = KM_NEW(listener);
    *added = (listener){.port = self, .tls = tls, .fd = fd};
    added->acceptable = event_new(self->base, fd, EV_READ | EV_PERSIST, on_acceptable, added);
    if (!added->acceptable || event_add(added->acceptable, NULL) != 0)
        km_panic("out of memory");
    LL_PREPEND(self->listeners, added);
    take_spare_descriptor(self);
    return KM_SUCCESS;
}

void km_stream_port_stop_accepting(km_port_server *server) {
    port *self = server->port;
    if (server != self->first)
        return;
    free_spare_descriptor(self);
    while (self->listeners) {
        listener *closing = self->listeners;
        self->listeners = closing->next;
        event_free(closing->acceptable);
        km_listen_close(closing->fd);
        free(closing);
    }
}

// ---- The port's servers

// Raises the process's limit on descriptors if it has to, and leaves some for the database and the workers.
static unsigned affordable_connections(unsigned wanted) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return wanted;
    const struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    if (wanted > limit.rlim_cur / 4 && setrlimit(RLIMIT_NOFILE, &raised) == 0)
        limit = raised;
    return (unsigned)KM_MIN(wanted, limit.rlim_cur - KM_MIN(SPARE_DESCRIPTORS, limit.rlim_cur / 2));
}

void km_stream_port_open(km_port_server *first, struct event_base *base, const km_stream_config *config) {
    port *self = KM_NEW(port);
    *self = (port){.config = *config, .base = base, .first = first, .servers = first, .spare_fd = -1};
    self->limits[KM_REGULAR] = affordable_connections(config->max_connections);
    self->limits[KM_SURPLUS] = config->takes_surplus ? KM_STREAM_SURPLUS_CONNECTIONS : 0;
    self->resume = evtimer_new(base, resume_accepting, self);
    if (!self->resume)
        km_panic("out of memory");
    first->port = self;
}

// The first server comes last in the list and so loses ties, because it has the accepting to do.
void km_stream_port_join(km_port_server *server, const km_port_server *sibling) {
    server->port = sibling->port;
    LL_PREPEND(server->port->servers, server);
}

void km_stream_port_leave(km_port_server *server) {
    port *self = server->port;
    km_stream_port_stop_accepting(server);
    LL_DELETE(self->servers, server);
    if (server == self->first) {
        event_free(self->resume);
        self->first = NULL;
    }
    if (!self->servers)
        free(self);
}
