#include "common/protocol/data_message.h"

#include "common/base/limits.h"
#include "common/crypto/key_type.h"
#include "common/formats/protobuf.h"
#include "common/formats/wire.h"

// The fields that hold bytes. The others hold numbers.
enum {
    BYTES_FIELDS = KM_FIELD(KEY) | KM_FIELD(INPUT) | KM_FIELD(ASSOCIATED_DATA) | KM_FIELD(CONTEXT) |
                   KM_FIELD(SIGNATURE) | KM_FIELD(NONCE) | KM_FIELD(MECHANISM) | KM_FIELD(SIGNATURE_CONTEXT)
};

// The key or the mechanism sets a lower limit for each.
enum { MAX_SALT_BYTES = 1024, MAX_NONCE_BYTES = 1024, MAX_MECHANISM_BYTES = 2048 };

// The most bytes, or the highest value, of each field. The key types decide the limit of a signature.
static const uint32_t limit_of[KM_REQUEST_FIELD_LIMIT] = {
    [KM_REQUEST_KEY] = KM_MAX_NAME_BYTES,
    [KM_REQUEST_INPUT] = KM_MAX_INPUT_BYTES,
    [KM_REQUEST_ASSOCIATED_DATA] = KM_MAX_ASSOCIATED_BYTES,
    [KM_REQUEST_CONTEXT] = KM_MAX_CONTEXT_BYTES,
    [KM_REQUEST_KEY_VERSION] = UINT32_MAX,
    [KM_REQUEST_HASH] = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_512,
    [KM_REQUEST_PADDING] = PB__PADDING__PADDING_PKCS1V15,
    [KM_REQUEST_PREHASHED] = true,
    [KM_REQUEST_SALT] = PB__SALT__SALT_EXACT,
    [KM_REQUEST_SALT_BYTES] = MAX_SALT_BYTES,
    [KM_REQUEST_ENCODING] = PB__SIGNATURE_ENCODING__SIGNATURE_ENCODING_FIXED,
    [KM_REQUEST_SIZE_BYTES] = KM_MAX_RANDOM_BYTES,
    [KM_REQUEST_WRAPPED_ONLY] = true,
    [KM_REQUEST_NONCE] = MAX_NONCE_BYTES,
    [KM_REQUEST_MECHANISM] = MAX_MECHANISM_BYTES,
    [KM_REQUEST_SIGNATURE_CONTEXT] = KM_MAX_SIGNATURE_CONTEXT_BYTES,
    [KM_REQUEST_EXTERNAL_MU] = true,
    [KM_REQUEST_RAW] = true,
};

static size_t field_limit(const km_operation *operation, uint32_t number) {
    if (number == KM_REQUEST_SIGNATURE)
        return km_signature_limit_bytes();
    // An input that is an envelope may be as long as the ciphertext of the longest plaintext.
    if (number == KM_REQUEST_INPUT && operation->consumes.field == KM_REQUEST_INPUT)
        return limit_of[number] + KM_MAX_ENVELOPE_EXTRA_BYTES;
    return limit_of[number];
}

static bool is_hash_none(const km_field *field) {
    return field->number == KM_REQUEST_HASH && field->value == PB__HASH_ALGORITHM__HASH_ALGORITHM_NONE;
}

// The hash none lies past the limit of its field, beyond SHA-1, which no operation takes.
static bool is_allowed_past_limit(const km_operation *operation, const km_field *field) {
    return is_hash_none(field) && (operation->fields & KM_FIELD(PREHASHED));
}

static KM_RESULT over_limit(const km_method *method, const km_field *field) {
    if (is_hash_none(field))
        return km_fail(KM_INVALID, "the hash none is only for signatures, not for %s", method->name);
    const char *name = protobuf_c_message_descriptor_get_field(method->request, field->number)->name;
    size_t limit = field_limit(&method->operation, field->number);
    if (field->has_bytes)
        return km_fail(KM_INVALID, "the %s is too large: %zu bytes, over the limit of %zu",
                       field->number == KM_REQUEST_KEY ? "key name" : name, field->bytes.len, limit);
    return km_fail(KM_INVALID, "%s %llu is not supported: the highest is %zu", name, (unsigned long long)field->value,
                   limit);
}

static void set_field(km_data_request *request, const km_field *field) {
    uint32_t value = (uint32_t)field->value;
    // clang-format off
    switch (field->number) {
    case KM_REQUEST_KEY:               request->key = field->bytes; break;
    case KM_REQUEST_INPUT:             request->input = field->bytes; break;
    case KM_REQUEST_ASSOCIATED_DATA:   request->associated_data = field->bytes; break;
    case KM_REQUEST_CONTEXT:           request->context = field->bytes; break;
    case KM_REQUEST_SIGNATURE:         request->signature = field->bytes; break;
    case KM_REQUEST_NONCE:             request->nonce = field->bytes; break;
    case KM_REQUEST_MECHANISM:         request->mechanism = field->bytes; break;
    case KM_REQUEST_KEY_VERSION:       request->key_version = value; break;
    case KM_REQUEST_HASH:              request->hash = value; break;
    case KM_REQUEST_PADDING:           request->padding = value; break;
    case KM_REQUEST_PREHASHED:         request->prehashed = value; break;
    case KM_REQUEST_SALT:              request->salt = value; break;
    case KM_REQUEST_SALT_BYTES:        request->salt_bytes = value; break;
    case KM_REQUEST_ENCODING:          request->encoding = value; break;
    case KM_REQUEST_SIZE_BYTES:        request->size_bytes = value; break;
    case KM_REQUEST_WRAPPED_ONLY:      request->wrapped_only = value; break;
    case KM_REQUEST_EXTERNAL_MU:       request->external_mu = value; break;
    case KM_REQUEST_RAW:               request->raw = value; break;
    case KM_REQUEST_SIGNATURE_CONTEXT: request->signature_context = field->bytes; break;
    }
    // clang-format on
}

