// The wrap, which is a key version encrypted under a wrapping key. docs/formats/wrap.md has the bytes.
#pragma once

#include "common/base/limits.h"
#include "common/crypto/key_type.h"
#include "common/formats/protobuf.h"

// An object's wrap has room for the largest material, and for the key that was parsed from it.
enum { KM_MAX_KEY_WRAP_BYTES = 8192, KM_MAX_WRAP_BYTES = KM_MAX_OBJECT_BYTES + KM_MAX_KEY_WRAP_BYTES };

// A wrap's first byte. Only a version that release 1.0.0 must not use gets a later format, which it cannot open.
enum { KM_WRAP_FORMAT = 1, KM_WRAP_FORMAT_FLAGGED = 2, KM_WRAP_FORMAT_OBJECT = 3 };

static inline uint8_t km_wrap_format(const Pb__WrappedVersion *version) {
    if (version->is_object)
        return KM_WRAP_FORMAT_OBJECT;
    return version->convergent || version->public_only ? KM_WRAP_FORMAT_FLAGGED : KM_WRAP_FORMAT;
}

// What a root key file starts with.
#define KM_ROOT_KEY_MAGIC "keymill-root-key"
// A share starts like a key, so whatever refuses to replace a key's file, in any release, also spares a share's.
#define KM_SHARE_MAGIC KM_ROOT_KEY_MAGIC "-share"

// The types of the cluster's own keys.
#define KM_ROW_MAC_KEY "row-mac"
#define KM_AUDIT_KEY "audit"
#define KM_BACKUP_KEY "backup"
#define KM_IMPORT_KEY "import"

// What a wrap holds. Start with {0}.
typedef struct {
    km_buffer key;        // Raw bytes, PKCS#8 DER, or an HSM backend's reference. Empty if it is public_only.
    km_buffer hmac_key;   // Empty in an HSM, for the cluster's own keys, and for a type with is_own_hmac_key.
    km_buffer public_key; // SubjectPublicKeyInfo DER. Empty for a symmetric key.
    km_buffer encoded;    // For an object that is half of a pair: the key as its owner sent it, or asked for it.
} km_material;

void km_material_free(km_material *material);

// What an export gives.
static inline km_span km_material_exported(const km_material *material) {
    return km_buffer_span(material->encoded.len > 0 ? &material->encoded : &material->key);
}

typedef struct {
    km_span cluster_id, id, key;
} km_wrapping_key;

// Appends the wrap, which authenticates the cluster's id and every field of `version` but `wrapped`.
KM_RESULT km_wrap(const km_wrapping_key *wrapping_key, const Pb__WrappedVersion *version, const km_material *material,
                  km_buffer *out);
// Opens version->wrapped. KM_DATA_LOSS if it or any field was changed.
KM_RESULT km_unwrap(const km_wrapping_key *wrapping_key, const Pb__WrappedVersion *version, km_material *out);
// Which wrapping key a wrap is under. It needs no key, and proves nothing.
KM_RESULT km_wrap_wrapping_key_id(km_span wrapped, km_span *out);
