#include "client/pkcs11/state/cluster.h"

#include <unistd.h>

#include "client/lib/blocking.h"
#include "client/lib/client.h"
#include "client/lib/host_process.h"
#include "client/pkcs11/state/login.h"
#include "common/base/clock.h"
#include "common/base/fallible.h"
#include "common/formats/encoding.h"

// PKCS#11 has no result that tells an application to try again, so the module waits out a short overload itself.
#define OVERLOAD_PATIENCE_US (2500 * KM_US_PER_MS)
#define FIRST_PAUSE_US KM_US_PER_MS
#define LONGEST_PAUSE_US (200 * KM_US_PER_MS)

static KM_RESULT call_patiently(const km_ck_call *call, km_submission submission, km_secret *response) {
    KM_AUTO_PTR(km_ck_client) client = NULL;
    KM_TRY(km_ck_login_client(call, &client));

    int64_t patience_us = KM_MIN(OVERLOAD_PATIENCE_US, call->settings->client.timeout_ms * KM_US_PER_MS);
    for (int64_t pause_us = FIRST_PAUSE_US;; pause_us = KM_MIN(2 * pause_us, LONGEST_PAUSE_US)) {
        km_status status = km_blocking_call(client->client->channel, submission, response);
        if (status.code == KM_UNAUTHENTICATED)
            km_ck_login_refused(client);
        if (status.code != KM_BUSY || km_is_out_of_memory(&status) || patience_us < pause_us)
            return status;
        usleep((useconds_t)pause_us);
        patience_us -= pause_us;
    }
}

// libkeymill may use OpenSSL on this thread, so the thread gets the module's library context first.
static KM_RESULT exchange(km_ck_call *call, km_submission submission, km_span *out) {
    if (km_ck_call_use_openssl(call) != CKR_OK)
        return KM_HOST_IS_EXITING;
    km_ck_call_pause_openssl(call);

    KM_AUTO(km_secret) response = {0};
    km_status status = call_patiently(call, submission, &response);
    if (km_ck_call_use_openssl(call) != CKR_OK)
        return KM_HOST_IS_EXITING;
    KM_TRY(status);
    *out = km_arena_copy(&call->arena, km_secret_span(&response));
    return KM_SUCCESS;
}

static KM_RESULT rpc(km_ck_call *call, km_submission submission, const void *request, void *response) {
    size_t len = protobuf_c_message_get_packed_size(request);
    uint8_t *encoded = km_arena_reserve(&call->arena, len);
    protobuf_c_message_pack(request, encoded);

    km_span answer = {0};
    submission.encoded = (km_span){encoded, len};
    KM_TRY(exchange(call, submission, &answer));
    return response ? km_unpack(km_methods[submission.method].response, answer, &call->arena, response) : KM_SUCCESS;
}

km_status km_ck_rpc(km_ck_call *call, km_method_id method, const void *request, void *response) {
    return rpc(call, (km_submission){.method = method}, request, response);
}

km_status km_ck_rpc_on_key(km_ck_call *call, km_method_id method, const Pb__Key *key, const void *request,
                           void *response) {
    uint8_t key_id[KM_ID_BYTES];
    if (strlen(key->id) != 2 * sizeof key_id || !km_hex_parse(km_span_of(key->id), key_id))
        return km_fail(KM_INTERNAL, "the coordinator described a key without an id");
    return rpc(call, (km_submission){.method = method, .key_id = key_id}, request, response);
}

km_status km_ck_delete_key(km_ck_call *call, const Pb__Key *key) {
    Pb__DeleteKeyRequest request = PB__DELETE_KEY_REQUEST__INIT;
    request.key = key->name;
    request.omit_versions = true;
    return km_ck_rpc_on_key(call, KM_METHOD_DELETE_KEY, key, &request, NULL);
}

km_status km_ck_describe_key(km_ck_call *call, const char *name, const Pb__Key **out) {
    Pb__DescribeKeyRequest request = PB__DESCRIBE_KEY_REQUEST__INIT;
    request.key = name;
    Pb__DescribeKeyResponse *response = NULL;
    KM_TRY(km_ck_rpc(call, KM_METHOD_DESCRIBE_KEY, &request, &response));
    if (!response->key)
        return km_fail(KM_INTERNAL, "the coordinator described no key");
    *out = response->key;
    return KM_SUCCESS;
}

// The results that depend on what the application had asked for.
typedef struct {
    CK_RV if_invalid, if_refused, if_missing;
} results;

static KM_CK_RESULT translate(const km_ck_call *call, const km_status *status, results own) {
    if (status->code == KM_OK)
        return CKR_OK;
    km_ck_log(call, "%s", status->message);
    switch (status->code) {
    case KM_INVALID:
    case KM_OUT_OF_RANGE:
        return own.if_invalid;
    case KM_DENIED:
    case KM_PRECONDITION:
        return own.if_refused;
    case KM_NOT_FOUND:
        return own.if_missing;
    case KM_UNAUTHENTICATED:
        return CKR_USER_NOT_LOGGED_IN;
    case KM_EXISTS:
    case KM_UNSUPPORTED:
        return CKR_FUNCTION_FAILED;
    default:
        return km_is_out_of_memory(status) ? CKR_HOST_MEMORY : CKR_DEVICE_ERROR;
    }
}

CK_RV km_ck_result(const km_ck_call *call, km_status status) {
    return translate(call, &status,
                     (results){.if_invalid = CKR_ATTRIBUTE_VALUE_INVALID,
                               .if_refused = CKR_ACTION_PROHIBITED,
                               .if_missing = CKR_OBJECT_HANDLE_INVALID});
}

CK_RV km_ck_operation_result(const km_ck_call *call, km_status status, CK_RV if_invalid) {
    return translate(call, &status,
                     (results){.if_invalid = if_invalid,
                               .if_refused = CKR_KEY_FUNCTION_NOT_PERMITTED,
                               .if_missing = CKR_KEY_HANDLE_INVALID});
}

CK_RV km_ck_operate(km_ck_call *call, km_method_id method, const uint8_t *key_id, const km_data_request *request,
                    CK_RV if_invalid, km_data_response *out) {
    km_span answer = {0};
    km_status status = exchange(call, (km_submission){.method = method, .data = request, .key_id = key_id}, &answer);
    if (status.code == KM_OK)
        status = km_data_response_decode(answer, out);
    return key_id ? km_ck_operation_result(call, status, if_invalid) : km_ck_result(call, status);
}
