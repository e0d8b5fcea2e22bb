// C_GenerateRandom and C_SeedRandom.
#include "client/pkcs11/state/cluster.h"
#include "common/base/limits.h"

CK_RV C_GenerateRandom(CK_SESSION_HANDLE session, CK_BYTE *out, CK_ULONG len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    if (!out && len > 0)
        return CKR_ARGUMENTS_BAD;

    for (size_t done = 0; done < len;) {
        const km_data_request request = {.size_bytes = (uint32_t)KM_MIN(len - done, (size_t)KM_MAX_RANDOM_BYTES)};
        km_data_response response = {0};
        KM_CK_TRY(km_ck_operate(&call, KM_METHOD_GENERATE_RANDOM, NULL, &request, CKR_FUNCTION_FAILED, &response));
        if (response.output.len != request.size_bytes)
            return km_ck_fail(&call, CKR_DEVICE_ERROR, "the cluster gave %zu random bytes", response.output.len);
        memcpy(out + done, response.output.data, response.output.len);
        done += response.output.len;
        km_arena_free(&call.arena);
    }
    return CKR_OK;
}

CK_RV C_SeedRandom(CK_SESSION_HANDLE session, CK_BYTE *seed, CK_ULONG len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    return !seed && len > 0 ? CKR_ARGUMENTS_BAD : CKR_RANDOM_SEED_NOT_SUPPORTED;
}
