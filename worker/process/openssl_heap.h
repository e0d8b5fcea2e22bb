// Has OpenSSL wipe all memory that it frees. By itself it wipes what it knows to be secret, but 3.0 leaves a copy of an
// Ed25519 key behind when it parses one.
#pragma once

#include "common/base/status.h"

// Call it before anything else uses OpenSSL.
KM_RESULT km_openssl_wipe_on_free(void);
