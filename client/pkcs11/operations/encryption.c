// C_Encrypt, C_Decrypt and their companions, for RSA-OAEP and AES-GCM.
#include "client/pkcs11/operations/operation.h"
#include "client/pkcs11/state/cluster.h"
#include "common/crypto/oaep.h"

static bool is_gcm(const km_ck_operation *operation) {
    return operation->parameters.mechanism->scheme == KM_CK_GCM;
}

// ---- Checks and sizes

// Ignoring the caller's IV would give it a ciphertext that it can never decrypt, so that needs its consent.
static KM_CK_RESULT check_iv(const km_ck_call *call, const km_ck_operation *operation) {
    static const uint8_t zeros[KM_CK_GCM_IV_BYTES];
    if (is_gcm(operation) && !(call->settings->makes_iv && memcmp(operation->parameters.iv, zeros, sizeof zeros) == 0))
        return km_ck_fail(call, CKR_MECHANISM_PARAM_INVALID,
                          "Keymill draws every IV itself: set KEYMILL_PKCS11_MAKES_IV=true, give an IV of 12 zero "
                          "bytes, and read the real one from there afterwards");
    return CKR_OK;
}

static size_t longest_oaep_plaintext(const km_ck_operation *operation) {
    return km_oaep_longest_plaintext(operation->key->type, operation->parameters.hash);
}

static KM_CK_RESULT measure_ciphertext(const km_ck_operation *operation, size_t input_bytes, size_t *output_bytes,
                                       bool *is_exact) {
    (void)is_exact;
    *output_bytes = is_gcm(operation) ? input_bytes + KM_CK_GCM_TAG_BYTES : operation->key->type->key_bytes;
    return is_gcm(operation) || input_bytes <= longest_oaep_plaintext(operation) ? CKR_OK : CKR_DATA_LEN_RANGE;
}

static KM_CK_RESULT measure_plaintext(const km_ck_operation *operation, size_t input_bytes, size_t *output_bytes,
                                      bool *is_exact) {
    if (is_gcm(operation) ? input_bytes < KM_CK_GCM_TAG_BYTES : input_bytes != operation->key->type->key_bytes)
        return CKR_ENCRYPTED_DATA_LEN_RANGE;
    *is_exact = is_gcm(operation);
    *output_bytes = is_gcm(operation) ? input_bytes - KM_CK_GCM_TAG_BYTES : longest_oaep_plaintext(operation);
    return CKR_OK;
}

// ---- Requests

// A native key is sent no mechanism where its default will do, because older workers take none. An object always is,
// because otherwise its attributes would choose one.
static km_span mechanism_of(km_ck_call *call, const km_ck_operation *operation) {
    const km_ck_parameters *parameters = &operation->parameters;
    const km_hash_type *usual = km_hash_type_by_id(0);
    bool is_default = is_gcm(operation) || (parameters->hash == usual && parameters->mgf1_hash == usual &&
                                            parameters->associated_data.len == 0);
    if (is_default && !operation->key->is_keymill_object)
        return (km_span){0};

    Pb__Mechanism mechanism = PB__MECHANISM__INIT;
    if (is_gcm(operation)) {
        mechanism.mode = PB__MECHANISM_MODE__MECHANISM_MODE_GCM;
    } else {
        mechanism.hash = parameters->hash->id;
        mechanism.mgf1_hash = parameters->mgf1_hash->id;
        mechanism.label = km_pb_bytes(parameters->associated_data);
    }
    KM_AUTO(km_buffer) encoded = {0};
    km_pack(&mechanism, &encoded);
    return km_arena_copy(&call->arena, km_buffer_span(&encoded));
}

static km_data_request request_for(km_ck_call *call, const km_ck_operation *operation, km_span input) {
    return (km_data_request){.key = operation->key->key_name,
                             .input = input,
                             .associated_data =
                                 is_gcm(operation) ? operation->parameters.associated_data : (km_span){0},
                             .mechanism = mechanism_of(call, operation)};
}

// ---- Encrypting

static KM_RESULT encrypt_in_module(km_ck_call *call, const km_ck_operation *operation, km_span plaintext,
                                   km_span *out) {
    const km_ck_parameters *parameters = &operation->parameters;
    const km_signature_scheme hashes = {.hash = parameters->hash, .mgf1_hash = parameters->mgf1_hash};
    KM_AUTO(km_key_pair) pair = {0};
    KM_AUTO(km_buffer) ciphertext = {0};
    KM_TRY(km_ck_operation_local_key(operation, &pair));
    KM_TRY(km_oaep_encrypt(&pair, &hashes, parameters->associated_data, plaintext, &ciphertext));
    *out = km_arena_copy(&call->arena, km_buffer_span(&ciphertext));
    return KM_SUCCESS;
}

// Both of these give GCM's nonce, ciphertext and tag in one piece.

static KM_CK_RESULT encrypt_with_object(km_ck_call *call, const km_ck_object *key, const km_data_request *request,
                                        km_span *out) {
    km_data_response response = {0};
    KM_CK_TRY(km_ck_operate(call, KM_METHOD_ENCRYPT_WITH_OBJECT, key->identity.key_id, request, CKR_DATA_LEN_RANGE,
                            &response));
    KM_AUTO(km_buffer) joined = {0};
    km_buffer_append(&joined, response.extra);
    km_buffer_append(&joined, response.output);
    km_buffer_append(&joined, response.tag);
    *out = km_arena_copy(&call->arena, km_buffer_span(&joined));
    return CKR_OK;
}

