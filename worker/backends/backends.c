#include "worker/backends/backend.h"

const km_backend *const km_backends[] = {
    &km_software_backend,
    &km_pkcs11_backend,
    &km_cryptech_backend,
    NULL,
};

km_status km_backend_find(const char *name, const km_backend **out) {
    KM_AUTO(km_buffer) names = {0};
    for (const km_backend *const *row = km_backends; *row; row++) {
        if (strcmp((*row)->name, name) == 0) {
            *out = *row;
            return KM_SUCCESS;
        }
        km_buffer_printf(&names, "%s%s", names.len ? ", " : "", (*row)->name);
    }
    return km_fail(KM_INVALID, "there is no backend '%.40s'; use one of %s", name, km_buffer_text(&names));
}
