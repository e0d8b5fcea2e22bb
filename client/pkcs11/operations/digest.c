// C_Digest and its companions, which need neither a key nor the cluster.
#include "client/pkcs11/operations/operation.h"

static KM_CK_RESULT measure(const km_ck_operation *operation, size_t input_bytes, size_t *output_bytes,
                            bool *is_exact) {
    (void)operation, (void)is_exact;
    *output_bytes = input_bytes;
    return CKR_OK;
}

static KM_CK_RESULT run(km_ck_call *call, const km_ck_operation *operation, km_span digest, km_span signature,
                        km_span *output) {
    (void)call, (void)operation, (void)signature;
    *output = digest;
    return CKR_OK;
}

static const km_ck_operation_class hashing = {.kind = KM_CK_DIGEST, .use = CKF_DIGEST, .measure = measure, .run = run};

CK_RV C_DigestInit(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return km_ck_operation_init(&call, &hashing, mechanism, CK_INVALID_HANDLE);
}

CK_RV C_Digest(CK_SESSION_HANDLE session, CK_BYTE *data, CK_ULONG data_len, CK_BYTE *digest, CK_ULONG *digest_len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return km_ck_operation_finish(
        &call, &hashing,
        (km_ck_last_call){.is_whole = true, .input = {data, data_len}, .output = digest, .output_len = digest_len});
}

CK_RV C_DigestUpdate(CK_SESSION_HANDLE session, CK_BYTE *part, CK_ULONG part_len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return km_ck_operation_update(&call, &hashing, (km_span){part, part_len});
}

CK_RV C_DigestFinal(CK_SESSION_HANDLE session, CK_BYTE *digest, CK_ULONG *digest_len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return km_ck_operation_finish(&call, &hashing, (km_ck_last_call){.output = digest, .output_len = digest_len});
}
