#include "coordinator/fronts/transit/transit.h"

#include <openssl/rand.h>

#include "common/base/name.h"
#include "common/net/stream/certificate_end.h"
#include "coordinator/fronts/transit/jwks.h"
#include "coordinator/fronts/transit/routes.h"
#include "store/namespaces.h"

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

void km_transit_serve(km_transit *transit, km_exchange **state, km_http_connection *connection,
                      const km_http_request *request) {
    if (!*state)
        *state = KM_NEW(km_exchange);
    km_exchange *exchange = *state;
    exchange->transit = transit;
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
    const km_stream *stream = km_http_stream(connection);
    const km_credentials credentials = {
        .token = route->needs_no_token && !route->uses_given_token ? (km_span){0} : km_transit_token(request),
        .namespace = in_path.len > 0 ? in_path : in_header,
        .address = km_stream_address(stream),
        .identity = route->needs_no_token ? km_stream_unexpired_identity(stream) : km_stream_identity(stream),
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

km_status km_transit_open(km_transit *transit, const km_sequence_context *sequences, const char *const *mounts) {
    *transit = (km_transit){.sequences = *sequences, .mounts = mounts};
    transit->sequences.failed = km_exchange_fail;
    for (const char *const *mount = mounts; *mount; mount++)
        KM_TRY(check_mount(*mount, mounts));
    if (RAND_bytes(transit->request_id, sizeof transit->request_id) != 1)
        return km_fail_openssl("draw a request id");
    return KM_SUCCESS;
}

void km_transit_close(km_transit *transit) {
    km_buffer_free(&transit->sequences.scratch);
    km_buffer_free(&transit->reply);
}
