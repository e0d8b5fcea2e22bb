#include "coordinator/fronts/transit/batch.h"

#include "common/crypto/key_type.h"

// The route's state. An item that could not be read has no method, and its result is the reason.
typedef struct {
    km_exchange *exchange;
    const km_transit_operation *operation;
    km_transit_input shared;
    km_batch batch;
    km_span *references; // One for each item of batch_input, which its result repeats.
    size_t readable_items, items_with_context;
    const char *key;
    km_span type_to_create;
    unsigned partial_failure_status;
    bool may_create_key, convergent_if_created;
} batch_work;

static km_transit_step finish_batch;

// ---- The reply

static KM_RESULT write_result(const batch_work *work, const km_batch_item *item, km_buffer *out) {
    km_data_response response;
    KM_TRY(km_data_response_decode(item->response, &response));
    return work->operation->write_result(&work->shared, &response, out);
}

// A buffer that grew step by step would hold a large reply twice while it moves.
static size_t likely_reply_bytes(const batch_work *work) {
    enum { NAMES_BYTES = 96 };
    size_t bytes = 0;
    for (size_t i = 0; i < work->batch.count; i++)
        bytes += work->batch.items[i].response.len / 3 * 4 + NAMES_BYTES;
    return bytes;
}

static KM_RESULT reply(batch_work *work) {
    km_buffer *out = km_exchange_begin_section(work->exchange, "data");
    if (!work->shared.in_batch) {
        KM_TRY(write_result(work, work->batch.items, out));
        return km_exchange_reply_section(work->exchange, 200);
    }

    size_t failed = 0;
    km_buffer_reserve(out, likely_reply_bytes(work));
    km_json_begin_array(out, "batch_results");
    for (size_t i = 0; i < work->batch.count; i++) {
        const km_batch_item *item = &work->batch.items[i];
        km_json_put_raw(out, "{");
        if (item->code != KM_OK) {
            km_buffer_append_text(out, work->operation->failed_result);
            km_json_put_text(out, "error", item->message);
            failed++;
        } else {
            KM_TRY(write_result(work, item, out));
        }
        KM_JSON_PUT_STRING(out, "reference", work->references[i]);
        km_json_end_object(out);
    }
    km_json_end_array(out);

    if (failed == 0 || !work->operation->failed_item_is_an_error)
        return km_exchange_reply_section(work->exchange, 200);
    return km_exchange_reply_section(work->exchange, failed < work->batch.count ? work->partial_failure_status : 400);
}

static KM_RESULT reply_if_authenticated(km_exchange *exchange, const km_status *outcome, const void *response) {
    (void)response;
    KM_TRY(*outcome);
    return reply(exchange->work);
}

// ---- Creating a missing key

// Whether a new key of this type would take the request: an encryption that fails must leave no key behind.
static KM_RESULT check_for_new_key(const km_batch_item *item, const km_key_type *type) {
    km_data_request request;
    KM_TRY(km_data_request_decode(KM_METHOD_ENCRYPT, item->request, &request));
    if (!(type->uses & KM_USE_ENCRYPT))
        return km_fail(KM_INVALID, "a key of type %s cannot encrypt, so none was created", type->name);
    if (request.key_version > 1)
        return km_fail(KM_INVALID, "the key does not exist, and a new one has no version %u", request.key_version);

    bool too_long = type->max_plaintext_bytes && request.input.len > type->max_plaintext_bytes;
    bool stray_associated_data = request.associated_data.len > 0 && !(type->takes & KM_TAKES_ASSOCIATED_DATA);
    if (too_long || stray_associated_data)
        return km_fail(KM_INVALID, "a key of type %s encrypts at most %zu bytes, without associated data", type->name,
                       type->max_plaintext_bytes);
    return KM_SUCCESS;
}

static KM_RESULT run_again(km_exchange *exchange, const km_status *outcome, const void *response) {
    (void)response;
    batch_work *work = exchange->work;
    if (outcome->code == KM_DENIED)
        return km_fail(KM_DENIED, "no key named '%s' exists, and this token may not create it", work->key);
    if (outcome->code != KM_EXISTS) // Callers that race all use the winner's key.
        KM_TRY(*outcome);
    return km_exchange_call_batch(exchange, &work->batch, finish_batch);
}

static KM_RESULT create_key(batch_work *work) {
    work->may_create_key = false;
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find_native(work->type_to_create.len > 0 ? work->type_to_create : km_span_of("aes256-gcm96"),
                                   &type));
    for (size_t i = 0; i < work->batch.count; i++)
        if (work->batch.items[i].method)
            KM_TRY(check_for_new_key(&work->batch.items[i], type));

    Pb__CreateKeyRequest request = PB__CREATE_KEY_REQUEST__INIT;
    request.key = work->key;
    request.type = type->name;
    request.derived = work->items_with_context > 0;
    request.convergent = work->convergent_if_created;
    return km_exchange_call(work->exchange, KM_METHOD_CREATE_KEY, &request, run_again);
}

// ---- Running the items

static KM_RESULT finish_batch(km_exchange *exchange, const km_status *outcome, const void *response) {
    (void)response;
    batch_work *work = exchange->work;
    if (outcome->code == KM_NOT_FOUND && work->may_create_key)
        return create_key(work);
    KM_TRY(*outcome);
    // If no item was submitted, the pipeline has not checked the token yet.
    if (work->readable_items == 0)
        return km_exchange_authenticate(exchange, reply_if_authenticated);
    return reply(work);
}

