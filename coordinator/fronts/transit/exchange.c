#include "coordinator/fronts/transit/exchange.h"

#include <stdlib.h>
#include <time.h>

#define KEPT_BUFFER_BYTES KM_KIB(64)
#define SMALL_REQUEST_BYTES KM_KIB(16)
#define MAX_HELD_BYTES KM_MIB(256)

static unsigned http_status_of(km_code code) {
    static const unsigned statuses[] = {
        [KM_INVALID] = 400,      [KM_NOT_FOUND] = 400,   [KM_EXISTS] = 400,      [KM_PRECONDITION] = 400,
        [KM_OUT_OF_RANGE] = 400, [KM_UNSUPPORTED] = 400, [KM_DENIED] = 403,      [KM_UNAUTHENTICATED] = 403,
        [KM_BUSY] = 429,         [KM_ABORTED] = 503,     [KM_UNAVAILABLE] = 503, [KM_DEADLINE] = 504,
    };
    return (size_t)code < KM_COUNT(statuses) && statuses[code] ? statuses[code] : 500;
}

static void free_exchange(km_exchange *exchange) {
    km_caller_free(&exchange->caller);
    free(exchange);
}

static void end_request(km_exchange *exchange) {
    km_buffer_clear(&exchange->transit->reply, KEPT_BUFFER_BYTES);
    km_arena_free(&exchange->arena);
    exchange->transit->held_bytes -= exchange->held_bytes;
    exchange->held_bytes = 0;
    exchange->request = NULL;
    exchange->warning = NULL;
    exchange->work = NULL;
    exchange->cancel = NULL;
    if (!exchange->connection)
        free_exchange(exchange);
}

void km_exchange_close(km_exchange *exchange) {
    exchange->connection = NULL;
    if (!exchange->request)
        free_exchange(exchange);
    else if (exchange->cancel)
        exchange->cancel(exchange);
}

void km_exchange_start_afresh(km_exchange *exchange, km_arena arena, void *work) {
    km_arena_free(&exchange->arena);
    exchange->arena = arena;
    exchange->work = work;
    km_fields_start(&exchange->fields, NULL, &exchange->arena, &exchange->transit->scratch);
    for (size_t i = 0; i < KM_ROUTE_MAX_PARTS; i++)
        exchange->parts[i] = "";
}

km_status km_exchange_account(km_exchange *exchange) {
    km_transit *transit = exchange->transit;
    size_t others = transit->held_bytes - exchange->held_bytes;
    exchange->held_bytes = exchange->arena.used_bytes;
    transit->held_bytes = others + exchange->held_bytes;
    if (exchange->held_bytes > SMALL_REQUEST_BYTES && others > MAX_HELD_BYTES)
        return km_fail(KM_BUSY, "the server holds too many large requests; try again shortly");
    return KM_SUCCESS;
}

static void run_next(km_exchange *exchange, const km_status *outcome, const void *response) {
    if (!exchange->connection) {
        end_request(exchange);
        return;
    }
    km_status status = exchange->next(exchange, outcome, response);
    if (status.code != KM_OK)
        km_exchange_settle(exchange, &status);
}

static void on_call_done(km_call *call, const km_status *status, km_span encoded) {
    km_exchange *exchange = KM_CONTAINER(call, km_exchange, call);
    void *response = NULL;
    km_status outcome =
        status->code == KM_OK ? km_unpack(call->method->response, encoded, &exchange->arena, &response) : *status;
    run_next(exchange, &outcome, response);
}

km_status km_exchange_call(km_exchange *exchange, km_method_id method, const void *request, km_transit_step *next) {
    km_buffer *scratch = &exchange->transit->scratch;
    km_pack(request, scratch);
    exchange->next = next;
    exchange->call = (km_call){
        .method = &km_methods[method],
        .caller = exchange->caller,
        .request = km_arena_copy(&exchange->arena, km_buffer_span(scratch)),
        .done = on_call_done,
    };
    km_buffer_clear(scratch, KEPT_BUFFER_BYTES);
    if (exchange->connection && exchange->call.method->kind == KM_KIND_CHANGE)
        exchange->call.idempotency_id =
            km_arena_copy(&exchange->arena, km_http_header(exchange->request, "Keymill-Idempotency-Id"));
    km_pipeline_submit(exchange->transit->pipeline, &exchange->call);
    return KM_SUCCESS;
}

km_status km_exchange_authenticate(km_exchange *exchange, km_transit_step *next) {
    const Pb__DescribeSelfRequest request = PB__DESCRIBE_SELF_REQUEST__INIT;
    return km_exchange_call(exchange, KM_METHOD_DESCRIBE_SELF, &request, next);
}

static void on_turn(evutil_socket_t fd, short what, void *exchange) {
    (void)fd;
    (void)what;
    run_next(exchange, &(km_status){.code = KM_OK}, NULL);
}

km_status km_exchange_yield(km_exchange *exchange, km_transit_step *next) {
    exchange->next = next;
    // libevent runs a zero timeout in the same turn, before it looks at the sockets again.
    const struct timeval soon = {.tv_usec = 1};
    if (event_base_once(exchange->transit->base, -1, EV_TIMEOUT, on_turn, exchange, &soon) != 0)
        km_panic("out of memory");
    return KM_SUCCESS;
}

