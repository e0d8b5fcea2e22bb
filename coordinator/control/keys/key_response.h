// The versions in the response to a change of a key. The change itself reads none of them, and the reply that is kept
// for a retry holds none, so neither grows with the key's history. For a caller who wants them, they are read outside
// the change's lock.
#pragma once

#include "coordinator/control/context/handler_context.h"

// Whether the method's request has the field omit_versions.
bool km_is_key_change(const km_method *method);
// Runs the handler of such a method, as km_run_once does, and then lists the versions unless the request omits them.
KM_RESULT km_run_key_change(km_handler_context *context, const void *request, void *response);
