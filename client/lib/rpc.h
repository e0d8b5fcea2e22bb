// Calls with protobuf-c messages, for Keymill's own programs. Not part of the shared library's interface.
#pragma once

#include <keymill.h>

#include "common/base/limits.h"
#include "common/formats/protobuf.h"
#include "common/protocol/method.h"

// Blocks. `response` is the address of a pointer to the method's response type, which is decoded into the arena.
// A NULL request is empty, and a NULL response is not decoded.
KM_RESULT km_rpc(km_client *client, km_method_id method, const void *request, km_arena *arena, void *response);
// The same for a change that is sent more than once. Of the calls with one id, only the first changes anything.
KM_RESULT km_rpc_with_id(km_client *client, km_method_id method, const uint8_t idempotency_id[KM_ID_BYTES],
                         const void *request, km_arena *arena, void *response);
// The same for a change of a key whose response need not list the versions. `omit_versions` is that field of the
// request, and this sets it.
KM_RESULT km_rpc_omitting_versions(km_client *client, km_method_id method, const void *request,
                                   protobuf_c_boolean *omit_versions, km_arena *arena, void *response);
// Whether a coordinator of an older release refused the call, and did nothing, because of a field that it lacks.
bool km_rpc_refused_new_field(const km_status *status);
