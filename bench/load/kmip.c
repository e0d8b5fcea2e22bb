#include "bench/load/kmip.h"

#include <stdlib.h>

#include "client/lib/rpc.h"
#include "common/base/limits.h"
#include "common/crypto/aead.h"
#include "common/crypto/envelope.h"
#include "common/crypto/key_type.h"
#include "common/kmip/ttlv_binary.h"

enum { TAG_BYTES = KM_AEAD_EXTRA_BYTES - KM_AEAD_NONCE_BYTES };

// For a server whose own nonces have another length. The key protects nothing, so one nonce will do.
static const uint8_t fixed_nonce[KM_AEAD_NONCE_BYTES] = {1};

typedef struct {
    km_load_call *call; // NULL between a reply and the next request.
    km_buffer input, output;
} kmip;

// Returns the request's payload, which is still empty.
static km_ttlv *begin_request(km_arena *arena, uint32_t operation, km_ttlv **message) {
    *message = km_ttlv_add_structure(arena, NULL, KM_TAG_REQUEST_MESSAGE);
    km_ttlv *header = km_ttlv_add_structure(arena, *message, KM_TAG_REQUEST_HEADER);
    km_ttlv *version = km_ttlv_add_structure(arena, header, KM_TAG_PROTOCOL_VERSION);
    km_ttlv_add_integer(arena, version, KM_TAG_PROTOCOL_VERSION_MAJOR, 1);
    km_ttlv_add_integer(arena, version, KM_TAG_PROTOCOL_VERSION_MINOR, 4);
    km_ttlv_add_integer(arena, header, KM_TAG_BATCH_COUNT, 1);
    km_ttlv *item = km_ttlv_add_structure(arena, *message, KM_TAG_BATCH_ITEM);
    km_ttlv_add_enumeration(arena, item, KM_TAG_OPERATION, operation);
    return km_ttlv_add_structure(arena, item, KM_TAG_REQUEST_PAYLOAD);
}

// Gives the payload, or KM_UNSUPPORTED with the server's message.
static KM_RESULT read_response(km_span bytes, km_arena *arena, const km_ttlv **payload) {
    km_ttlv *message = NULL;
    const km_ttlv *item = NULL, *status = NULL, *text = NULL;
    KM_TRY(km_ttlv_decode(bytes, arena, &message));
    KM_TRY(km_ttlv_check_type(message, KM_TTLV_STRUCTURE));
    KM_TRY(km_ttlv_required(message, KM_TAG_BATCH_ITEM, KM_TTLV_STRUCTURE, &item));
    KM_TRY(km_ttlv_required(item, KM_TAG_RESULT_STATUS, KM_TTLV_ENUMERATION, &status));
    if (status->number == KM_KMIP_RESULT_STATUS_SUCCESS)
        return km_ttlv_required(item, KM_TAG_RESPONSE_PAYLOAD, KM_TTLV_STRUCTURE, payload);
    KM_TRY(km_ttlv_required(item, KM_TAG_RESULT_MESSAGE, KM_TTLV_TEXT, &text));
    return km_fail(KM_UNSUPPORTED, "%.*s", KM_SHOW(text->bytes));
}

// The fields have the order that the standard gives them.
static void add_parameters(km_arena *arena, km_ttlv *payload, const km_load_endpoint *endpoint,
                           const km_request *sent) {
    km_ttlv *parameters = km_ttlv_add_structure(arena, payload, KM_TAG_CRYPTOGRAPHIC_PARAMETERS);
    if (sent->op == KM_OP_ENCRYPT) {
        km_ttlv_add_enumeration(arena, parameters, KM_TAG_BLOCK_CIPHER_MODE, KM_KMIP_BLOCK_CIPHER_MODE_GCM);
        km_ttlv_add_enumeration(arena, parameters, KM_TAG_CRYPTOGRAPHIC_ALGORITHM, KM_KMIP_CRYPTOGRAPHIC_ALGORITHM_AES);
        km_ttlv_add_number(arena, parameters, KM_TAG_RANDOM_IV, KM_TTLV_BOOLEAN, !endpoint->needs_nonce);
        km_ttlv_add_integer(arena, parameters, KM_TAG_TAG_LENGTH, TAG_BYTES);
    } else if (sent->op == KM_OP_SIGN && sent->padding != KM_PADDING_PKCS1V15) {
        km_ttlv_add_enumeration(arena, parameters, KM_TAG_DIGITAL_SIGNATURE_ALGORITHM,
                                KM_KMIP_DIGITAL_SIGNATURE_ALGORITHM_ECDSA_WITH_SHA256);
    } else {
        bool decrypts = sent->op == KM_OP_DECRYPT;
        km_ttlv_add_enumeration(arena, parameters, KM_TAG_PADDING_METHOD,
                                decrypts ? KM_KMIP_PADDING_METHOD_OAEP : KM_KMIP_PADDING_METHOD_PKCS1V1_5);
        km_ttlv_add_enumeration(arena, parameters, KM_TAG_HASHING_ALGORITHM, KM_KMIP_HASHING_ALGORITHM_SHA_256);
        km_ttlv_add_enumeration(arena, parameters, KM_TAG_CRYPTOGRAPHIC_ALGORITHM, KM_KMIP_CRYPTOGRAPHIC_ALGORITHM_RSA);
        if (decrypts)
            km_ttlv_add_enumeration(arena, parameters, KM_TAG_MASK_GENERATOR_HASHING_ALGORITHM,
                                    KM_KMIP_HASHING_ALGORITHM_SHA_256);
    }
}

