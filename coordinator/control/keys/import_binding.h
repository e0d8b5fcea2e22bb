// Ties wrapped material to the key that it was first sent for. Vault's format binds nothing, so whoever has seen an
// import could otherwise repeat it under a name of their own, or as exportable.
#pragma once

#include "coordinator/control/keys/version_import.h"
#include "store/wrapped_imports.h"

// Records that the lists' material is for this key of the call's namespace. KM_DENIED if an earlier import of it rules
// that out. The record is committed at once, so call this before anything else can refuse the import, and before the
// import key is read: a replacement of that key deletes the records.
KM_RESULT km_import_bind(km_handler_context *context, const char *key_name, km_import_exportability exportability,
                         const km_import_list *lists, size_t list_count);