// As in Vault, an unfit key fails each item of an encryption but the whole of a signing, and the items of an HMAC batch
// fail together on the version that they share.
static bool concerns_one_item(const km_call *call, km_code code) {
    km_method_id method = call->method->id;
    bool is_encryption = method == KM_METHOD_ENCRYPT || method == KM_METHOD_DECRYPT || method == KM_METHOD_REWRAP;
    if ((call->key_unfit && !is_encryption) || (method == KM_METHOD_HMAC && code == KM_PRECONDITION))
        return false;
    return code == KM_INVALID || code == KM_PRECONDITION || code == KM_OUT_OF_RANGE || code == KM_UNSUPPORTED;
}

// ---- Reading the items

static km_span keep_text(km_span text, km_arena *kept) {
    return text.len > 0 ? km_arena_copy(kept, text) : (km_span){0};
}

static void read_item(batch_work *work, km_fields *fields, km_arena *kept, km_batch_item *item) {
    km_transit_input input = work->shared;
    if (work->operation->read_item)
        work->operation->read_item(fields, &input);
    if (fields->status.code != KM_OK)
        return;

    item->request = km_data_request_encode_in(&input.request, kept);
    item->method = km_method_by_id(input.method);
    work->readable_items++;
    if (input.request.context.len > 0)
        work->items_with_context++;
}

static KM_RESULT read_batch(batch_work *work, const km_json *list, km_arena *kept) {
    km_fields *outer = &work->exchange->fields;
    if (list->kind != KM_JSON_ARRAY || list->count == 0)
        return km_fail(KM_INVALID, "batch_input must be a list of at least one item");
    if (list->count > KM_TRANSIT_MAX_BATCH_ITEMS)
        return km_fail(KM_INVALID, "batch_input has %u items, over the limit of %d", list->count,
                       KM_TRANSIT_MAX_BATCH_ITEMS);
    // Vault ignores this field here, so the caller would believe in a binding that the ciphertexts do not have.
    km_fields_refuse(outer, "associated_data", "associated data beside batch_input, only in its items");
    KM_TRY(outer->status);

    work->batch.items = KM_ARENA_NEW(kept, km_batch_item, list->count);
    work->references = KM_ARENA_NEW(kept, km_span, list->count);
    KM_JSON_EACH(object, list) {
        if (object->kind != KM_JSON_OBJECT && object->kind != KM_JSON_NULL) // As in Vault, null has no fields.
            return km_fail(KM_INVALID, "item %zu of batch_input is not an object", work->batch.count + 1);
        size_t index = work->batch.count++;
        km_batch_item *item = &work->batch.items[index];
        km_fields fields;
        km_fields_start(&fields, object, outer->arena, outer->scratch);
        work->references[index] = keep_text(km_fields_text(&fields, "reference"), kept);
        read_item(work, &fields, kept, item);
        if (fields.status.code != KM_OK) {
            item->code = fields.status.code;
            item->message = km_arena_text(kept, km_span_of(fields.status.message));
        }
    }

    if (work->operation->contexts_go_together && work->items_with_context > 0 &&
        work->items_with_context < work->readable_items)
        return km_fail(KM_INVALID, "give a context in every item of the batch, or in none");
    return KM_SUCCESS;
}

// As in Vault, a status that cannot carry the results falls back to 400.
static unsigned read_partial_failure_status(km_fields *fields) {
    uint32_t status = km_fields_number(fields, "partial_failure_response_code");
    return status < 200 || status > 599 || status == 204 || status == 304 ? 400 : status;
}

km_status km_transit_batch_start(km_exchange *exchange, const km_transit_operation *operation,
                                 const km_transit_input *shared) {
    km_fields *fields = &exchange->fields;
    KM_AUTO(km_arena) kept = {0}; // All that is needed once the request has been read.
    batch_work *work = KM_ARENA_NEW(&kept, batch_work, 1);
    work->exchange = exchange;
    work->operation = operation;
    work->shared = *shared;
    work->may_create_key = operation->creates_key;
    if (operation->creates_key) {
        work->type_to_create = keep_text(km_fields_text(fields, "type"), &kept);
        work->convergent_if_created = km_fields_bool(fields, "convergent_encryption");
    }
    if (operation->failed_item_is_an_error)
        work->partial_failure_status = read_partial_failure_status(fields);

    const km_json *list = operation->read_item ? km_fields_get(fields, "batch_input") : NULL;
    work->shared.in_batch = list != NULL;
    if (work->shared.in_batch) {
        work->batch.fails_alone = concerns_one_item;
        KM_TRY(read_batch(work, list, &kept));
    } else {
        work->batch.count = 1;
        work->batch.items = KM_ARENA_NEW(&kept, km_batch_item, 1);
        read_item(work, fields, &kept, work->batch.items);
        KM_TRY(fields->status);
    }

    work->batch.lenient = true;
    work->batch.in_batch = work->shared.in_batch;
    work->key = km_arena_text(&kept, shared->request.key);
    work->shared.request = (km_data_request){0};
    const char *ignored = km_fields_warning(fields);
    exchange->warning = ignored ? km_arena_text(&kept, km_span_of(ignored)) : NULL;

    // The body, its tree and the decoded fields are wiped now, while the CPU still has them in its cache.
    km_exchange_replace_arena(exchange, kept, work);
    kept = (km_arena){0};
    KM_TRY(km_sequence_charge_arena(&exchange->sequence));
    return km_exchange_call_batch(exchange, &work->batch, finish_batch);
}
