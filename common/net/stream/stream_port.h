// A port: its listening sockets, and its limit on connections. The first of its servers accepts, on its own loop, and
// gives each connection to the server that has the fewest. Only stream_server.c uses this.
#pragma once

#include <stdatomic.h>

#include "common/net/stream/listen.h"
#include "common/net/stream/stream_server.h"

// A connection within the port's limit, or one beyond it that is taken only to be told so. Each kind has its own limit.
typedef enum { KM_REGULAR, KM_SURPLUS, KM_CONNECTION_KINDS } km_connection_kind;

typedef struct {
    int fd;
    km_tls *tls;
    km_connection_kind kind;
    struct sockaddr_storage peer;
} km_accepted;

// What a port knows of one of its servers, which embeds it. The hooks run on that server's loop.
typedef struct km_port_server km_port_server;
struct km_port_server {
    km_loop *loop;
    void (*add)(km_port_server *server, const km_accepted *accepted);
    // Closes the connection of that kind that has been idle longest. False if none has been since that time.
    bool (*close_idle)(km_port_server *server, km_connection_kind kind, int64_t idle_by_us);
    // The server keeps this up to date: since when that connection has been idle, or 0.
    _Atomic int64_t idle_since_us[KM_CONNECTION_KINDS];

    // The port's own.
    struct km_stream_port *port;
    km_port_server *next;
    atomic_uint connections;
};

// Makes a port with this as its first server.
void km_stream_port_open(km_port_server *first, struct event_base *base, const km_stream_config *config);
void km_stream_port_join(km_port_server *server, const km_port_server *sibling);
// The port is freed with its last server.
void km_stream_port_leave(km_port_server *server);

// These two do nothing unless they are given the first server.
KM_RESULT km_stream_port_listen(km_port_server *server, const char *address, km_tls *tls);
void km_stream_port_stop_accepting(km_port_server *server);
// The server has closed the descriptor of a connection that it was given.
void km_stream_port_closed(km_port_server *server, km_connection_kind kind);
