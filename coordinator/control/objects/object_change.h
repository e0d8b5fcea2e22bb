// Reading and updating an object, for the handlers that do so. Failures set context->object_fault.
#pragma once

#include "coordinator/control/context/handler_context.h"
#include "store/keys.h"

// Reads the settings of the enabled or disabled object of that name. A key that is not an object counts as missing.
KM_RESULT km_object_read(km_handler_context *context, const char *name, km_stored_key *out);
// The same, but it also finds one that is deleted or destroyed.
KM_RESULT km_object_read_any(km_handler_context *context, const char *name, km_stored_key *out);

// Does all that UpdateObject does inside an open change, but commits nothing and checks no grant. *detail is for the
// audit log.
KM_RESULT km_object_update(km_handler_context *context, const Pb__UpdateObjectRequest *request,
                           Pb__UpdateObjectResponse *response, const char **detail);

// Gives each key in a response the state that its dates have brought about by now.
void km_objects_show_present_state(const km_handler_context *context, void *response);
