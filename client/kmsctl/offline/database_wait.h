// Waits for a database that is still coming up, as when it is installed together with Keymill.
#pragma once

#include "common/base/status.h"

// Returns once the server answers, or after wait_ms, and says once why it waits. It fails only for a malformed URL:
// the caller's own attempt to connect reports whatever else is wrong.
KM_RESULT km_database_wait(const char *database_url, int64_t wait_ms);
