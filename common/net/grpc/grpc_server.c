// The gRPC server as a whole: its life, and the limits over all of its connections.
#include <stdlib.h>
#include <utlist.h>

#include "common/net/grpc/grpc_internal.h"

// Refusing the newest call would let a few slow clients keep all others out, so the slowest are ended instead.
static bool evict_slowest(km_budget *buffered, const void *spared) {
    (void)spared;
    km_grpc_server *server = KM_CONTAINER(buffered, km_grpc_server, buffered);
    if (!server->holders)
        return false;
    km_grpc_call_abandon(server->holders, km_fail(KM_BUSY, "the server's %zu bytes for gRPC messages are in use",
                                                  server->config.max_buffered_bytes));
    return true;
}

static bool evict_oldest(km_budget *calls, const void *spared) {
    (void)spared;
    km_grpc_server *server = KM_CONTAINER(calls, km_grpc_server, calls);
    if (!server->evictable)
        return false;
    km_grpc_call_abandon(server->evictable, km_grpc_server_too_many_calls());
    return true;
}

km_status km_grpc_server_too_many_calls(void) {
    return km_fail(KM_BUSY, "the server has its limit of %d open gRPC calls", KM_GRPC_MAX_CALLS);
}

km_status km_grpc_server_open(struct event_base *base, const km_grpc_config *config, km_grpc_server **out) {
    km_grpc_server *server = KM_NEW(km_grpc_server);
    server->base = base;
    server->config = *config;
    km_grpc_server *sibling = config->sibling;
    km_stream_events events = km_grpc_connection_events(server);
    km_status status =
        km_stream_server_open(base, &config->stream, &events, sibling ? sibling->streams : NULL, &server->streams);
    if (status.code != KM_OK) {
        free(server);
        return status;
    }

    km_loop *loop = config->stream.loop;
    km_budget_open(&server->calls, KM_GRPC_MAX_CALLS, evict_oldest, loop, sibling ? &sibling->calls : NULL);
    km_budget_open(&server->buffered, config->max_buffered_bytes, evict_slowest, loop,
                   sibling ? &sibling->buffered : NULL);
    *out = server;
    return KM_SUCCESS;
}

void km_grpc_server_make_room(km_grpc_server *server) {
    km_budget_make_room(&server->buffered, NULL);
    km_budget_make_room(&server->calls, NULL);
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
    km_budget_close(&(*server)->calls);
    km_budget_close(&(*server)->buffered);
    free(*server);
    *server = NULL;
}
