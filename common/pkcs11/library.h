// Loads a PKCS#11 module into this process.
#pragma once

#include <p11-kit/pkcs11.h>

#include "common/base/status.h"

// The module is not initialized yet. It stays loaded until the process ends.
KM_RESULT km_pkcs11_load(const char *path, CK_FUNCTION_LIST **out);
