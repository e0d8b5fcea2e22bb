// The front for Vault's clients: takes HTTP requests, and starts each on its route.
#include "coordinator/fronts/front.h"

#include <openssl/rand.h>
#include <stdlib.h>

#include "common/base/name.h"
#include "coordinator/fronts/transit/jwks.h"
#include "coordinator/fronts/transit/routes.h"
#include "store/namespaces.h"

typedef struct {
    km_transit transit;
    km_tls *tls;
    km_http_server *server;
    atomic_size_t charged_bytes; // All instances use the first one's.
} transit_front;

static const km_option options[] = {
    {.name = "vault-listen",
     .kind = KM_OPTION_TEXT,
     .value_name = "HOST:PORT",
     .help = "Serve Vault's Transit API here."},
    {.name = "vault-mount",
     .kind = KM_OPTION_LIST,
     .value_name = "PATHS",
     .fallback = "transit",
     .help = "The mount paths under which it answers, all alike."},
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
    {0},
};

// Vault's clients write a namespace as a path, "payments/", and some begin it with the top namespace. That is the same
// as naming none, unless the cluster has a namespace of that very name.
static km_span namespace_in(const km_transit *transit, km_span path) {
    if (km_span_starts_with(path, "/"))
        path = km_span_from(path, 1);
    if (path.len > 0 && path.data[path.len - 1] == '/')
        path.len--;

    km_span below = path;
    if (!km_span_is(km_span_split(&below, '/'), KM_VAULT_ROOT_NAMESPACE))
        return path;
    return below.len == 0 && km_submitter_has_root_namespace(transit->sequences.submitter) ? path : below;
}

static void refuse_route(km_exchange *exchange, const km_route *route, unsigned http_status) {
    const char *message = "unsupported path: Keymill serves Vault's Transit API under the mounts of --vault-mount, and "
                          "a key's name has up to 128 letters, digits and '_', with '-' and '.' inside";
    if (route) {
        http_status = 400;
        message = km_arena_printf(&exchange->sequence.arena, "Keymill does not support %s", route->unsupported);
    } else if (http_status == 405) {
        message = "unsupported operation: this path does not take that method";
    }
    if (km_exchange_reply_error(exchange, http_status, message).code != KM_OK)
        km_panic("a reply failed");
}

static KM_RESULT start_route(km_exchange *exchange, const km_route *route) {
    const km_http_request *request = exchange->request;
    if (km_http_header(request, "X-Vault-Wrap-TTL").len > 0)
        return km_fail(KM_UNSUPPORTED, "Keymill does not support response wrapping; leave out X-Vault-Wrap-TTL");

    bool may_be_form =
        km_http_starts_with(km_http_header(request, "Content-Type"), "application/x-www-form-urlencoded");
    const km_json *body = NULL;
    KM_TRY(km_fields_parse(request->body, may_be_form, &exchange->sequence.arena, &body));
    km_fields_start(&exchange->fields, body, &exchange->sequence.arena, &exchange->transit->sequences.scratch);
    // The route is about to decode the fields, so a server that has no room for them says so first.
    KM_TRY(km_sequence_charge_ahead(&exchange->sequence, request->body.len));
    return route->start(exchange);
}

static void on_request(void *context, km_http_connection *connection, const km_http_request *request) {
    void **state = km_http_state(connection);
    if (!*state)
        *state = KM_NEW(km_exchange);
    km_exchange *exchange = *state;
    exchange->transit = context;
    exchange->sequence.context = &exchange->transit->sequences;
    exchange->connection = connection;
    exchange->request = request;
    if (km_span_starts_with(request->path, KM_JWKS_PATH_PREFIX)) {
        km_jwks_serve(exchange);
        return;
    }

    unsigned http_status = 0;
    km_span in_path = {0};
    const km_route *route = km_route_find(exchange, &in_path, &http_status);
    // This comes before the token is looked at, so that nobody takes a missing feature for a missing grant.
    if (!route || route->unsupported) {
        refuse_route(exchange, route, http_status);
        return;
    }

    in_path = namespace_in(exchange->transit, in_path);
    km_span in_header = namespace_in(exchange->transit, km_http_header(request, "X-Vault-Namespace"));
    const km_credentials credentials = {
        .token = route->needs_no_token && !route->uses_given_token ? (km_span){0} : km_transit_token(request),
        .namespace = in_path.len > 0 ? in_path : in_header,
        .address = km_stream_address(km_http_stream(connection)),
        .identity = km_stream_identity(km_http_stream(connection)),
    };
    km_caller_update(&exchange->sequence.caller, &credentials);
    if (!route->needs_no_token && credentials.token.len == 0) {
        km_exchange_refuse(exchange, 403, "the request has no token; send one in X-Vault-Token");
        return;
    }

    km_status status = in_path.len > 0 && in_header.len > 0
                           ? km_fail(KM_INVALID, "namespaces do not nest; name one in the path or in "
                                                 "X-Vault-Namespace, and not in both")
                           : start_route(exchange, route);
    if (status.code == KM_OK)
        return;
    // As in Vault, a bad token outranks a bad request. An overloaded server does not spend a call to find out.
    if (status.code != KM_BUSY && !route->needs_no_token)
        km_exchange_refuse(exchange, 400, status.message);
    else
        km_exchange_fail(&exchange->sequence, &status);
}

