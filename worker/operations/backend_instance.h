// A backend that is open, and what it can do. It does not change once it is open, so any thread may use it.
#pragma once

#include "common/protocol/operation.h"
#include "worker/backends/backend.h"

typedef struct {
    const km_backend *backend;
    void *state; // What the backend's `open` gave.
    km_backend_info info;
    const char *group;
    bool fips;
} km_backend_instance;

// Refuses a version of another backend or group.
KM_RESULT km_backend_instance_check_version(const km_backend_instance *instance, const Pb__WrappedVersion *version);
// Refuses a type that FIPS mode does not allow.
KM_RESULT km_backend_instance_check_approved(const km_backend_instance *instance, const km_key_type *type);
// Refuses, by name, an operation or worker task that the type or the backend lacks.
KM_RESULT km_backend_instance_check_operation(const km_backend_instance *instance, const km_key_type *type,
                                              const km_operation *row);
// Lists all that km_backend_instance_check_operation allows, each as "TYPE:OPERATION".
void km_backend_instance_list_capabilities(const km_backend_instance *instance, km_arena *arena, Pb__Hello *hello);
