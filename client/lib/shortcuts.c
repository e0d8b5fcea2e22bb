// The common operations of keymill.h, each as one blocking call.
#include "client/lib/rpc.h"
#include "common/base/fallible.h"
#include "common/crypto/envelope.h"

static KM_RESULT run_for_output(km_client *client, const km_request *request, km_secret *output) {
    km_reply reply = {0};
    KM_TRY(km_run(client, request, 1, &reply));
    km_secret_free(&reply.extra);
    *output = reply.output;
    return KM_SUCCESS;
}

km_status km_encrypt(km_client *client, const char *key, km_span plaintext, km_span associated_data,
                     km_secret *ciphertext) {
    km_request request = {.op = KM_OP_ENCRYPT, .key = key, .input = plaintext, .associated_data = associated_data};
    return run_for_output(client, &request, ciphertext);
}

km_status km_decrypt(km_client *client, const char *key, km_span ciphertext, km_span associated_data,
                     km_secret *plaintext) {
    km_request request = {.op = KM_OP_DECRYPT, .key = key, .input = ciphertext, .associated_data = associated_data};
    return run_for_output(client, &request, plaintext);
}

km_status km_sign(km_client *client, const char *key, km_span message, km_secret *signature) {
    return run_for_output(client, &(km_request){.op = KM_OP_SIGN, .key = key, .input = message}, signature);
}

km_status km_verify(km_client *client, const char *key, km_span message, km_span signature) {
    km_request request = {.op = KM_OP_VERIFY, .key = key, .input = message, .signature = signature};
    KM_AUTO(km_reply) reply = {0};
    KM_TRY(km_run(client, &request, 1, &reply));
    return reply.valid ? KM_SUCCESS : km_fail(KM_INVALID, "the signature is not valid for this message and key");
}

km_status km_key_create(km_client *client, const char *key, const char *type) {
    Pb__CreateKeyRequest request = PB__CREATE_KEY_REQUEST__INIT;
    request.key = key;
    request.type = type;
    return km_rpc(client, KM_METHOD_CREATE_KEY, &request, NULL, NULL);
}

km_status km_key_rotate(km_client *client, const char *key) {
    Pb__RotateKeyRequest request = PB__ROTATE_KEY_REQUEST__INIT;
    request.key = key;
    return km_rpc_omitting_versions(client, KM_METHOD_ROTATE_KEY, &request, &request.omit_versions, NULL, NULL);
}

km_status km_key_public(km_client *client, const char *key, uint32_t version, km_secret *pem) {
    KM_AUTO(km_arena) arena = {0};
    Pb__GetPublicKeyRequest request = PB__GET_PUBLIC_KEY_REQUEST__INIT;
    Pb__GetPublicKeyResponse *response = NULL;
    request.key = key;
    request.key_version = version;
    KM_TRY(km_rpc(client, KM_METHOD_GET_PUBLIC_KEY, &request, &arena, &response));
    return km_secret_try_copy(km_span_of(response->pem), pem);
}

typedef struct {
    km_span input;
    km_buffer *output;
} conversion;

static KM_RESULT write_text(void *context) {
    const conversion *job = context;
    return km_envelope_to_text(job->input, KM_BASE64, job->output);
}

static KM_RESULT read_text(void *context) {
    const conversion *job = context;
    return km_envelope_from_text(job->input, KM_BASE64, "text", job->output);
}

static KM_RESULT convert(km_catchable *work, km_span input, km_secret *out) {
    KM_AUTO(km_buffer) output = {0};
    KM_TRY(km_catch_panic(work, &(conversion){input, &output}));
    return km_secret_try_copy(km_buffer_span(&output), out);
}

km_status km_to_text(km_span bytes, km_secret *text) {
    return convert(write_text, bytes, text);
}

km_status km_from_text(km_span text, km_secret *bytes) {
    return convert(read_text, text, bytes);
}
