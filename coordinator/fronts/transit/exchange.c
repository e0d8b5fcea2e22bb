#include "coordinator/fronts/transit/exchange.h"

#include <stdlib.h>

#include "coordinator/call/caller.h"

#define KEPT_REPLY_BYTES KM_KIB(64)

static unsigned http_status_of(km_code code) {
    static const unsigned statuses[] = {
        [KM_INVALID] = 400,      [KM_NOT_FOUND] = 400,   [KM_EXISTS] = 400,      [KM_PRECONDITION] = 400,
        [KM_OUT_OF_RANGE] = 400, [KM_UNSUPPORTED] = 400, [KM_DENIED] = 403,      [KM_UNAUTHENTICATED] = 403,
        [KM_BUSY] = 429,         [KM_ABORTED] = 503,     [KM_UNAVAILABLE] = 503, [KM_DEADLINE] = 504,
    };
    return (size_t)code < KM_COUNT(statuses) && statuses[code] ? statuses[code] : 500;
}

static void free_exchange(km_exchange *exchange) {
    km_caller_free(&exchange->sequence.caller);
    free(exchange);
}

static void end_request(km_exchange *exchange) {
    km_buffer_clear(&exchange->transit->reply, KEPT_REPLY_BYTES);
    km_sequence_end(&exchange->sequence);
    exchange->request = NULL;
    exchange->warning = NULL;
    exchange->work = NULL;
    if (!exchange->connection)
        free_exchange(exchange);
}

void km_exchange_close(km_exchange *exchange) {
    exchange->connection = NULL;
    if (exchange->request)
        km_sequence_cancel(&exchange->sequence);
    else
        free_exchange(exchange);
}

void km_exchange_replace_arena(km_exchange *exchange, km_arena arena, void *work) {
    if (exchange->connection)
        km_http_discard_body(exchange->connection);
    km_arena_free(&exchange->sequence.arena);
    exchange->sequence.arena = arena;
    exchange->work = work;
    km_fields_start(&exchange->fields, NULL, &exchange->sequence.arena, &exchange->transit->sequences.scratch);
    for (size_t i = 0; i < KM_ROUTE_MAX_PARTS; i++)
        exchange->parts[i] = "";
}

// ---- Arranging the next step

static KM_RESULT resume(km_sequence *sequence, const km_status *outcome, const void *response) {
    km_exchange *exchange = KM_CONTAINER(sequence, km_exchange, sequence);
    return exchange->next(exchange, outcome, response);
}

km_status km_exchange_call(km_exchange *exchange, km_method_id method, const void *request, km_transit_step *next) {
    // Reading a field copies it from the body, and the copy stays until the call ends, even if the client has gone.
    KM_TRY(km_sequence_charge_arena(&exchange->sequence));

    km_span idempotency_id = {0};
    if (exchange->connection && km_methods[method].kind == KM_KIND_CHANGE)
        idempotency_id = km_http_header(exchange->request, "Keymill-Idempotency-Id");
    exchange->next = next;
    return km_sequence_call(&exchange->sequence, method, request, idempotency_id, resume);
}

km_status km_exchange_call_batch(km_exchange *exchange, km_batch *batch, km_transit_step *next) {
    exchange->next = next;
    return km_sequence_call_batch(&exchange->sequence, batch, resume);
}

km_status km_exchange_query_state(km_exchange *exchange, km_transit_step *next) {
    exchange->next = next;
    return km_sequence_query_state(&exchange->sequence, resume);
}

km_status km_exchange_yield(km_exchange *exchange, km_transit_step *next) {
    exchange->next = next;
    return km_sequence_yield(&exchange->sequence, resume);
}

km_status km_exchange_authenticate(km_exchange *exchange, km_transit_step *next) {
    const Pb__DescribeSelfRequest request = PB__DESCRIBE_SELF_REQUEST__INIT;
    return km_exchange_call(exchange, KM_METHOD_DESCRIBE_SELF, &request, next);
}

// ---- Replies

km_buffer *km_exchange_begin_reply(km_exchange *exchange) {
    km_buffer *out = &exchange->transit->reply;
    if (out->len == 0)
        km_json_begin_object(out, NULL);
    return out;
}

km_status km_exchange_reply_with(km_exchange *exchange, unsigned status, const char *headers, km_span body) {
    if (exchange->connection)
        km_http_respond_with(exchange->connection, status, "application/json", headers, body);
    end_request(exchange);
    return KM_SUCCESS;
}

km_status km_exchange_reply(km_exchange *exchange, unsigned status) {
    km_buffer *out = &exchange->transit->reply;
    km_buffer_append_text(out, "}\n");
    // Otherwise a batch's requests and results would still be held while its reply is copied to the connection.
    km_arena_free(&exchange->sequence.arena);
    return km_exchange_reply_with(exchange, status, KM_HTTP_NO_STORE, km_buffer_span(out));
}

