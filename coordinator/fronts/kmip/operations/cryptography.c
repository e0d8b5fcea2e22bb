// KMIP's cryptographic operations. Each is one operation on data.
#include "common/base/limits.h"
#include "common/objects/cryptographic_parameters.h"
#include "coordinator/fronts/kmip/operations/operations.h"

#define REASON(name) KM_KMIP_RESULT_REASON_##name

// The fields that every operation on data takes, and those that every operation with an object does.
#define DATA_TAGS                                                                                  \
    KM_TAG_CRYPTOGRAPHIC_PARAMETERS, KM_TAG_DATA, KM_TAG_CORRELATION_VALUE, KM_TAG_INIT_INDICATOR, \
        KM_TAG_FINAL_INDICATOR
#define OBJECT_TAGS KM_TAG_UNIQUE_IDENTIFIER, DATA_TAGS

// ---- Requests

static KM_RESULT optional_bytes(const km_kmip_exchange *exchange, uint32_t tag, km_span *out) {
    const km_ttlv *field = NULL;
    KM_TRY(km_ttlv_optional(exchange->payload, tag, KM_TTLV_BYTES, &field));
    if (field)
        *out = field->bytes;
    return KM_SUCCESS;
}

static KM_RESULT required_bytes(const km_kmip_exchange *exchange, uint32_t tag, km_span *out) {
    const km_ttlv *field = NULL;
    KM_TRY(km_ttlv_required(exchange->payload, tag, KM_TTLV_BYTES, &field));
    *out = field->bytes;
    return KM_SUCCESS;
}

// A stream's state would have to stay in one worker. A part that is both the first and the last needs none.
static KM_RESULT refuse_stream(km_kmip_exchange *exchange) {
    const km_ttlv *first = NULL, *last = NULL;
    KM_TRY(km_ttlv_optional(exchange->payload, KM_TAG_INIT_INDICATOR, KM_TTLV_BOOLEAN, &first));
    KM_TRY(km_ttlv_optional(exchange->payload, KM_TAG_FINAL_INDICATOR, KM_TTLV_BOOLEAN, &last));
    bool is_first = first && first->number, is_last = last && last->number;
    if (is_first == is_last && !km_ttlv_find(exchange->payload, KM_TAG_CORRELATION_VALUE))
        return KM_SUCCESS;
    return km_kmip_refuse(exchange, REASON(FEATURE_NOT_SUPPORTED), REASON(FEATURE_NOT_SUPPORTED),
                          km_fail(KM_UNSUPPORTED, "streaming is not supported; send the data in one request"));
}

static KM_RESULT refuse_parameters(km_kmip_exchange *exchange, km_status status) {
    if (status.code == KM_UNSUPPORTED)
        return km_kmip_refuse(exchange, REASON(FEATURE_NOT_SUPPORTED), REASON(UNSUPPORTED_CRYPTOGRAPHIC_PARAMETERS),
                              status);
    return km_kmip_refuse(exchange, REASON(INVALID_FIELD), REASON(BAD_CRYPTOGRAPHIC_PARAMETERS), status);
}

static KM_RESULT read_mechanism(km_kmip_exchange *exchange, const uint32_t *tags, km_mechanism *out) {
    KM_TRY(km_ttlv_check_tags(exchange->payload, tags));
    KM_TRY(refuse_stream(exchange));
    const km_ttlv *parameters = NULL;
    KM_TRY(km_ttlv_optional(exchange->payload, KM_TAG_CRYPTOGRAPHIC_PARAMETERS, KM_TTLV_STRUCTURE, &parameters));
    km_status status = km_cryptographic_parameters_read(parameters, out);
    return status.code == KM_OK ? status : refuse_parameters(exchange, status);
}

// Starts a request with its object and its mechanism. `tags` are the fields that the payload may have.
static KM_RESULT read_object(km_kmip_exchange *exchange, const uint32_t *tags, km_data_request *out) {
    km_mechanism mechanism;
    KM_TRY(read_mechanism(exchange, tags, &mechanism));
    KM_TRY(km_kmip_take_object(exchange));
    *out = (km_data_request){.key = km_span_of(exchange->object),
                             .mechanism = km_mechanism_encode_in(&mechanism, exchange->arena)};
    return KM_SUCCESS;
}