km_status km_data_request_decode(km_method_id id, km_span bytes, km_data_request *out) {
    const km_method *method = km_method_by_id(id);
    if (!method || method->kind != KM_KIND_DATA)
        return km_fail(KM_UNSUPPORTED, "method %u is not an operation on data", (unsigned)id);

    // Copied, because GCC would zero a struct of this size with an instruction that is slow to start.
    static const km_data_request empty;
    *out = empty;
    uint32_t not_yet_seen = method->operation.fields;
    for (km_field field; bytes.len > 0;) {
        if (!km_wire_take(&bytes, &field))
            return km_fail(KM_INVALID, "the message is not a well-formed %s", method->request->name);

        uint32_t bit = field.number < KM_REQUEST_FIELD_LIMIT ? 1U << field.number : 0;
        bool takes_bytes = BYTES_FIELDS & bit;
        if (!(not_yet_seen & bit) || field.has_bytes != takes_bytes)
            return km_fail(KM_INVALID, "%s does not take field %u, or not twice, or not of that type", method->name,
                           field.number);
        not_yet_seen &= ~bit;

        uint64_t amount = field.has_bytes ? field.bytes.len : field.value;
        if (amount > field_limit(&method->operation, field.number) &&
            !is_allowed_past_limit(&method->operation, &field))
            return over_limit(method, &field);
        set_field(out, &field);
    }
    return KM_SUCCESS;
}

size_t km_data_request_payload_bytes(const km_data_request *request) {
    const size_t parts[] = {request->key.len,     request->input.len,     request->associated_data.len,
                            request->context.len, request->signature.len, request->signature_context.len,
                            request->nonce.len,   request->mechanism.len};
    size_t sum = 0;
    for (size_t i = 0; i < KM_COUNT(parts); i++)
        if (__builtin_add_overflow(sum, parts[i], &sum))
            return SIZE_MAX;
    return sum;
}

// A field's tag takes at most two bytes, and its number or length at most five.
static size_t most_encoded_bytes(const km_data_request *request) {
    return (size_t)KM_REQUEST_FIELD_LIMIT * 7 + km_data_request_payload_bytes(request);
}

static km_span write_request(const km_data_request *request, uint8_t *start) {
    uint8_t *at = km_wire_write_bytes(start, KM_REQUEST_KEY, request->key);
    at = km_wire_write_bytes(at, KM_REQUEST_INPUT, request->input);
    at = km_wire_write_bytes(at, KM_REQUEST_ASSOCIATED_DATA, request->associated_data);
    at = km_wire_write_bytes(at, KM_REQUEST_CONTEXT, request->context);
    at = km_wire_write_number(at, KM_REQUEST_KEY_VERSION, request->key_version);
    at = km_wire_write_bytes(at, KM_REQUEST_SIGNATURE, request->signature);
    at = km_wire_write_number(at, KM_REQUEST_HASH, request->hash);
    at = km_wire_write_number(at, KM_REQUEST_PADDING, request->padding);
    at = km_wire_write_number(at, KM_REQUEST_PREHASHED, request->prehashed);
    at = km_wire_write_number(at, KM_REQUEST_SALT, request->salt);
    at = km_wire_write_number(at, KM_REQUEST_SALT_BYTES, request->salt_bytes);
    at = km_wire_write_number(at, KM_REQUEST_ENCODING, request->encoding);
    at = km_wire_write_number(at, KM_REQUEST_SIZE_BYTES, request->size_bytes);
    at = km_wire_write_number(at, KM_REQUEST_WRAPPED_ONLY, request->wrapped_only);
    at = km_wire_write_bytes(at, KM_REQUEST_NONCE, request->nonce);
    at = km_wire_write_bytes(at, KM_REQUEST_MECHANISM, request->mechanism);
    at = km_wire_write_bytes(at, KM_REQUEST_SIGNATURE_CONTEXT, request->signature_context);
    at = km_wire_write_number(at, KM_REQUEST_EXTERNAL_MU, request->external_mu);
    at = km_wire_write_number(at, KM_REQUEST_RAW, request->raw);
    return (km_span){start, (size_t)(at - start)};
}

void km_data_request_encode(const km_data_request *request, km_buffer *out) {
    size_t len = write_request(request, km_buffer_reserve(out, most_encoded_bytes(request))).len;
    out->len += len;
}

km_span km_data_request_encode_in(const km_data_request *request, km_arena *arena) {
    uint8_t *room = km_arena_reserve(arena, most_encoded_bytes(request));
    km_span encoded = write_request(request, room);
    km_arena_shrink_last(arena, room, encoded.len);
    return encoded;
}

km_status km_data_response_decode(km_span bytes, km_data_response *out) {
    *out = (km_data_response){0};
    for (km_field field; bytes.len > 0;) {
        if (!km_wire_take(&bytes, &field))
            return km_fail(KM_INTERNAL, "the response is not well-formed protobuf");
        if (field.number == KM_RESPONSE_OUTPUT)
            out->output = field.bytes;
        else if (field.number == KM_RESPONSE_KEY_VERSION)
            out->key_version = (uint32_t)field.value;
        else if (field.number == KM_RESPONSE_EXTRA)
            out->extra = field.bytes;
        else if (field.number == KM_RESPONSE_VALID)
            out->valid = field.value != 0;
        else if (field.number == KM_RESPONSE_TAG)
            out->tag = field.bytes;
    }
    return KM_SUCCESS;
}
