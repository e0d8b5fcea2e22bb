// What the settings of a key must be like.
#pragma once

#include "common/crypto/key_type.h"
#include "common/formats/protobuf.h"

#define KM_DEFAULT_KEY_TYPE "aes256-gcm96"

enum { KM_MAX_LABELS = 32, KM_MAX_LABEL_NAME_BYTES = 63, KM_MAX_LABEL_VALUE_BYTES = 256 };

KM_RESULT km_label_check(const char *name, const char *value);
// 0 leaves the size to the type.
KM_RESULT km_key_check_size(const km_key_type *type, uint32_t size_bytes);
// `backend` is not empty, and `group` may be.
KM_RESULT km_key_check_backend(const char *backend, const char *group, bool convergent);
// Refuses a key unless it signs, with one public key for each version. `purpose` completes "it cannot ...".
KM_RESULT km_key_check_public_signer(const Pb__Key *key, const char *purpose, const km_key_type **type);
