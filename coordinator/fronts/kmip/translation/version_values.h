// The values that each version of KMIP knows. A client may fail on one that is newer than its version.
#pragma once

#include "common/kmip/ttlv.h"

// Whether the enumeration under that tag has the value. Vendors' own values belong to every version.
bool km_kmip_version_has_value(unsigned version, uint32_t tag, uint32_t value);
// A Cryptographic Usage Mask without the bits that the version lacks.
uint32_t km_kmip_version_usage_mask(unsigned version, uint32_t mask);
// A Key Format Type as the version names it.
uint32_t km_kmip_version_key_format(unsigned version, uint32_t format);