static KM_RESULT read_cipher_input(const km_kmip_exchange *exchange, km_data_request *request) {
    KM_TRY(required_bytes(exchange, KM_TAG_DATA, &request->input));
    KM_TRY(optional_bytes(exchange, KM_TAG_IV_COUNTER_NONCE, &request->nonce));
    return optional_bytes(exchange, KM_TAG_AUTHENTICATED_ENCRYPTION_ADDITIONAL_DATA, &request->associated_data);
}

static KM_RESULT read_signed_input(const km_kmip_exchange *exchange, km_data_request *request) {
    request->prehashed = km_ttlv_find(exchange->payload, KM_TAG_DIGESTED_DATA) != NULL;
    if (request->prehashed && km_ttlv_find(exchange->payload, KM_TAG_DATA))
        return km_fail(KM_INVALID, "the request has both Data and DigestedData; send one of them");
    return required_bytes(exchange, request->prehashed ? KM_TAG_DIGESTED_DATA : KM_TAG_DATA, &request->input);
}

// ---- Responses

// Before 1.4 the tag has no field of its own.
static void put_ciphertext(km_kmip_exchange *exchange, const km_data_response *response) {
    km_span data = response->output, tag = response->tag;
    if (tag.len > 0 && exchange->version < KM_KMIP_1_4) {
        uint8_t *joined = km_arena_reserve(exchange->arena, data.len + tag.len);
        memcpy(mempcpy(joined, data.data, data.len), tag.data, tag.len);
        data = (km_span){joined, data.len + tag.len};
        tag.len = 0;
    }

    km_ttlv_add_bytes(exchange->arena, exchange->reply, KM_TAG_DATA, data);
    if (response->extra.len > 0)
        km_ttlv_add_bytes(exchange->arena, exchange->reply, KM_TAG_IV_COUNTER_NONCE, response->extra);
    if (tag.len > 0)
        km_ttlv_add_bytes(exchange->arena, exchange->reply, KM_TAG_AUTHENTICATED_ENCRYPTION_TAG, tag);
}

static void put_result(km_kmip_exchange *exchange, const km_data_response *response) {
    switch (exchange->operation) {
    case KM_KMIP_OPERATION_ENCRYPT:
        put_ciphertext(exchange, response);
        break;
    case KM_KMIP_OPERATION_SIGN:
        km_ttlv_add_bytes(exchange->arena, exchange->reply, KM_TAG_SIGNATURE_DATA, response->output);
        break;
    case KM_KMIP_OPERATION_MAC:
        km_ttlv_add_bytes(exchange->arena, exchange->reply, KM_TAG_MAC_DATA, response->output);
        break;
    case KM_KMIP_OPERATION_SIGNATURE_VERIFY:
    case KM_KMIP_OPERATION_MAC_VERIFY:
        km_ttlv_add_enumeration(exchange->arena, exchange->reply, KM_TAG_VALIDITY_INDICATOR,
                                response->valid ? KM_KMIP_VALIDITY_INDICATOR_VALID
                                                : KM_KMIP_VALIDITY_INDICATOR_INVALID);
        break;
    default:
        km_ttlv_add_bytes(exchange->arena, exchange->reply, KM_TAG_DATA, response->output);
    }
}

static KM_RESULT answer(km_sequence *sequence, const km_status *outcome, const void *response) {
    km_kmip_exchange *exchange = km_kmip_exchange_of(sequence);
    KM_TRY(*outcome);
    if (exchange->object)
        km_ttlv_add_text(exchange->arena, exchange->reply, KM_TAG_UNIQUE_IDENTIFIER, exchange->object);
    put_result(exchange, response);
    return km_kmip_succeed(exchange);
}

static KM_RESULT run(km_kmip_exchange *exchange, km_method_id method, const km_data_request *request) {
    return km_sequence_call_operation(&exchange->sequence, method, request, answer);
}

// ---- The operations

km_status km_kmip_encrypt(km_kmip_exchange *exchange) {
    km_data_request request;
    KM_TRY(read_object(exchange,
                       KM_TAGS(OBJECT_TAGS, KM_TAG_IV_COUNTER_NONCE, KM_TAG_AUTHENTICATED_ENCRYPTION_ADDITIONAL_DATA),
                       &request));
    KM_TRY(read_cipher_input(exchange, &request));
    return run(exchange, KM_METHOD_ENCRYPT_WITH_OBJECT, &request);
}

