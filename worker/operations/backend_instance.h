// A backend that is open, and what it can do. It does not change once it is open, so any thread may use it.
#pragma once

#include "common/protocol/feature.h"
#include "worker/backends/backend.h"

typedef struct {
    const km_backend *backend;
    void *state; // What the backend's `open` gave.
    km_backend_info info;
    const char *group;
    bool fips;
} km_backend_instance;

// Refuses a version of another backend or group, or with a feature that this worker lacks.
KM_RESULT km_backend_instance_check_version(const km_backend_instance *instance, const Pb__WrappedVersion *version);
// Refuses a type that FIPS mode does not allow, or that this worker's OpenSSL lacks.
KM_RESULT km_backend_instance_check_type(const km_backend_instance *instance, const km_key_type *type);
// Refuses, by name, an operation or worker task that the type or the backend lacks.
KM_RESULT km_backend_instance_check_operation(const km_backend_instance *instance, const km_key_type *type,
                                              const km_operation *row);
// Refuses, by name, a feature that the backend or FIPS mode rules out. KM_NO_FEATURE passes.
KM_RESULT km_backend_instance_check_feature(const km_backend_instance *instance, km_feature feature);
// Lists all that these checks allow, each as "TYPE:OPERATION" or "TYPE:FEATURE".
void km_backend_instance_list_capabilities(const km_backend_instance *instance, km_arena *arena, Pb__Hello *hello);
