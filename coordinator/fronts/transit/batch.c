#include "coordinator/fronts/transit/batch.h"

#include "common/crypto/key_type.h"

// Enough to fill frames, and few enough that one batch does not fill its principal's queue.
enum { WINDOW_ITEMS = 512 };
enum { OAEP_OVERHEAD_BYTES = 66 };

typedef struct batch batch;

typedef struct {
    km_call call;
    batch *batch;
    const km_method *method; // NULL if the item could not be read.
    km_span request;
    km_span reference;
    km_span response;
    const char *error;
    bool in_flight;
} item;

struct batch {
    km_exchange *exchange;
    const km_transit_operation *operation;
    km_transit_input shared;
    item *items;
    size_t count, readable, with_context, submitted, in_flight;
    const km_status *failure; // Of the whole request.
    km_span type_to_create;
    unsigned partial_failure_status;
    bool may_create_key, submitting;
};

static void submit_items(batch *b);

// ---- The reply

static KM_RESULT write_result(const batch *b, const item *it, km_buffer *out) {
    km_data_response response;
    KM_TRY(km_data_response_decode(it->response, &response));
    return b->operation->write_result(&b->shared, &response, out);
}

static KM_RESULT reply(batch *b) {
    km_buffer *out = km_exchange_begin_section(b->exchange, "data");
    if (!b->shared.in_batch) {
        KM_TRY(write_result(b, b->items, out));
        return km_exchange_reply_section(b->exchange, 200);
    }
    size_t failed = 0;
    km_json_begin_array(out, "batch_results");
    for (const item *it = b->items; it < b->items + b->count; it++) {
        km_json_begin_object(out, NULL);
        if (it->error) {
            km_buffer_append_text(out, b->operation->failed_result);
            km_json_put_text(out, "error", it->error);
            failed++;
        } else {
            KM_TRY(write_result(b, it, out));
        }
        km_json_put_string(out, "reference", it->reference);
        km_json_end_object(out);
    }
    km_json_end_array(out);
    if (failed == 0 || !b->operation->failed_item_is_an_error)
        return km_exchange_reply_section(b->exchange, 200);
    return km_exchange_reply_section(b->exchange, failed < b->count ? b->partial_failure_status : 400);
}

static KM_RESULT reply_if_authenticated(km_exchange *exchange, const km_status *outcome, const void *response) {
    (void)response;
    KM_TRY(*outcome);
    return reply(exchange->work);
}

// ---- Creating a missing key

// Whether a new key of this type would take the request: an encryption that fails must leave no key behind.
static KM_RESULT check_for_new_key(const item *it, const km_key_type *type) {
    km_data_request request;
    KM_TRY(km_data_request_decode(KM_METHOD_ENCRYPT, it->request, &request));
    if (!(type->uses & KM_USE_ENCRYPT))
        return km_fail(KM_INVALID, "a key of type %s cannot encrypt, so none was created", type->name);
    if (request.key_version > 1)
        return km_fail(KM_INVALID, "the key does not exist, and a new one has no version %u", request.key_version);
    size_t rsa_bytes = type->bits / 8 - OAEP_OVERHEAD_BYTES;
    if (type->family == KM_FAMILY_RSA && (request.associated_data.len > 0 || request.input.len > rsa_bytes))
        return km_fail(KM_INVALID, "a key of type %s encrypts at most %zu bytes, without associated data", type->name,
                       rsa_bytes);
    return KM_SUCCESS;
}

static KM_RESULT start_over(km_exchange *exchange, const km_status *outcome, const void *response) {
    (void)response;
    if (outcome->code == KM_DENIED)
        return km_fail(KM_DENIED, "no key named '%s' exists, and this token may not create it", exchange->parts[0]);
    if (outcome->code != KM_EXISTS) // Callers that race all use the winner's key.
        KM_TRY(*outcome);
    batch *b = exchange->work;
    b->failure = NULL;
    b->submitted = 0;
    submit_items(b);
    return KM_SUCCESS;
}

static KM_RESULT create_key(batch *b) {
    b->may_create_key = false;
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(b->type_to_create.len > 0 ? b->type_to_create : km_span_of("aes256-gcm96"), &type));
    for (const item *it = b->items; it < b->items + b->count; it++)
        if (it->method)
            KM_TRY(check_for_new_key(it, type));
    Pb__CreateKeyRequest request = PB__CREATE_KEY_REQUEST__INIT;
    request.key = b->exchange->parts[0];
    request.type = type->name;
    request.derived = b->with_context > 0;
    return km_exchange_call(b->exchange, KM_METHOD_CREATE_KEY, &request, start_over);
}

// ---- Running the items

static KM_RESULT conclude(batch *b) {
    if (!b->exchange->connection)
        return km_fail(KM_CANCELLED, "the client has gone");
    if (b->failure)
        return b->failure->code == KM_NOT_FOUND && b->may_create_key ? create_key(b) : *b->failure;
    // With nothing submitted, nothing has looked at the token yet.
    return b->readable > 0 ? reply(b) : km_exchange_authenticate(b->exchange, reply_if_authenticated);
}

// As in Vault, an unfit key fails each item of an encryption but the whole of a signing, and the items of an HMAC batch
// fail together on the version that they share.
static bool concerns_one_item(const km_call *call, km_code code) {
    km_method_id method = call->method->id;
    bool seals = method == KM_METHOD_ENCRYPT || method == KM_METHOD_DECRYPT || method == KM_METHOD_REWRAP;
    if ((call->key_unfit && !seals) || (method == KM_METHOD_HMAC && code == KM_PRECONDITION))
        return false;
    return code == KM_INVALID || code == KM_PRECONDITION || code == KM_OUT_OF_RANGE || code == KM_UNSUPPORTED;
}