static km_ttlv *load_request(km_arena *arena, const km_load_endpoint *endpoint, const km_request *sent) {
    static const uint32_t operations[] = {[KM_OP_ENCRYPT] = KM_KMIP_OPERATION_ENCRYPT,
                                          [KM_OP_DECRYPT] = KM_KMIP_OPERATION_DECRYPT,
                                          [KM_OP_SIGN] = KM_KMIP_OPERATION_SIGN};
    km_ttlv *message = NULL, *payload = begin_request(arena, operations[sent->op], &message);
    km_ttlv_add_text(arena, payload, KM_TAG_UNIQUE_IDENTIFIER, endpoint->object);
    add_parameters(arena, payload, endpoint, sent);
    km_ttlv_add_bytes(arena, payload, KM_TAG_DATA,
                      km_span_from(sent->input, sent->op == KM_OP_DECRYPT ? KM_ENVELOPE_HEADER_BYTES : 0));
    if (sent->op == KM_OP_ENCRYPT && endpoint->needs_nonce)
        km_ttlv_add_bytes(arena, payload, KM_TAG_IV_COUNTER_NONCE, KM_SPAN(fixed_nonce));
    return message;
}

static KM_RESULT send_request(km_load_call *call) {
    km_load_connection *connection = call->connection;
    KM_AUTO(km_arena) arena = {0};
    ((kmip *)connection->state)->call = call;
    km_ttlv_encode(load_request(&arena, connection->endpoint, &call->sent->request), &connection->output);
    return KM_SUCCESS;
}

static KM_RESULT append_field(const km_ttlv *payload, uint32_t tag, km_buffer *output) {
    const km_ttlv *field = NULL;
    KM_TRY(km_ttlv_required(payload, tag, KM_TTLV_BYTES, &field));
    km_buffer_append(output, field->bytes);
    return KM_SUCCESS;
}

static KM_RESULT read_output(const km_load_call *call, km_span reply, km_buffer *output) {
    KM_AUTO(km_arena) arena = {0};
    const km_ttlv *payload = NULL;
    KM_TRY(read_response(reply, &arena, &payload));
    km_op op = call->sent->request.op;
    if (op == KM_OP_DECRYPT)
        return append_field(payload, KM_TAG_DATA, output);

    km_envelope_put_header(output, 1);
    if (op == KM_OP_SIGN)
        return append_field(payload, KM_TAG_SIGNATURE_DATA, output);
    if (call->connection->endpoint->needs_nonce)
        km_buffer_append(output, KM_SPAN(fixed_nonce));
    else
        KM_TRY(append_field(payload, KM_TAG_IV_COUNTER_NONCE, output));
    KM_TRY(append_field(payload, KM_TAG_DATA, output));
    return append_field(payload, KM_TAG_AUTHENTICATED_ENCRYPTION_TAG, output);
}

static bool has_message(const km_buffer *input) {
    return input->len >= KM_TTLV_HEADER_BYTES && input->len >= km_ttlv_message_bytes(input->data);
}

// Without a call, it leaves the reply in the input for `ask`.
static KM_RESULT receive(km_load_connection *connection, km_span bytes) {
    kmip *self = connection->state;
    km_buffer_append(&self->input, bytes);
    if (self->input.len > KM_MAX_FRAME_BYTES)
        return km_fail(KM_UNKNOWN, "a KMIP response is too large");
    if (!self->call || !has_message(&self->input))
        return KM_SUCCESS;

    km_status status = read_output(self->call, km_buffer_span(&self->input), &self->output);
    km_load_call_end(self->call, &status, km_buffer_span(&self->output));
    self->call = NULL;
    km_buffer_truncate(&self->input, 0);
    km_buffer_truncate(&self->output, 0);
    return KM_SUCCESS;
}

static KM_RESULT open_connection(km_load_connection *connection) {
    connection->state = KM_NEW(kmip);
    return KM_SUCCESS;
}

static void close_connection(km_load_connection *connection) {
    kmip *self = connection->state;
    if (self) {
        km_buffer_free(&self->input);
        km_buffer_free(&self->output);
    }
    free(self);
}

