// The cluster's own keys. `type` is KM_ROW_MAC_KEY, KM_AUDIT_KEY or KM_BACKUP_KEY, which are 32 random bytes, or
// KM_IMPORT_KEY, which is RSA-4096.
#pragma once

#include "worker/keyring/keyring.h"

// Makes one under the current wrapping key, in the arena: number 1, backend "software", random ids, and nothing else
// set. public_key may be NULL; it gets the import key's SubjectPublicKeyInfo DER, and is empty for the others.
KM_RESULT km_cluster_key_create(km_keyring *keyring, const char *type, km_arena *arena, Pb__WrappedVersion **out,
                                km_span *public_key);
// Likewise the key that replaces `previous`: of the same type, with the next number.
KM_RESULT km_cluster_key_create_next(km_keyring *keyring, const Pb__WrappedVersion *previous, km_arena *arena,
                                     Pb__WrappedVersion **out, km_span *public_key);
// Gives the 32 bytes, or PKCS#8 DER. Refuses a version of any other type, so that no key can pass for another.
KM_RESULT km_cluster_key_unwrap(km_keyring *keyring, const char *type, const Pb__WrappedVersion *version,
                                km_secret *out);