static void on_item_done(km_call *call, const km_status *status, km_span response) {
    item *it = KM_CONTAINER(call, item, call);
    batch *b = it->batch;
    km_arena *arena = &b->exchange->arena;
    it->in_flight = false;
    b->in_flight--;
    if (status->code == KM_OK)
        it->response = km_arena_copy(arena, response);
    else if (b->shared.in_batch && concerns_one_item(call, status->code))
        it->error = km_arena_text(arena, km_span_of(status->message));
    else if (!b->failure)
        b->failure = memcpy(KM_ARENA_NEW(arena, km_status, 1), status, sizeof *status);
    submit_items(b);
}

// A call may be done before km_pipeline_submit returns; `submitting` turns that recursion into this loop.
static void submit_items(batch *b) {
    if (b->submitting)
        return;
    km_exchange *exchange = b->exchange;
    b->submitting = true;
    while (b->submitted < b->count && b->in_flight < WINDOW_ITEMS && !b->failure && exchange->connection) {
        item *it = &b->items[b->submitted++];
        if (!it->method)
            continue;
        it->call = (km_call){.method = it->method,
                             .caller = exchange->caller,
                             .request = it->request,
                             .lenient = true,
                             .in_batch = b->shared.in_batch,
                             .done = on_item_done};
        it->error = NULL;
        it->in_flight = true;
        b->in_flight++;
        km_pipeline_submit(exchange->transit->pipeline, &it->call);
    }
    b->submitting = false;
    if (b->in_flight == 0) {
        km_status status = conclude(b);
        km_exchange_settle(exchange, &status);
    }
}

static void cancel_items(km_exchange *exchange) {
    batch *b = exchange->work;
    for (item *it = b->items; it < b->items + b->submitted; it++)
        if (it->in_flight)
            km_pipeline_cancel(&it->call);
}

// ---- Reading the items

static void read_item(batch *b, km_fields *fields, item *it) {
    km_transit_input input = b->shared;
    if (b->operation->read_item)
        b->operation->read_item(fields, &input);
    it->batch = b;
    if (fields->status.code != KM_OK)
        return;
    km_data_request_encode(&input.request, fields->scratch);
    it->request = km_arena_copy(fields->arena, km_buffer_span(fields->scratch));
    km_buffer_clear(fields->scratch, KM_KIB(64));
    it->method = km_method_by_id(input.method);
    b->readable++;
    b->with_context += input.request.context.len > 0;
}

static KM_RESULT read_batch(batch *b, const km_json *list) {
    km_fields *outer = &b->exchange->fields;
    if (list->kind != KM_JSON_ARRAY || list->count == 0)
        return km_fail(KM_INVALID, "batch_input must be a list of at least one item");
    if (list->count > KM_TRANSIT_MAX_BATCH_ITEMS)
        return km_fail(KM_INVALID, "batch_input has %u items, over the limit of %d", list->count,
                       KM_TRANSIT_MAX_BATCH_ITEMS);
    // Vault drops it in silence, which leaves the data unbound while the caller thinks that it is bound.
    km_fields_refuse(outer, "associated_data", "associated data beside batch_input, only in its items");
    KM_TRY(outer->status);

    b->items = KM_ARENA_NEW(outer->arena, item, list->count);
    KM_JSON_EACH(object, list) {
        if (object->kind != KM_JSON_OBJECT)
            return km_fail(KM_INVALID, "item %zu of batch_input is not an object", b->count + 1);
        item *it = &b->items[b->count++];
        km_fields fields;
        km_fields_start(&fields, object, outer->arena, outer->scratch);
        it->reference = km_fields_text(&fields, "reference");
        read_item(b, &fields, it);
        if (fields.status.code != KM_OK)
            it->error = km_arena_text(outer->arena, km_span_of(fields.status.message));
    }
    if (b->operation->contexts_go_together && b->with_context > 0 && b->with_context < b->readable)
        return km_fail(KM_INVALID, "give a context in every item of the batch, or in none");
    return km_exchange_account(b->exchange);
}

// As in Vault, a status that cannot carry the results falls back to 400.
static unsigned read_partial_failure_status(km_fields *fields) {
    uint32_t status = km_fields_number(fields, "partial_failure_response_code");
    return status < 200 || status > 599 || status == 204 || status == 304 ? 400 : status;
}

km_status km_batch_start(km_exchange *exchange, const km_transit_operation *operation, const km_transit_input *shared) {
    km_fields *fields = &exchange->fields;
    batch *b = KM_ARENA_NEW(&exchange->arena, batch, 1);
    b->exchange = exchange;
    b->operation = operation;
    b->shared = *shared;
    b->may_create_key = operation->creates_key;
    if (operation->creates_key)
        b->type_to_create = km_fields_text(fields, "type");
    if (operation->failed_item_is_an_error)
        b->partial_failure_status = read_partial_failure_status(fields);

    const km_json *list = operation->read_item ? km_fields_get(fields, "batch_input") : NULL;
    b->shared.in_batch = list != NULL;
    if (b->shared.in_batch) {
        KM_TRY(read_batch(b, list));
    } else {
        b->count = 1;
        b->items = KM_ARENA_NEW(&exchange->arena, item, 1);
        read_item(b, fields, b->items);
        KM_TRY(fields->status);
    }
    exchange->work = b;
    exchange->cancel = cancel_items;
    submit_items(b);
    return KM_SUCCESS;
}