km_buffer *km_exchange_begin_reply(km_exchange *exchange) {
    km_buffer *out = &exchange->transit->reply;
    if (out->len == 0)
        km_json_begin_object(out, NULL);
    return out;
}

km_status km_exchange_reply(km_exchange *exchange, unsigned status) {
    km_buffer *out = &exchange->transit->reply;
    km_buffer_append_text(out, "}\n");
    if (exchange->connection)
        km_http_respond(exchange->connection, status, "application/json", km_buffer_span(out));
    end_request(exchange);
    return KM_SUCCESS;
}

static void put_request_id(km_transit *transit, km_buffer *out) {
    uint8_t *id = transit->request_id;
    for (size_t at = sizeof transit->request_id; at > 0 && ++id[at - 1] == 0;)
        at--;
    static const uint8_t group_bytes[] = {4, 2, 2, 2, 6};
    for (size_t i = 0; i < KM_COUNT(group_bytes); id += group_bytes[i++]) {
        km_buffer_append_byte(out, i == 0 ? '"' : '-');
        km_hex_encode((km_span){id, group_bytes[i]}, out);
    }
    km_buffer_append_byte(out, '"');
}

km_buffer *km_exchange_begin_section(km_exchange *exchange, const char *section) {
    km_buffer *out = km_exchange_begin_reply(exchange);
    km_json_put_name(out, "request_id");
    put_request_id(exchange->transit, out);
    km_buffer_append_text(out, ",\"lease_id\":\"\",\"renewable\":false,\"lease_duration\":0,\"wrap_info\":null");
    km_json_put_null(out, strcmp(section, "data") == 0 ? "auth" : "data");
    km_json_begin_object(out, section);
    return out;
}

km_status km_exchange_reply_section(km_exchange *exchange, unsigned status) {
    km_buffer *out = &exchange->transit->reply;
    km_json_end_object(out);
    const char *ignored = km_fields_warning(&exchange->fields);
    if (ignored || exchange->warning) {
        km_json_begin_array(out, "warnings");
        if (exchange->warning)
            km_json_put_text(out, NULL, exchange->warning);
        if (ignored)
            km_json_put_text(out, NULL, ignored);
        km_json_end_array(out);
    } else {
        km_json_put_null(out, "warnings");
    }
    km_json_put_text(out, "mount_type", exchange->mount_type);
    return km_exchange_reply(exchange, status);
}

km_status km_exchange_reply_no_content(km_exchange *exchange, const km_status *outcome, const void *response) {
    (void)response;
    KM_TRY(*outcome);
    return km_exchange_reply(exchange, 204);
}

km_status km_exchange_reply_error(km_exchange *exchange, unsigned status, const char *message) {
    km_buffer_truncate(&exchange->transit->reply, 0);
    km_buffer *out = km_exchange_begin_reply(exchange);
    km_json_begin_array(out, "errors");
    // Vault's clients know a lapsed token by these words.
    if (status == 403)
        km_json_put_text(out, NULL, "permission denied");
    if (message)
        km_json_put_text(out, NULL, message);
    km_json_end_array(out);
    return km_exchange_reply(exchange, status);
}

void km_exchange_settle(km_exchange *exchange, const km_status *status) {
    if (status->code != KM_OK && km_exchange_reply_error(exchange, http_status_of(status->code), status->message).code)
        km_panic("a reply failed");
}

typedef struct {
    unsigned status;
    const char *message;
} refusal;

static KM_RESULT send_refusal(km_exchange *exchange, const km_status *outcome, const void *response) {
    (void)response;
    if (http_status_of(outcome->code) == 403)
        return *outcome;
    const refusal *pending = exchange->work;
    return km_exchange_reply_error(exchange, pending->status, pending->message);
}

void km_exchange_refuse(km_exchange *exchange, unsigned status, const char *message) {
    // Nothing that was read is needed while the token is looked up, and a stranger may have sent it.
    km_arena arena = {0};
    refusal *pending = KM_ARENA_NEW(&arena, refusal, 1);
    *pending = (refusal){status, km_arena_text(&arena, km_span_of(message))};
    km_exchange_start_afresh(exchange, arena, pending);
    km_status sent = km_exchange_authenticate(exchange, send_refusal);
    km_exchange_settle(exchange, &sent);
}

km_span km_transit_token(const km_http_request *request) {
    km_span token = km_http_header(request, "X-Vault-Token");
    if (token.len > 0)
        return token;
    km_span authorization = km_http_header(request, "Authorization");
    return km_http_starts_with(authorization, "Bearer ") ? km_span_from(authorization, strlen("Bearer ")) : token;
}

void km_transit_put_time(km_buffer *out, const char *name, int64_t unix_seconds) {
    char text[40] = "";
    const time_t when = unix_seconds;
    struct tm parts;
    if (gmtime_r(&when, &parts))
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    km_json_put_text(out, name, text);
}