km_status km_kmip_decrypt(km_kmip_exchange *exchange) {
    km_data_request request;
    KM_TRY(read_object(exchange,
                       KM_TAGS(OBJECT_TAGS, KM_TAG_IV_COUNTER_NONCE, KM_TAG_AUTHENTICATED_ENCRYPTION_ADDITIONAL_DATA,
                               KM_TAG_AUTHENTICATED_ENCRYPTION_TAG),
                       &request));
    KM_TRY(read_cipher_input(exchange, &request));
    KM_TRY(optional_bytes(exchange, KM_TAG_AUTHENTICATED_ENCRYPTION_TAG, &request.signature));
    return run(exchange, KM_METHOD_DECRYPT_WITH_OBJECT, &request);
}

km_status km_kmip_sign(km_kmip_exchange *exchange) {
    km_data_request request;
    KM_TRY(read_object(exchange, KM_TAGS(OBJECT_TAGS, KM_TAG_DIGESTED_DATA), &request));
    KM_TRY(read_signed_input(exchange, &request));
    return run(exchange, KM_METHOD_SIGN_WITH_OBJECT, &request);
}

km_status km_kmip_signature_verify(km_kmip_exchange *exchange) {
    km_data_request request;
    KM_TRY(read_object(exchange, KM_TAGS(OBJECT_TAGS, KM_TAG_DIGESTED_DATA, KM_TAG_SIGNATURE_DATA), &request));
    KM_TRY(read_signed_input(exchange, &request));
    KM_TRY(required_bytes(exchange, KM_TAG_SIGNATURE_DATA, &request.signature));
    return run(exchange, KM_METHOD_VERIFY_WITH_OBJECT, &request);
}

km_status km_kmip_mac(km_kmip_exchange *exchange) {
    km_data_request request;
    KM_TRY(read_object(exchange, KM_TAGS(OBJECT_TAGS), &request));
    KM_TRY(required_bytes(exchange, KM_TAG_DATA, &request.input));
    return run(exchange, KM_METHOD_HMAC_WITH_OBJECT, &request);
}

km_status km_kmip_mac_verify(km_kmip_exchange *exchange) {
    km_data_request request;
    KM_TRY(read_object(exchange, KM_TAGS(OBJECT_TAGS, KM_TAG_MAC_DATA), &request));
    KM_TRY(required_bytes(exchange, KM_TAG_DATA, &request.input));
    KM_TRY(required_bytes(exchange, KM_TAG_MAC_DATA, &request.signature));
    return run(exchange, KM_METHOD_VERIFY_HMAC_WITH_OBJECT, &request);
}

static KM_RESULT check_hash_parameters(const km_kmip_exchange *exchange, const km_mechanism *mechanism) {
    KM_TRY(km_ttlv_check_tags(km_ttlv_find(exchange->payload, KM_TAG_CRYPTOGRAPHIC_PARAMETERS),
                              KM_TAGS(KM_TAG_HASHING_ALGORITHM)));
    if (!mechanism->hash)
        return km_fail(KM_INVALID, "Hash needs CryptographicParameters with a HashingAlgorithm");
    if (mechanism->hash == PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA1)
        return km_fail(KM_UNSUPPORTED, "Hash does not support SHA-1; use SHA-2 or SHA-3");
    return KM_SUCCESS;
}

km_status km_kmip_hash(km_kmip_exchange *exchange) {
    km_mechanism mechanism;
    KM_TRY(read_mechanism(exchange, KM_TAGS(DATA_TAGS), &mechanism));
    km_status status = check_hash_parameters(exchange, &mechanism);
    if (status.code != KM_OK)
        return refuse_parameters(exchange, status);

    km_data_request request = {.hash = mechanism.hash};
    KM_TRY(required_bytes(exchange, KM_TAG_DATA, &request.input));
    return run(exchange, KM_METHOD_HASH, &request);
}

km_status km_kmip_rng_retrieve(km_kmip_exchange *exchange) {
    const km_ttlv *length = NULL;
    KM_TRY(km_ttlv_check_tags(exchange->payload, KM_TAGS(KM_TAG_DATA_LENGTH)));
    KM_TRY(km_ttlv_required(exchange->payload, KM_TAG_DATA_LENGTH, KM_TTLV_INTEGER, &length));
    if (length->number < 1 || length->number > KM_MAX_RANDOM_BYTES)
        return km_fail(KM_INVALID, "the DataLength must be 1 to %d", KM_MAX_RANDOM_BYTES);
    return run(exchange, KM_METHOD_GENERATE_RANDOM, &(km_data_request){.size_bytes = (uint32_t)length->number});
}
