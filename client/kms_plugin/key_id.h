// The key_id that Kubernetes stores beside each object: "keymill:1:NAME:ID:VERSION".
// With the key's id in it, no key_id is ever used again, even if a key is deleted and another takes its name.
#pragma once

#include "common/base/limits.h"
#include "common/base/span.h"

enum { KM_KMS_KEY_ID_SIZE = 256 };

void km_kms_key_id_format(const char *name, const char *id, uint32_t version, char out[KM_KMS_KEY_ID_SIZE]);
KM_RESULT km_kms_key_id_name(km_span key_id, char out[KM_MAX_NAME_BYTES + 1]);
