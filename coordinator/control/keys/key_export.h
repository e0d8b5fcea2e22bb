// The two steps of an export, which ExportKey and ExportObject share.
#pragma once

#include "coordinator/control/context/handler_context.h"
#include "store/keys.h"

// Checks that the key, read with its versions, may be exported, and has a worker unwrap it. A failure may set
// context->object_fault.
KM_RESULT km_key_export_material(km_handler_context *context, const km_stored_key *stored,
                                 const Pb__ExportKeyRequest *request, Pb__ExportKeyResponse *out);
// Puts the export in the audit log, and makes an object's Fresh false. The material may leave only if this succeeds.
KM_RESULT km_key_commit_export(km_handler_context *context, Pb__Key *key, const char *detail);
