// Calls with protobuf-c messages, for Keymill's own programs. Not part of the shared library's interface.
#pragma once

#include <keymill.h>

#include "common/method.h"
#include "common/protobuf.h"

// Blocks. `response` is the address of a pointer to the method's response type, which is decoded into the arena.
// A NULL request is empty, and a NULL response is not decoded.
KM_RESULT km_rpc(km_client *client, km_method_id method, const void *request, km_arena *arena, void *response);
