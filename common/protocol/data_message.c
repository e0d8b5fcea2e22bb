#include "common/protocol/data_message.h"

#include "common/base/limits.h"
#include "common/formats/protobuf.h"
#include "common/formats/wire.h"

enum {
    KEY = 1,
    INPUT,
    ASSOCIATED,
    CONTEXT,
    VERSION,
    SIGNATURE,
    HASH,
    PADDING,
    PREHASHED,
    SALT,
    SALT_BYTES,
    ENCODING,
    SIZE,
    WRAPPED_ONLY,
    FIELD_LIMIT
};

#define HAS(field) (1U << (field))
enum {
    BYTES_FIELDS = HAS(KEY) | HAS(INPUT) | HAS(ASSOCIATED) | HAS(CONTEXT) | HAS(SIGNATURE),
    SEALING = HAS(KEY) | HAS(ASSOCIATED) | HAS(CONTEXT),
    SIGNING = HAS(KEY) | HAS(INPUT) | HAS(CONTEXT) | HAS(HASH) | HAS(PADDING) | HAS(PREHASHED) | HAS(SALT) |
              HAS(SALT_BYTES) | HAS(ENCODING),
};

static const uint16_t fields_of[KM_METHOD_ID_LIMIT] = {
    [KM_METHOD_ENCRYPT] = SEALING | HAS(INPUT) | HAS(VERSION),
    [KM_METHOD_DECRYPT] = SEALING | HAS(INPUT),
    [KM_METHOD_REWRAP] = SEALING | HAS(INPUT) | HAS(VERSION),
    [KM_METHOD_GENERATE_DATA_KEY] = SEALING | HAS(VERSION) | HAS(SIZE) | HAS(WRAPPED_ONLY),
    [KM_METHOD_SIGN] = SIGNING | HAS(VERSION),
    [KM_METHOD_VERIFY] = SIGNING | HAS(SIGNATURE),
    [KM_METHOD_HMAC] = HAS(KEY) | HAS(INPUT) | HAS(VERSION) | HAS(HASH),
    [KM_METHOD_VERIFY_HMAC] = HAS(KEY) | HAS(INPUT) | HAS(SIGNATURE) | HAS(HASH),
    [KM_METHOD_GENERATE_RANDOM] = HAS(SIZE),
    [KM_METHOD_HASH] = HAS(INPUT) | HAS(HASH),
};

// The most bytes, or the highest value, of each field.
static const uint32_t limit_of[FIELD_LIMIT] = {
    [KEY] = KM_MAX_NAME_BYTES,
    [INPUT] = KM_MAX_INPUT_BYTES,
    [ASSOCIATED] = KM_MAX_ASSOCIATED_BYTES,
    [CONTEXT] = KM_MAX_CONTEXT_BYTES,
    [VERSION] = UINT32_MAX,
    [SIGNATURE] = KM_MAX_ENVELOPE_EXTRA_BYTES,
    [HASH] = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_512,
    [PADDING] = PB__PADDING__PADDING_PKCS1V15,
    [PREHASHED] = true,
    [SALT] = PB__SALT__SALT_EXACT,
    [SALT_BYTES] = KM_MAX_ENVELOPE_EXTRA_BYTES,
    [ENCODING] = PB__SIGNATURE_ENCODING__SIGNATURE_ENCODING_FIXED,
    [SIZE] = KM_MAX_RANDOM_BYTES,
    [WRAPPED_ONLY] = true,
};

static size_t field_limit(km_method_id method, uint32_t number) {
    bool is_ciphertext = number == INPUT && (method == KM_METHOD_DECRYPT || method == KM_METHOD_REWRAP);
    return limit_of[number] + (is_ciphertext ? KM_MAX_ENVELOPE_EXTRA_BYTES : 0);
}

static KM_RESULT over_limit(km_method_id method, const km_field *field) {
    const char *name = protobuf_c_message_descriptor_get_field(km_methods[method].request, field->number)->name;
    size_t limit = field_limit(method, field->number);
    if (field->has_bytes)
        return km_fail(KM_INVALID, "the %s is too large: %zu bytes, over the limit of %zu",
                       field->number == KEY ? "key name" : name, field->bytes.len, limit);
    return km_fail(KM_INVALID, "%s %llu is not supported: the highest is %zu", name, (unsigned long long)field->value,
                   limit);
}

static void set_field(km_data_request *request, const km_field *field) {
    uint32_t value = (uint32_t)field->value;
    // clang-format off
    switch (field->number) {
    case KEY:          request->key = field->bytes; break;
    case INPUT:        request->input = field->bytes; break;
    case ASSOCIATED:   request->associated_data = field->bytes; break;
    case CONTEXT:      request->context = field->bytes; break;
    case SIGNATURE:    request->signature = field->bytes; break;
    case VERSION:      request->key_version = value; break;
    case HASH:         request->hash = value; break;
    case PADDING:      request->padding = value; break;
    case PREHASHED:    request->prehashed = value; break;
    case SALT:         request->salt = value; break;
    case SALT_BYTES:   request->salt_bytes = value; break;
    case ENCODING:     request->encoding = value; break;
    case SIZE:         request->size_bytes = value; break;
    case WRAPPED_ONLY: request->wrapped_only = value; break;
    }
    // clang-format on
}

km_status km_data_request_decode(km_method_id method, km_span bytes, km_data_request *out) {
    static const km_data_request empty;
    unsigned allowed = (unsigned)method < KM_METHOD_ID_LIMIT ? fields_of[method] : 0;
    if (!allowed)
        return km_fail(KM_UNSUPPORTED, "method %u is not an operation on data", (unsigned)method);
    *out = empty;
    for (km_field field; bytes.len > 0;) {
        if (!km_wire_take(&bytes, &field))
            return km_fail(KM_INVALID, "the message is not a well-formed %s", km_methods[method].request->name);
        unsigned bit = field.number < FIELD_LIMIT ? HAS(field.number) : 0;
        if (!(allowed & bit) || field.has_bytes != !!(BYTES_FIELDS & bit))
            return km_fail(KM_INVALID, "%s does not take field %u, or not twice, or not of that type",
                           km_methods[method].name, field.number);
        allowed &= ~bit;
        if ((field.has_bytes ? field.bytes.len : field.value) > field_limit(method, field.number))
            return over_limit(method, &field);
        set_field(out, &field);
    }
    return KM_SUCCESS;
}

static void put_if_any(km_buffer *out, uint32_t field, km_span bytes) {
    if (bytes.len > 0)
        km_wire_put_bytes(out, field, bytes);
}

void km_data_request_encode(const km_data_request *request, km_buffer *out) {
    put_if_any(out, KEY, request->key);
    put_if_any(out, INPUT, request->input);
    put_if_any(out, ASSOCIATED, request->associated_data);
    put_if_any(out, CONTEXT, request->context);
    km_wire_put_number(out, VERSION, request->key_version);
    put_if_any(out, SIGNATURE, request->signature);
    km_wire_put_number(out, HASH, request->hash);
    km_wire_put_number(out, PADDING, request->padding);
    km_wire_put_number(out, PREHASHED, request->prehashed);
    km_wire_put_number(out, SALT, request->salt);
    km_wire_put_number(out, SALT_BYTES, request->salt_bytes);
    km_wire_put_number(out, ENCODING, request->encoding);
    km_wire_put_number(out, SIZE, request->size_bytes);
    km_wire_put_number(out, WRAPPED_ONLY, request->wrapped_only);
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
    }
    return KM_SUCCESS;
}
