// Turns Vault's forms of a key version into the material that an import takes: raw bytes, or PKCS#8 DER.
#pragma once

#include "common/crypto/key_type.h"
#include "common/formats/json.h"

// Both append to `out`. The first takes a version's entry in a backup, the second its text from export/.
KM_RESULT km_vault_material_from_entry(const km_key_type *type, const km_json *entry, km_buffer *out);
KM_RESULT km_vault_material_from_export(const km_key_type *type, km_span text, km_buffer *out);
