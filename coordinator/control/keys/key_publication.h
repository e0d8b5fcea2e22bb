// The rules for publishing a key, and for announcing its new versions. pipeline/jwks_path.c serves what is published.
#pragma once

#include "common/crypto/key_type.h"
#include "coordinator/control/context/handler_context.h"

enum { KM_MAX_ANNOUNCE_SECONDS = 365 * 86400 };

// Refuses a key unless it signs, with one public key for each version. `purpose` completes "it cannot ...".
KM_RESULT km_key_check_public_signer(const Pb__Key *key, const char *purpose, const km_key_type **type);
// In the open change. The caller then puts the key.
KM_RESULT km_key_set_published(km_handler_context *context, Pb__Key *key, bool published);
// For how long an automatic rotation announces the new version.
int64_t km_key_promotion_wait_seconds(const km_handler_context *context, const Pb__Key *key);
