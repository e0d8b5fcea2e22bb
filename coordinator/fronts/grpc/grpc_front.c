// The gRPC front: its options, its listener, and which handler serves which path.
#include <stdlib.h>

#include "coordinator/fronts/front.h"
#include "coordinator/fronts/grpc/services.h"
#include "coordinator/memory/defaults.h"

typedef struct {
    km_grpc_services services;
    km_tls *tls;
} grpc_front;

static const km_option options[] = {
    {.name = "grpc-listen", .value_name = "HOST:PORT", .help = "Serve gRPC here; off loopback this needs --tls-cert"},
    {.name = "grpc-max-connections",
     .kind = KM_OPTION_NUMBER,
     .value_name = "N",
     .fallback = "4096",
     .help = "gRPC connections; at the limit the one idle longest makes room",
     .min = 1,
     .max = 1000000},
    {.name = "grpc-max-buffered",
     .kind = KM_OPTION_BYTES,
     .value_name = "BYTES",
     .fallback = KM_MIB_TEXT(KM_DEFAULT_GRPC_BUFFERED_MIB),
     .help = "Memory for gRPC messages; beyond it the slowest calls are ended",
     .min = 32 << 20},
    {.name = "grpc-stall-timeout",
     .kind = KM_OPTION_DURATION,
     .value_name = "TIME",
     .fallback = "30s",
     .help = "End a gRPC call whose request takes this long to arrive, or whose client reads nothing for this long",
     .min = 100,
     .max = 3600000},
    {0},
};

static const struct {
    const char *path;
    const km_grpc_handler *handler;
} routes[] = {
    {KM_SERVICE_PATH "Batch", &km_grpc_batch},
    {KM_SERVICE_PATH "Stream", &km_grpc_stream},
    {"/grpc.health.v1.Health/Check", &km_grpc_health_check},
    {"/grpc.health.v1.Health/Watch", &km_grpc_health_watch},
    {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", &km_grpc_reflection},
    {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", &km_grpc_reflection},
};

static const km_grpc_handler *route(km_span path) {
    if (km_service_method(path))
        return &km_grpc_unary;
    for (size_t i = 0; i < KM_COUNT(routes); i++)
        if (km_span_is(path, routes[i].path))
            return routes[i].handler;
    return NULL;
}

static void forget_caller(void *connection_state) {
    km_caller *caller = connection_state;
    km_caller_free(&caller);
}

static void stop(void *state) {
    grpc_front *front = state;
    km_grpc_server_free(&front->services.server);
    event_free(front->services.health_poll);
    km_tls_free(&front->tls);
    free(front);
}

static KM_RESULT open_server(grpc_front *front, const km_front_context *context) {
    static const char *const protocols[] = {"h2", NULL};
    KM_TRY(km_front_open_tls(context, protocols, &front->tls));
    const grpc_front *first = context->first;
    const km_grpc_config config = {
        .stream = {.address = km_options_text(context->options, "grpc-listen"),
                   .tls = front->tls,
                   .max_connections = context->max_connections,
                   .write_timeout_ms = km_options_number(context->options, "grpc-stall-timeout"),
                   .loop = context->loop},
        .max_buffered_bytes = context->memory->bytes[KM_BOUND_GRPC_BUFFERED],
        .route = route,
        .metadata = {[KM_METADATA_AUTHORIZATION] = "authorization",
                     [KM_METADATA_NAMESPACE] = "keymill-namespace",
                     [KM_METADATA_IDEMPOTENCY_ID] = "keymill-idempotency-id"},
        .reserved_prefix = "keymill-",
        .connection_closed = forget_caller,
        .context = &front->services,
        .sibling = first ? first->services.server : NULL,
    };
    return km_grpc_server_open(context->loop->base, &config, &front->services.server);
}

static unsigned wanted_connections(const km_options *given, const km_memory_bounds *memory) {
    return km_options_text(given, "grpc-listen") ? km_memory_bounds_connections(memory, given, "grpc-max-connections")
                                                 : 0;
}

static KM_RESULT start(const km_front_context *context, void **state) {
    grpc_front *front = KM_NEW(grpc_front);
    front->services.submitter = context->submitter;
    front->services.health_poll = evtimer_new(context->loop->base, km_grpc_health_poll, &front->services);
    if (!front->services.health_poll)
        km_panic("out of memory");
    km_status status = open_server(front, context);
    if (status.code == KM_OK)
        *state = front;
    else
        stop(front);
    return status;
}

static void drain(void *state) {
    grpc_front *front = state;
    km_grpc_server_drain(front->services.server);
}

static bool is_answering(void *state) {
    const grpc_front *front = state;
    return km_grpc_server_is_answering(front->services.server);
}

const km_front km_grpc_front = {.name = "grpc",
                                .options = options,
                                .wanted_connections = wanted_connections,
                                .start = start,
                                .drain = drain,
                                .is_answering = is_answering,
                                .stop = stop};
