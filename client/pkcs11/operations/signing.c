// C_Sign, C_Verify and their companions, for signatures and for HMACs.
#include "client/pkcs11/operations/operation.h"
#include "client/pkcs11/state/cluster.h"
#include "common/crypto/key_family.h"

// ---- Sizes

static size_t signature_bytes(const km_ck_operation *operation) {
    const km_key_type *type = operation->key->type;
    switch (operation->parameters.mechanism->scheme) {
    case KM_CK_HMAC:
        return operation->parameters.hash->digest_bytes;
    case KM_CK_ECDSA:
        return 2 * type->key_bytes;
    default:
        return type->max_signature_bytes;
    }
}

static KM_CK_RESULT check_salt(const km_ck_call *call, const km_ck_operation *operation) {
    const km_ck_parameters *parameters = &operation->parameters;
    if (parameters->mechanism->scheme == KM_CK_PSS &&
        parameters->salt_bytes + parameters->hash->digest_bytes + 2 > operation->key->type->key_bytes)
        return km_ck_fail(call, CKR_MECHANISM_PARAM_INVALID, "a salt of %u bytes does not fit", parameters->salt_bytes);
    return CKR_OK;
}

static KM_CK_RESULT measure(const km_ck_operation *operation, size_t input_bytes, size_t *output_bytes,
                            bool *is_exact) {
    (void)is_exact;
    const km_ck_parameters *parameters = &operation->parameters;
    *output_bytes = signature_bytes(operation);
    bool is_digest = parameters->mechanism->scheme != KM_CK_PSS || input_bytes == parameters->hash->digest_bytes;
    return is_digest ? CKR_OK : CKR_DATA_LEN_RANGE;
}

// ---- Requests

// Where the mechanism names no hash, the input shows it: ECDSA's by its size, and RSA's by the DigestInfo around it.
// The hash none would give the same signature, but older workers lack it.
static const km_hash_type *recognize_hash(km_ck_scheme scheme, km_span *input) {
    for (const km_hash_type *hash = km_hash_types; hash < km_hash_types + km_hash_type_count; hash++) {
        enum { DIGEST_INFO_HEADER_BYTES = 19 }; // For every SHA-2 and SHA-3 hash.
        size_t header_bytes = scheme == KM_CK_PKCS1 ? DIGEST_INFO_HEADER_BYTES : 0;
        if (hash->import_only || input->len != header_bytes + hash->digest_bytes)
            continue;
        if (scheme == KM_CK_ECDSA)
            return hash;

        KM_AUTO(km_buffer) info = {0};
        km_span digest = km_span_from(*input, header_bytes);
        if (km_digest_info(hash, digest, &info).code == KM_OK && km_span_equal(km_buffer_span(&info), *input)) {
            *input = digest;
            return hash;
        }
    }
    return &km_hash_none;
}

static km_data_request request_for(const km_ck_operation *operation, km_span input) {
    const km_ck_parameters *parameters = &operation->parameters;
    km_ck_scheme scheme = parameters->mechanism->scheme;
    km_data_request request = {.key = operation->key->key_name, .input = input};
    if (scheme == KM_CK_EDDSA)
        return request;

    request.hash = (parameters->hash ? parameters->hash : recognize_hash(scheme, &request.input))->id;
    request.prehashed = scheme != KM_CK_HMAC;
    if (scheme == KM_CK_ECDSA) {
        request.encoding = PB__SIGNATURE_ENCODING__SIGNATURE_ENCODING_FIXED;
    } else if (scheme == KM_CK_PKCS1) {
        request.padding = PB__PADDING__PADDING_PKCS1V15;
    } else if (scheme == KM_CK_PSS) {
        request.padding = PB__PADDING__PADDING_PSS;
        request.salt = PB__SALT__SALT_EXACT;
        request.salt_bytes = parameters->salt_bytes;
    }
    return request;
}

static bool is_hmac(const km_ck_operation *operation) {
    return operation->parameters.mechanism->scheme == KM_CK_HMAC;
}

static KM_CK_RESULT sign(km_ck_call *call, const km_ck_operation *operation, km_span input, km_span unused,
                         km_span *signature) {
    (void)unused;
    km_data_request request = request_for(operation, input);
    request.key_version = operation->key->identity.version;
    km_data_response response = {0};
    KM_CK_TRY(km_ck_operate(call, is_hmac(operation) ? KM_METHOD_HMAC : KM_METHOD_SIGN, operation->key->identity.key_id,
                            &request, CKR_DATA_LEN_RANGE, &response));
    return km_ck_envelope_open(call, operation->key, response.output, signature);
}

