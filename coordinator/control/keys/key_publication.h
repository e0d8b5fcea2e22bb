// The rules for publishing a key, and for announcing its new versions. pipeline/jwks_path.c serves what is published.
#pragma once

#include "common/checks/key_check.h"
#include "coordinator/control/context/handler_context.h"

enum { KM_MAX_ANNOUNCE_SECONDS = 365 * 86400 };

// In the open change. The caller then puts the key.
KM_RESULT km_key_set_published(km_handler_context *context, Pb__Key *key, bool published);
// For how long an automatic rotation announces the new version.
int64_t km_key_promotion_wait_seconds(const km_handler_context *context, const Pb__Key *key);
