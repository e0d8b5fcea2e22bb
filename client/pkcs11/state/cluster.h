// Calls to the cluster, and the PKCS#11 results for their failures. Responses lie in the call's arena. The caller may
// use OpenSSL again after a success, and must hold nothing of OpenSSL's across any of these calls.
#pragma once

#include "client/pkcs11/state/call.h"
#include "common/formats/protobuf.h"
#include "common/protocol/data_message.h"

// As km_rpc.
KM_RESULT km_ck_rpc(km_ck_call *call, km_method_id method, const void *request, void *response);
// The same for a method that takes a key's id, so that it acts on no later key of the same name.
KM_RESULT km_ck_rpc_on_key(km_ck_call *call, km_method_id method, const Pb__Key *key, const void *request,
                           void *response);
KM_RESULT km_ck_delete_key(km_ck_call *call, const Pb__Key *key);
KM_RESULT km_ck_describe_key(km_ck_call *call, const char *name, const Pb__Key **out);
// For the status of any of those, or of other work on objects. It logs a failure.
KM_CK_RESULT km_ck_result(const km_ck_call *call, km_status status);

// Runs an operation on data. `key_id` makes sure that it uses no later key of the same name, and is NULL for an
// operation without a key. `if_invalid` is the result when the cluster refuses the request's input.
KM_CK_RESULT km_ck_operate(km_ck_call *call, km_method_id method, const uint8_t *key_id, const km_data_request *request,
                           CK_RV if_invalid, km_data_response *out);
// The same result for an operation that the module has done itself.
KM_CK_RESULT km_ck_operation_result(const km_ck_call *call, km_status status, CK_RV if_invalid);
