// Vault's backup of a key with many versions, made without Vault.
#pragma once

#include "common/base/buffer.h"

// P-384 is the slowest to check of the types that fit thousands of versions in one request.
typedef enum { KM_HISTORY_AES, KM_HISTORY_P384 } km_history_type;

// Appends the body of a call to Transit's restore. The versions share their material; an import does not notice.
KM_RESULT km_history_restore_request(km_history_type type, uint32_t versions, km_buffer *body);
