// What each piece of wrapped material was first sent for. The rows count until the import key is replaced.
#pragma once

#include <keymill/backup/v1/backup.pb-c.h>

#include "common/base/arena.h"
#include "store/row_batch.h"

#define KM_WRAPPED_IMPORT_COLUMNS "digest, namespace, key_name, exportability"

// The numbers are stored. A lower one allows less.
typedef enum {
    KM_IMPORT_NOT_EXPORTABLE = 0,
    KM_IMPORT_EXPORTABILITY_UNKNOWN = 1, // It was to be a version of a key that could not be read.
    KM_IMPORT_EXPORTABLE = 2,
} km_import_exportability;

typedef struct {
    const char *namespace, *key_name;
    km_import_exportability exportability;
} km_import_target;

// In the open transaction. A piece that is new gets this target. Any other keeps its key, with the lower of the two
// exportabilities. *bound lists the different targets that the pieces have now. A piece is the AES-KWP part alone.
KM_RESULT km_store_bind_wrapped_imports(km_store *store, const km_span *pieces, size_t count,
                                        const km_import_target *target, km_arena *arena, km_import_target **bound,
                                        size_t *bound_count);
// In the change that replaces the import key, after which none of that material unwraps.
KM_RESULT km_store_forget_wrapped_imports(km_store *store);
KM_RESULT km_store_restore_wrapped_import(km_row_batch *batch, const Pb__BackupWrappedImport *saved);