static KM_RESULT verify_in_module(const km_ck_operation *operation, const km_data_request *request, km_span signature,
                                  bool *valid) {
    const km_key_type *type = operation->key->type;
    const km_signature_options options = {.hash = request->hash,
                                          .padding = request->padding,
                                          .salt = request->salt,
                                          .salt_bytes = request->salt_bytes,
                                          .prehashed = request->prehashed,
                                          .verifying = true,
                                          .input_bytes = request->input.len};
    km_signature_scheme scheme;
    KM_TRY(km_signature_scheme_read(type, &options, &scheme));

    KM_AUTO(km_buffer) der = {0};
    if (type->family->signature_from_fixed) {
        KM_TRY(type->family->signature_from_fixed(type, signature, &der));
        signature = km_buffer_span(&der);
    }
    // A key that OpenSSL refuses, such as a point that is not on its curve, has made no valid signature.
    KM_AUTO(km_key_pair) pair = {0};
    if (km_ck_operation_local_key(operation, &pair).code != KM_OK)
        return KM_SUCCESS;
    return type->family->verify(&pair, &scheme, request->input, signature, valid);
}

static KM_CK_RESULT verify(km_ck_call *call, const km_ck_operation *operation, km_span input, km_span signature,
                           km_span *unused) {
    (void)unused;
    if (signature.len != signature_bytes(operation))
        return CKR_SIGNATURE_LEN_RANGE;

    km_data_request request = request_for(operation, input);
    km_data_response response = {0};
    if (km_ck_object_is_in_cluster(operation->key)) {
        request.signature = km_ck_envelope(call, operation->key, signature, (km_span){0});
        KM_CK_TRY(km_ck_operate(call, is_hmac(operation) ? KM_METHOD_VERIFY_HMAC : KM_METHOD_VERIFY,
                                operation->key->identity.key_id, &request, CKR_DATA_LEN_RANGE, &response));
    } else {
        km_status status = verify_in_module(operation, &request, signature, &response.valid);
        KM_CK_TRY(km_ck_operation_result(call, status, CKR_DATA_LEN_RANGE));
    }
    return response.valid ? CKR_OK : CKR_SIGNATURE_INVALID;
}

// ---- The functions

static const km_ck_operation_class signing = {.kind = KM_CK_SIGN,
                                              .use = CKF_SIGN,
                                              .permission = CKA_SIGN,
                                              .if_too_long = CKR_DATA_LEN_RANGE,
                                              .check = check_salt,
                                              .measure = measure,
                                              .run = sign};
static const km_ck_operation_class verifying = {.kind = KM_CK_VERIFY,
                                                .use = CKF_VERIFY,
                                                .permission = CKA_VERIFY,
                                                .if_too_long = CKR_DATA_LEN_RANGE,
                                                .check = check_salt,
                                                .measure = measure,
                                                .run = verify};

CK_RV C_SignInit(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return km_ck_operation_init(&call, &signing, mechanism, key);
}

CK_RV C_Sign(CK_SESSION_HANDLE session, CK_BYTE *data, CK_ULONG data_len, CK_BYTE *signature, CK_ULONG *signature_len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    const km_ck_last_call last = {
        .is_whole = true, .input = {data, data_len}, .output = signature, .output_len = signature_len};
    return km_ck_operation_finish(&call, &signing, last);
}

CK_RV C_SignUpdate(CK_SESSION_HANDLE session, CK_BYTE *part, CK_ULONG part_len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return km_ck_operation_update(&call, &signing, (km_span){part, part_len});
}

CK_RV C_SignFinal(CK_SESSION_HANDLE session, CK_BYTE *signature, CK_ULONG *signature_len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return km_ck_operation_finish(&call, &signing, (km_ck_last_call){.output = signature, .output_len = signature_len});
}

CK_RV C_VerifyInit(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return km_ck_operation_init(&call, &verifying, mechanism, key);
}

CK_RV C_Verify(CK_SESSION_HANDLE session, CK_BYTE *data, CK_ULONG data_len, CK_BYTE *signature,
               CK_ULONG signature_len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    const km_ck_last_call last = {.is_whole = true, .input = {data, data_len}, .signature = {signature, signature_len}};
    return km_ck_operation_finish(&call, &verifying, last);
}

CK_RV C_VerifyUpdate(CK_SESSION_HANDLE session, CK_BYTE *part, CK_ULONG part_len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return km_ck_operation_update(&call, &verifying, (km_span){part, part_len});
}

CK_RV C_VerifyFinal(CK_SESSION_HANDLE session, CK_BYTE *signature, CK_ULONG signature_len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return km_ck_operation_finish(&call, &verifying, (km_ck_last_call){.signature = {signature, signature_len}});
}
