// The gRPC server as a whole: its life, and the limits over all of its connections.
#include <stdlib.h>
#include <utlist.h>

#include "common/net/grpc/grpc_internal.h"

km_status km_grpc_server_open(struct event_base *base, const km_grpc_config *config, km_grpc_server **out) {
    km_grpc_server *server = KM_NEW(km_grpc_server);
    server->base = base;
    server->config = *config;
    km_stream_events events = km_grpc_connection_events(server);
    km_status status = km_stream_server_open(base, &config->stream, &events, &server->streams);
    if (status.code == KM_OK)
        *out = server;
    else
        free(server);
    return status;
}

// Refusing the newest call would let a few slow clients keep all others out, so the slowest are ended instead.
void km_grpc_server_make_room(km_grpc_server *server) {
    while (server->buffered_bytes > server->config.max_buffered_bytes && server->holders)
        km_grpc_call_abandon(server->holders, km_fail(KM_BUSY, "the server's %zu bytes for gRPC messages are in use",
                                                      server->config.max_buffered_bytes));
    while (server->call_count > KM_GRPC_MAX_CALLS && server->evictable)
        km_grpc_call_abandon(server->evictable,
                             km_fail(KM_BUSY, "the server has its limit of %d open gRPC calls", KM_GRPC_MAX_CALLS));
}

void km_grpc_server_drain(km_grpc_server *server) {
    if (server->draining)
        return;
    server->draining = true;
    km_stream_server_stop_accepting(server->streams);
    km_grpc_connection *connection = NULL;
    DL_FOREACH(server->connections, connection) {
        km_grpc_connection_go_away(connection);
        for (km_grpc_call *call = connection->calls; call; call = call->in_connection.next)
            km_grpc_call_wake(call);
    }
}

bool km_grpc_server_is_answering(const km_grpc_server *server) {
    const km_grpc_connection *connection = server->connections;
    while (connection && connection->kept_calls == 0)
        connection = connection->next;
    return connection != NULL;
}

void km_grpc_server_free(km_grpc_server **server) {
    if (!*server)
        return;
    km_grpc_server_drain(*server);
    km_grpc_connection *connection = NULL;
    DL_FOREACH((*server)->connections, connection) {
        km_grpc_connection_service(connection);
        km_grpc_connection_go_away(connection);
        km_grpc_connection_service(connection);
    }
    km_stream_server_free(&(*server)->streams);
    free(*server);
    *server = NULL;
}