// Adds one to the id, as a big-endian number.
static void advance_request_id(km_transit *transit) {
    for (size_t i = sizeof transit->request_id; i > 0; i--) {
        transit->request_id[i - 1]++;
        if (transit->request_id[i - 1] != 0)
            return;
    }
}

// Writes the id in the form of a UUID.
static void put_request_id(const km_transit *transit, km_buffer *out) {
    static const uint8_t group_digits[] = {8, 4, 4, 4, 12};
    char digits[2 * sizeof transit->request_id + 1];
    km_hex_format(KM_SPAN(transit->request_id), digits);
    const uint8_t *group = (const uint8_t *)digits;
    for (size_t i = 0; i < KM_COUNT(group_digits); i++) {
        km_buffer_append_byte(out, i == 0 ? '"' : '-');
        km_buffer_append(out, (km_span){group, group_digits[i]});
        group += group_digits[i];
    }
    km_buffer_append_byte(out, '"');
}

km_buffer *km_exchange_begin_section(km_exchange *exchange, const char *section) {
    km_buffer *out = km_exchange_begin_reply(exchange);
    KM_JSON_PUT_NAME(out, "request_id");
    advance_request_id(exchange->transit);
    put_request_id(exchange->transit, out);
    km_buffer_append_text(out, ",\"lease_id\":\"\",\"renewable\":false,\"lease_duration\":0,\"wrap_info\":null");
    if (strcmp(section, "data") == 0)
        km_buffer_append_text(out, ",\"auth\":null,\"data\":{");
    else
        km_buffer_append_text(out, ",\"data\":null,\"auth\":{");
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
        km_json_put_raw(out, "\"warnings\":null");
    }
    KM_JSON_PUT_STRING(out, "mount_type", km_span_of(exchange->mount_type));
    return km_exchange_reply(exchange, status);
}

km_status km_exchange_reply_no_content(km_exchange *exchange, const km_status *outcome, const void *response) {
    (void)response;
    KM_TRY(*outcome);
    return km_exchange_reply(exchange, 204);
}

// Vault's clients recognise a refusal by the words "permission denied". Its Agent logs in again only if "invalid token"
// comes with them.
static KM_RESULT reply_errors(km_exchange *exchange, unsigned status, bool token_is_invalid, const char *message) {
    km_buffer_truncate(&exchange->transit->reply, 0);
    km_buffer *out = km_exchange_begin_reply(exchange);
    km_json_begin_array(out, "errors");
    if (status == 403)
        km_json_put_text(out, NULL, "permission denied");
    if (token_is_invalid)
        km_json_put_text(out, NULL, "invalid token");
    if (message)
        km_json_put_text(out, NULL, message);
    km_json_end_array(out);
    return km_exchange_reply(exchange, status);
}

km_status km_exchange_reply_error(km_exchange *exchange, unsigned status, const char *message) {
    return reply_errors(exchange, status, false, message);
}

void km_exchange_fail(km_sequence *sequence, const km_status *failure) {
    km_exchange *exchange = KM_CONTAINER(sequence, km_exchange, sequence);
    // The caller of a login has no token, whatever the request carried.
    bool sent_token = sequence->caller && sequence->caller->token.len > 0;
    bool token_is_invalid = failure->code == KM_UNAUTHENTICATED && sent_token;
    if (reply_errors(exchange, http_status_of(failure->code), token_is_invalid, failure->message).code != KM_OK)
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
    // The client is not authenticated yet, so the parsed body is freed before the token is looked up.
    km_arena arena = {0};
    refusal *pending = KM_ARENA_NEW(&arena, refusal, 1);
    *pending = (refusal){status, km_arena_text(&arena, km_span_of(message))};
    km_exchange_replace_arena(exchange, arena, pending);
    km_status sent = km_exchange_authenticate(exchange, send_refusal);
    if (sent.code != KM_OK)
        km_exchange_fail(&exchange->sequence, &sent);
}

// ---- What several routes need

bool km_transit_is_mount(const km_transit *transit, km_span name) {
    for (const char *const *mount = transit->mounts; *mount; mount++)
        if (km_span_is(name, *mount))
            return true;
    return false;
}

km_span km_transit_token(const km_http_request *request) {
    km_span token = km_http_header(request, "X-Vault-Token");
    if (token.len > 0)
        return token;
    km_span authorization = km_http_header(request, "Authorization");
    return km_http_starts_with(authorization, "Bearer ") ? km_span_from(authorization, strlen("Bearer ")) : token;
}
