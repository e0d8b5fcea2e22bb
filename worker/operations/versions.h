// The first and the last step of every task that makes a key version.
#pragma once

#include "worker/operations/operation.h"

// Refuses a version that this worker cannot make with the job's task. `version` may be NULL.
KM_RESULT km_new_version_check(const km_worker_job *job, const Pb__WrappedVersion *version, const km_key_type **type);
// *out lies in the arena.
KM_RESULT km_new_version_wrap(km_worker_job *job, const Pb__WrappedVersion *version, const km_key_type *type,
                              const km_material *material, km_arena *arena, Pb__NewVersion **out);
