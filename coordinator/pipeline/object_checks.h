// What the data path checks, beyond what it does for any key, when the key is an object. Failures set
// call->object_fault.
#pragma once

#include "common/objects/mechanism.h"
#include "coordinator/call/call.h"

// For every operation: the object's state, dates and usage mask.
KM_RESULT km_object_checks_use(km_call *call);
// Gives a request that names no mechanism that of the object's attributes, which may be empty too.
KM_RESULT km_object_checks_supply_mechanism(km_call *call, km_data_request *request);
// Resolves the request's mechanism, and gives KM_DENIED if that needs a grant which the caller lacks. The grants are
// checked for each call, so what a connection remembers never stands in for them.
KM_RESULT km_object_checks_mechanism(km_call *call, const km_data_request *request, km_resolved_mechanism *out);
