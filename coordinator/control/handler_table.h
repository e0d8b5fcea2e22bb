// Which handler serves which method. Every method that is not an operation on data has one.
#pragma once

#include "coordinator/control/context/handler_context.h"

// NULL if the method has none.
const km_handler *km_handler_of(const km_method *method);
// Runs the context's handler. The retry of a change that was already made gets the first attempt's response instead.
KM_RESULT km_handler_run(km_handler_context *context, const void *request, void *response);
