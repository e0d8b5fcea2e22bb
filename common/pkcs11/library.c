#include "common/pkcs11/library.h"

#include <dlfcn.h>

km_status km_pkcs11_load(const char *path, CK_FUNCTION_LIST **out) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return km_fail(KM_PRECONDITION, "cannot load the PKCS#11 module: %s", dlerror());

    CK_C_GetFunctionList get_calls = (CK_C_GetFunctionList)dlsym(library, "C_GetFunctionList");
    CK_FUNCTION_LIST *calls = NULL;
    if (!get_calls || get_calls(&calls) != CKR_OK || !calls)
        return km_fail(KM_PRECONDITION, "%.160s is not a PKCS#11 module", path);
    *out = calls;
    return KM_SUCCESS;
}
