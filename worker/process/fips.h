// FIPS mode. It selects a provider; whether that provider is validated is a matter of where it came from.
#pragma once

#include "common/base/status.h"

// From now on every algorithm comes from OpenSSL's FIPS provider. Call it before anything else uses OpenSSL.
KM_RESULT km_fips_enter(void);
