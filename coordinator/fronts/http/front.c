// The HTTP port: its options and limits, and which of its three users gets a request.
#include "coordinator/fronts/front.h"

#include <stdlib.h>

#include "coordinator/fronts/connect/connect.h"
#include "coordinator/fronts/connect/errors.h"
#include "coordinator/fronts/console/console.h"
#include "coordinator/fronts/service.h"
#include "coordinator/fronts/transit/transit.h"

typedef struct {
    km_transit transit;
    km_connect connect;
    km_console console;
    km_tls *tls;
    km_http_server *server;
    atomic_size_t charged_bytes; // Transit and the JSON API share it, and all instances use the first one's.
} http_front;

// A connection may carry requests for both APIs, one at a time. Each makes its own state when it first needs it.
typedef struct {
    km_exchange *transit;
    km_connect_exchange *connect;
} connection_state;

static const km_option options[] = {
    {.name = "vault-listen",
     .kind = KM_OPTION_TEXT,
     .value_name = "HOST:PORT",
     .help = "The HTTP port: serve Vault's Transit API and the JSON API here."},
    {.name = "vault-mount",
     .kind = KM_OPTION_LIST,
     .value_name = "PATHS",
     .fallback = "transit",
     .help = "The mount paths under which Transit answers, all alike."},
    {.name = "vault-max-connections",
     .kind = KM_OPTION_NUMBER,
     .value_name = "N",
     .fallback = "16384",
     .help = "Past this, the longest idle one is closed.",
     .min = 1,
     .max = 1000000},
    {.name = "vault-io-timeout",
     .kind = KM_OPTION_DURATION,
     .value_name = "TIME",
     .fallback = "30s",
     .help = "How long a client may take to send a request, or leave a reply unread.",
     .min = 100},
    {.name = "vault-idle-timeout",
     .kind = KM_OPTION_DURATION,
     .value_name = "TIME",
     .fallback = "5m",
     .help = "When an unused connection is closed.",
     .min = 100},
    {.name = "console", .kind = KM_OPTION_SWITCH, .help = "Serve the web console at /ui/ on the HTTP port."},
    {0},
};

// ---- Requests

static void on_request(void *context, km_http_connection *connection, const km_http_request *request) {
    http_front *front = context;
    void **place = km_http_state(connection);
    if (!*place)
        *place = KM_NEW(connection_state);
    connection_state *state = *place;

    if (km_span_starts_with(request->path, KM_SERVICE_PATH))
        km_connect_serve(&front->connect, &state->connect, connection, request);
    else if (km_console_has_path(&front->console, request->path))
        km_console_serve(&front->console, connection, request);
    else
        km_transit_serve(&front->transit, &state->transit, connection, request);
}

static void on_refusing(km_span path, const char *reason, km_http_refusal *refusal) {
    if (km_span_starts_with(path, KM_SERVICE_PATH))
        km_connect_reword_refusal(reason, refusal);
}

static void on_closed(void *context, void *closed) {
    (void)context;
    connection_state *state = closed;
    if (state->transit)
        km_exchange_close(state->transit);
    if (state->connect)
        km_connect_exchange_close(state->connect);
    free(state);
}

// ---- The front

static KM_RESULT check_options(const km_options *given) {
    if (km_options_switch(given, "console") && !km_options_text(given, "vault-listen"))
        return km_fail(KM_INVALID, "--console needs the HTTP port; add --vault-listen HOST:PORT");
    return KM_SUCCESS;
}

static KM_RESULT open_users(http_front *front, const km_front_context *context) {
    http_front *first = context->first ?: front;
    const km_sequence_context sequences = {.base = context->loop->base,
                                           .submitter = context->submitter,
                                           .max_charged_bytes = context->memory->bytes[KM_BOUND_TRANSIT_OPEN],
                                           .memory_limit_bytes = context->memory->limit_bytes,
                                           .charged_bytes = &first->charged_bytes};
    km_connect_open(&front->connect, &sequences);
    KM_TRY(km_transit_open(&front->transit, &sequences, km_options_list(context->options, "vault-mount")));
    return km_console_open(&front->console, km_options_switch(context->options, "console"));
}

static KM_RESULT open_server(http_front *front, const km_front_context *context) {
    static const char *const protocols[] = {"http/1.1", NULL};
    KM_TRY(km_front_open_tls(context, protocols, &front->tls));

    const http_front *first = context->first;
    int64_t io_timeout_ms = km_options_number(context->options, "vault-io-timeout");
    const km_http_config config = {
        .stream = {.address = km_options_text(context->options, "vault-listen"),
                   .tls = front->tls,
                   .max_connections = context->max_connections,
                   .write_timeout_ms = io_timeout_ms,
                   .loop = context->loop},
        .max_body_bytes = KM_MIB(32),
        .max_buffered_bytes = context->memory->bytes[KM_BOUND_TRANSIT_BUFFERED],
        .request_timeout_ms = io_timeout_ms,
        .idle_timeout_ms = km_options_number(context->options, "vault-idle-timeout"),
        .sibling = first ? first->server : NULL,
    };
    const km_http_events events = {
        .request = on_request, .closed = on_closed, .refusing = on_refusing, .context = front};
    return km_http_server_open(context->loop->base, &config, &events, &front->server);
}

static unsigned wanted_connections(const km_options *given, const km_memory_bounds *memory) {
    return km_options_text(given, "vault-listen") ? km_memory_bounds_connections(memory, given, "vault-max-connections")
                                                  : 0;
}

static void stop(void *state) {
    http_front *front = state;
    km_http_server_free(&front->server);
    km_tls_free(&front->tls);
    km_transit_close(&front->transit);
    km_connect_close(&front->connect);
    free(front);
}

static KM_RESULT start(const km_front_context *context, void **state) {
    http_front *front = KM_NEW(http_front);
    km_status status = open_users(front, context);
    if (status.code == KM_OK)
        status = open_server(front, context);
    if (status.code == KM_OK)
        *state = front;
    else
        stop(front);
    return status;
}

static void drain(void *state) {
    km_http_server_drain(((http_front *)state)->server);
}

static bool is_answering(void *state) {
    return km_http_server_is_answering(((http_front *)state)->server);
}

// The log knows the port by the name of its first user.
const km_front km_http_front = {.name = "transit",
                                .options = options,
                                .check_options = check_options,
                                .wanted_connections = wanted_connections,
                                .start = start,
                                .drain = drain,
                                .is_answering = is_answering,
                                .stop = stop};