static void on_closed(void *context, void *exchange) {
    (void)context;
    km_exchange_close(exchange);
}

static void stop(void *state) {
    transit_front *front = state;
    km_http_server_free(&front->server);
    km_tls_free(&front->tls);
    km_buffer_free(&front->transit.sequences.scratch);
    km_buffer_free(&front->transit.reply);
    free(front);
}

static KM_RESULT check_mount(const char *mount, const char *const *mounts) {
    km_span rest = km_span_of(mount), first = km_span_split(&rest, '/');
    if (km_span_is(first, "sys") || km_span_is(first, "auth"))
        return km_fail(KM_INVALID, "--vault-mount cannot be '%.*s', which Vault's API keeps for itself",
                       KM_SHOW(first));
    KM_TRY(km_name_check(first, "mount"));
    for (const char *slash = strchr(mount, '/'); slash; slash = strchr(slash + 1, '/'))
        KM_TRY(km_name_check(km_span_split(&rest, '/'), "mount"));

    size_t len = strlen(mount);
    for (const char *const *other = mounts; *other; other++)
        if (strncmp(*other, mount, len) == 0 && (*other)[len] == '/')
            return km_fail(KM_INVALID, "--vault-mount cannot have both '%.100s' and '%.100s' inside it", mount, *other);
    return KM_SUCCESS;
}

static KM_RESULT open_server(transit_front *front, const km_front_context *context) {
    for (const char *const *mount = front->transit.mounts; *mount; mount++)
        KM_TRY(check_mount(*mount, front->transit.mounts));
    if (RAND_bytes(front->transit.request_id, sizeof front->transit.request_id) != 1)
        return km_fail_openssl("draw a request id");

    static const char *const protocols[] = {"http/1.1", NULL};
    KM_TRY(km_front_open_tls(context, protocols, &front->tls));

    const transit_front *first = context->first;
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
    const km_http_events events = {.request = on_request, .closed = on_closed, .context = &front->transit};
    return km_http_server_open(context->loop->base, &config, &events, &front->server);
}

static unsigned wanted_connections(const km_options *given, const km_memory_bounds *memory) {
    return km_options_text(given, "vault-listen") ? km_memory_bounds_connections(memory, given, "vault-max-connections")
                                                  : 0;
}

static KM_RESULT start(const km_front_context *context, void **state) {
    transit_front *first = context->first;
    transit_front *front = KM_NEW(transit_front);
    front->transit.sequences =
        (km_sequence_context){.base = context->loop->base,
                              .submitter = context->submitter,
                              .failed = km_exchange_fail,
                              .max_charged_bytes = context->memory->bytes[KM_BOUND_TRANSIT_OPEN],
                              .memory_limit_bytes = context->memory->limit_bytes,
                              .charged_bytes = first ? &first->charged_bytes : &front->charged_bytes};
    front->transit.mounts = km_options_list(context->options, "vault-mount");
    km_status status = open_server(front, context);
    if (status.code == KM_OK)
        *state = front;
    else
        stop(front);
    return status;
}

static void drain(void *state) {
    km_http_server_drain(((transit_front *)state)->server);
}

static bool is_answering(void *state) {
    return km_http_server_is_answering(((transit_front *)state)->server);
}

const km_front km_transit_front = {.name = "transit",
                                   .options = options,
                                   .wanted_connections = wanted_connections,
                                   .start = start,
                                   .drain = drain,
                                   .is_answering = is_answering,
                                   .stop = stop};