static KM_CK_RESULT encrypt_with_key(km_ck_call *call, const km_ck_object *key, km_data_request *request,
                                     km_span *out) {
    km_data_response response = {0};
    request->key_version = key->identity.version;
    KM_CK_TRY(km_ck_operate(call, KM_METHOD_ENCRYPT, key->identity.key_id, request, CKR_DATA_LEN_RANGE, &response));
    return km_ck_envelope_open(call, key, response.output, out);
}

static KM_CK_RESULT run_encryption(km_ck_call *call, const km_ck_operation *operation, km_span plaintext,
                                   km_span unused, km_span *ciphertext) {
    (void)unused;
    const km_ck_object *key = operation->key;
    if (!km_ck_object_is_in_cluster(key))
        return km_ck_operation_result(call, encrypt_in_module(call, operation, plaintext, ciphertext),
                                      CKR_FUNCTION_FAILED);

    km_data_request request = request_for(call, operation, plaintext);
    KM_CK_TRY(key->is_keymill_object ? encrypt_with_object(call, key, &request, ciphertext)
                                     : encrypt_with_key(call, key, &request, ciphertext));
    if (is_gcm(operation) && ciphertext->len >= KM_CK_GCM_IV_BYTES) {
        memcpy(operation->parameters.iv, ciphertext->data, KM_CK_GCM_IV_BYTES);
        *ciphertext = km_span_from(*ciphertext, KM_CK_GCM_IV_BYTES);
    }
    return CKR_OK;
}

// ---- Decrypting

static KM_CK_RESULT run_decryption(km_ck_call *call, const km_ck_operation *operation, km_span ciphertext,
                                   km_span unused, km_span *plaintext) {
    (void)unused;
    const km_ck_object *key = operation->key;
    km_span iv = is_gcm(operation) ? KM_SPAN(operation->iv) : (km_span){0};
    km_data_request request = request_for(call, operation, ciphertext);
    if (key->is_keymill_object)
        request.nonce = iv;
    else
        request.input = km_ck_envelope(call, key, iv, ciphertext);

    km_data_response response = {0};
    KM_CK_TRY(km_ck_operate(call, key->is_keymill_object ? KM_METHOD_DECRYPT_WITH_OBJECT : KM_METHOD_DECRYPT,
                            key->identity.key_id, &request, CKR_ENCRYPTED_DATA_INVALID, &response));
    *plaintext = response.output;
    return CKR_OK;
}

// ---- The functions

static const km_ck_operation_class encrypting = {.kind = KM_CK_ENCRYPT,
                                                 .use = CKF_ENCRYPT,
                                                 .permission = CKA_ENCRYPT,
                                                 .if_too_long = CKR_DATA_LEN_RANGE,
                                                 .check = check_iv,
                                                 .measure = measure_ciphertext,
                                                 .run = run_encryption};
static const km_ck_operation_class decrypting = {.kind = KM_CK_DECRYPT,
                                                 .use = CKF_DECRYPT,
                                                 .permission = CKA_DECRYPT,
                                                 .if_too_long = CKR_ENCRYPTED_DATA_LEN_RANGE,
                                                 .measure = measure_plaintext,
                                                 .run = run_decryption};

CK_RV C_EncryptInit(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return km_ck_operation_init(&call, &encrypting, mechanism, key);
}

CK_RV C_Encrypt(CK_SESSION_HANDLE session, CK_BYTE *data, CK_ULONG data_len, CK_BYTE *out, CK_ULONG *out_len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    const km_ck_last_call last = {.is_whole = true, .input = {data, data_len}, .output = out, .output_len = out_len};
    return km_ck_operation_finish(&call, &encrypting, last);
}

CK_RV C_EncryptUpdate(CK_SESSION_HANDLE session, CK_BYTE *part, CK_ULONG part_len, CK_BYTE *out, CK_ULONG *out_len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return km_ck_operation_update_cipher(&call, &encrypting, (km_span){part, part_len}, out, out_len);
}

CK_RV C_EncryptFinal(CK_SESSION_HANDLE session, CK_BYTE *out, CK_ULONG *out_len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return km_ck_operation_finish(&call, &encrypting, (km_ck_last_call){.output = out, .output_len = out_len});
}

CK_RV C_DecryptInit(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return km_ck_operation_init(&call, &decrypting, mechanism, key);
}

CK_RV C_Decrypt(CK_SESSION_HANDLE session, CK_BYTE *data, CK_ULONG data_len, CK_BYTE *out, CK_ULONG *out_len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    const km_ck_last_call last = {.is_whole = true, .input = {data, data_len}, .output = out, .output_len = out_len};
    return km_ck_operation_finish(&call, &decrypting, last);
}

CK_RV C_DecryptUpdate(CK_SESSION_HANDLE session, CK_BYTE *part, CK_ULONG part_len, CK_BYTE *out, CK_ULONG *out_len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return km_ck_operation_update_cipher(&call, &decrypting, (km_span){part, part_len}, out, out_len);
}

CK_RV C_DecryptFinal(CK_SESSION_HANDLE session, CK_BYTE *out, CK_ULONG *out_len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return km_ck_operation_finish(&call, &decrypting, (km_ck_last_call){.output = out, .output_len = out_len});
}
