// KMIP 1.4 in its binary form, one request at a time on each connection.
//
// A KMIP server gets a copy of the workload's key. Its replies are given the form of Keymill's own ciphertexts and
// signatures, so that they get the same checks as those of any other front.
#pragma once

#include "bench/load/connections.h"

extern const km_load_protocol km_kmip_protocol;

// Registers and activates a copy of the workload's key, which must be exportable, and sets endpoint->object. It then
// sends one request of the workload. KM_UNSUPPORTED means that the server refused that one.
KM_RESULT km_kmip_copy_key(km_load_endpoint *endpoint, const km_workload *workload, km_arena *arena);
