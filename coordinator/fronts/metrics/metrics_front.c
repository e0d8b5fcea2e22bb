// The HTTP port for Prometheus and for probes: /metrics, /livez and /readyz. It needs no token, and names no key.
#include "common/base/arena.h"
#include "common/net/http/http_server.h"
#include "coordinator/fronts/front.h"
#include "coordinator/pipeline/metrics.h"
#include "coordinator/pipeline/readiness.h"

enum { MAX_CONNECTIONS = 256 };

typedef struct {
    km_pipeline *pipeline;
    km_http_server *server;
} front;

static void respond_line(km_http_connection *connection, unsigned status, const char *text) {
    KM_AUTO(km_buffer) body = {0};
    km_buffer_printf(&body, "%s\n", text);
    km_http_respond(connection, status, "text/plain; charset=utf-8", km_buffer_span(&body));
}

static void respond_readiness(km_http_connection *connection, km_readiness readiness) {
    KM_AUTO(km_arena) arena = {0};
    if (!readiness.serving)
        respond_line(connection, 503, readiness.cause.message);
    else if (readiness.cause.code != KM_OK)
        respond_line(connection, 200, km_arena_printf(&arena, "ok\n%s: %s", readiness.state, readiness.cause.message));
    else
        respond_line(connection, 200, "ok");
}

static void on_request(void *context, km_http_connection *connection, const km_http_request *request) {
    const front *self = context;
    if (!km_span_is(request->method, "GET") && !km_span_is(request->method, "HEAD")) {
        respond_line(connection, 405, "use GET");
    } else if (km_span_is(request->path, "/livez")) {
        respond_line(connection, 200, "ok");
    } else if (km_span_is(request->path, "/readyz")) {
        respond_readiness(connection, km_pipeline_readiness(self->pipeline));
    } else if (km_span_is(request->path, "/metrics")) {
        KM_AUTO(km_buffer) body = {0};
        km_metrics_write(self->pipeline, &body);
        km_http_respond(connection, 200, "text/plain; version=0.0.4; charset=utf-8", km_buffer_span(&body));
    } else {
        respond_line(connection, 404, "this port serves /metrics, /livez and /readyz");
    }
}

static unsigned wanted_connections(const km_options *given, const km_memory_bounds *memory) {
    (void)memory;
    return km_options_text(given, "metrics-listen") ? MAX_CONNECTIONS : 0;
}

static KM_RESULT start(const km_front_context *context, void **state) {
    front *self = KM_NEW(front);
    *state = self;
    self->pipeline = context->pipeline;
    km_http_config config = {.stream = {.address = km_options_text(context->options, "metrics-listen"),
                                        .holds_no_secrets = true,
                                        .max_connections = context->max_connections,
                                        .keeps_spare_descriptor = true}};
    return km_http_server_open(context->loop->base, &config, &(km_http_events){.request = on_request, .context = self},
                               &self->server);
}

static void stop(void *state) {
    km_http_server_free(&((front *)state)->server);
}

static const km_option options[] = {
    {.name = "metrics-listen",
     .kind = KM_OPTION_TEXT,
     .value_name = "HOST:PORT",
     .help = "Where /metrics, /livez and /readyz are served"},
    {0},
};

// It has no `drain`: probes must go on being answered, so that they see it.
const km_front km_metrics_front = {.name = "metrics",
                                   .options = options,
                                   .stays_on_main_thread = true,
                                   .wanted_connections = wanted_connections,
                                   .start = start,
                                   .stop = stop};
