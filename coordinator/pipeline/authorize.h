// Decides whether a call's principal may do what the call asks.
#pragma once

#include "coordinator/call/call.h"

// Sets call->key_name from the request of a method whose scope is a key.
KM_RESULT km_call_read_key_name(km_call *call);

// KM_DENIED unless the principal has this grant, on call->key_name if the method concerns a key. It runs before any key
// is looked for, so a denial cannot tell whether the key exists.
KM_RESULT km_authorize(const km_call *call, km_method_id grant);