const km_load_protocol km_kmip_protocol = {.calls_per_connection = 1,
                                           .allows_tls_1_2 = true,
                                           .open = open_connection,
                                           .send = send_request,
                                           .receive = receive,
                                           .close = close_connection};

// One request outside the measurement.
static KM_RESULT ask(km_load_connection *connection, const km_ttlv *message, km_arena *arena, const km_ttlv **payload) {
    km_buffer *input = &((kmip *)connection->state)->input;
    km_buffer_truncate(input, 0);
    km_ttlv_encode(message, &connection->output);
    KM_TRY(km_load_connection_write(connection));
    while (!has_message(input))
        KM_TRY(km_load_connection_read(connection));
    return read_response(km_arena_copy(arena, km_buffer_span(input)), arena, payload);
}

static km_ttlv *register_request(km_arena *arena, const km_key_type *type, km_span material) {
    bool is_pair = type->is_asymmetric;
    km_ttlv *message = NULL, *payload = begin_request(arena, KM_KMIP_OPERATION_REGISTER, &message);
    km_ttlv_add_enumeration(arena, payload, KM_TAG_OBJECT_TYPE,
                            is_pair ? KM_KMIP_OBJECT_TYPE_PRIVATE_KEY : KM_KMIP_OBJECT_TYPE_SYMMETRIC_KEY);
    km_ttlv *attributes = km_ttlv_add_structure(arena, payload, KM_TAG_TEMPLATE_ATTRIBUTE);
    km_ttlv *mask = km_ttlv_add_structure(arena, attributes, KM_TAG_ATTRIBUTE);
    km_ttlv_add_text(arena, mask, KM_TAG_ATTRIBUTE_NAME, "Cryptographic Usage Mask");
    km_ttlv_add_integer(arena, mask, KM_TAG_ATTRIBUTE_VALUE,
                        is_pair ? KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_SIGN | KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_DECRYPT
                                : KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_ENCRYPT);

    km_ttlv *key = km_ttlv_add_structure(arena, payload, is_pair ? KM_TAG_PRIVATE_KEY : KM_TAG_SYMMETRIC_KEY);
    km_ttlv *block = km_ttlv_add_structure(arena, key, KM_TAG_KEY_BLOCK);
    km_ttlv_add_enumeration(arena, block, KM_TAG_KEY_FORMAT_TYPE,
                            is_pair ? KM_KMIP_KEY_FORMAT_TYPE_PKCS_8 : KM_KMIP_KEY_FORMAT_TYPE_RAW);
    km_ttlv_add_bytes(arena, km_ttlv_add_structure(arena, block, KM_TAG_KEY_VALUE), KM_TAG_KEY_MATERIAL, material);
    uint32_t pair_algorithm = type->curve ? KM_KMIP_CRYPTOGRAPHIC_ALGORITHM_ECDSA : KM_KMIP_CRYPTOGRAPHIC_ALGORITHM_RSA;
    km_ttlv_add_enumeration(arena, block, KM_TAG_CRYPTOGRAPHIC_ALGORITHM,
                            is_pair ? pair_algorithm : KM_KMIP_CRYPTOGRAPHIC_ALGORITHM_AES);
    km_ttlv_add_integer(arena, block, KM_TAG_CRYPTOGRAPHIC_LENGTH, (int32_t)(is_pair ? type->bits : 8 * material.len));
    return message;
}

km_status km_kmip_copy_key(km_load_endpoint *endpoint, const km_workload *workload, km_arena *arena) {
    const km_request *first = &workload->cases[0].request;
    Pb__ExportKeyRequest request = PB__EXPORT_KEY_REQUEST__INIT;
    request.key = first->key;
    Pb__ExportKeyResponse *exported = NULL;
    const km_key_type *type = NULL;
    KM_TRY(km_rpc(workload->client, KM_METHOD_EXPORT_KEY, &request, arena, &exported));
    KM_TRY(km_key_type_find(km_span_of(exported->type), &type));

    KM_AUTO_PTR(km_connections) connections = NULL;
    KM_TRY(km_connections_open(endpoint, 1, &connections));
    km_load_connection *connection = km_connections_first(connections);
    const km_ttlv *reply = NULL, *identifier = NULL;
    KM_TRY(ask(connection, register_request(arena, type, km_pb_span(exported->material)), arena, &reply));
    KM_TRY(km_ttlv_required(reply, KM_TAG_UNIQUE_IDENTIFIER, KM_TTLV_TEXT, &identifier));
    endpoint->object = km_arena_text(arena, identifier->bytes);

    km_ttlv *activate = NULL;
    km_ttlv_add_text(arena, begin_request(arena, KM_KMIP_OPERATION_ACTIVATE, &activate), KM_TAG_UNIQUE_IDENTIFIER,
                     endpoint->object);
    KM_TRY(ask(connection, activate, arena, &reply));
    return ask(connection, load_request(arena, endpoint, first), arena, &reply);
}
