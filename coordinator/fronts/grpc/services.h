// What the files of the gRPC front share. Each request's context is its thread's km_grpc_services.
#pragma once

#include "common/net/grpc/grpc_server.h"
#include "coordinator/fronts/service.h"
#include "coordinator/pipeline/submitter.h"

// Indexes into a request's metadata.
enum { KM_METADATA_AUTHORIZATION, KM_METADATA_NAMESPACE, KM_METADATA_IDEMPOTENCY_ID };

typedef struct {
    km_submitter *submitter;
    km_grpc_server *server;
    struct event *health_poll;   // Runs km_grpc_health_poll while there are watches.
    km_state_query health_query; // The poll's. Its `answered` is NULL unless it is on its way.
    struct km_grpc_watch *watches;
} km_grpc_services;

// ---- unary.c

extern const km_grpc_handler km_grpc_unary;
// Does km_caller_update with the request's credentials.
KM_RESULT km_grpc_read_caller(const km_grpc_request *request, km_caller **caller);

// ---- bulk.c

extern const km_grpc_handler km_grpc_batch, km_grpc_stream;

// ---- health.c

extern const km_grpc_handler km_grpc_health_check, km_grpc_health_watch;
void km_grpc_health_poll(evutil_socket_t fd, short what, void *services);

// ---- reflection.c

extern const km_grpc_handler km_grpc_reflection;
// Appends the ServerReflectionResponse to a ServerReflectionRequest. Fails only if that is not well-formed.
KM_RESULT km_grpc_reflect(km_span request, km_buffer *response);
