// The table of key types, and the table of hashes.
#pragma once

#include "common/base/buffer.h"

// What a key can be used for.
enum {
    KM_USE_ENCRYPT = 1,
    KM_USE_SIGN = 2,
    KM_USE_HMAC = 4,
    KM_USE_DERIVE = 8,
    KM_USE_CONVERGE = 16,
    KM_USE_OBJECT_ENCRYPT = 32, // EncryptWithObject and DecryptWithObject.
    KM_USE_OBJECT_HMAC = 64,    // HmacWithObject and VerifyHmacWithObject.
    KM_USE_AGREE = 128,
    KM_USE_ENCAPSULATE = 256,
    KM_USE_OAEP = 512, // Encrypt and Decrypt with a mechanism.
};

// The optional parameters of a request that a key accepts.
enum {
    KM_TAKES_ASSOCIATED_DATA = 1,
    KM_TAKES_HASH = 2,    // It signs a digest, which the caller may supply. Without this it signs the message itself.
    KM_TAKES_PADDING = 4, // A signature's padding and salt.
    KM_TAKES_MU = 8,      // A signature context, or the external mu that covers it.
};

// The operations that the types of one family share. See key_family.h.
typedef struct km_key_family km_key_family;

// Code reads these fields or calls the family's hooks. It does not ask which type or family a key has.
typedef struct {
    const char *name; // Vault's name for it, if Vault has it.
    const km_key_family *family;
    const char *algorithm;     // OpenSSL's name for the cipher or the kind of key.
    const char *curve;         // NIST's name, where the algorithm leaves the curve open.
    const char *jws_algorithm; // The "alg" of a JSON Web Key. NULL if the key serves for several.
    const char *pem_label;     // For material that is DER, but not a key.
    const char *needs_openssl; // The first version of OpenSSL that has the algorithm, if 3.0 does not.
    km_span algorithm_id;      // The AlgorithmIdentifier of a pair that is kept as its seed. See seed_key.h.
    struct {
        const char *type, *parameter_set;
    } vault_alias;                // Where `name` is OpenBao's, and Vault has these two fields instead.
    uint32_t mechanism_algorithm; // The keymill.v1.MechanismAlgorithm with which an object encrypts or signs.

    // Abilities.
    unsigned uses;  // KM_USE_ bits.
    unsigned takes; // KM_TAKES_ bits.
    bool is_asymmetric;
    bool is_own_hmac_key; // Otherwise each version has a second secret, which computes its HMACs.
    bool fips_approved;
    bool needs_upgrade; // Release 1.0.0 does not know the type.
    bool object_only;   // Only CreateObject makes a key of this type.

    // Sizes. Each is 0 where it does not apply.
    unsigned bits;               // Of an RSA modulus or a curve.
    size_t key_bytes;            // Of a symmetric key, an RSA modulus, an EC scalar or a seed.
    size_t max_key_bytes;        // The key's owner may choose any size from key_bytes up to this.
    size_t min_object_key_bytes; // An object may be as small as this, although other keys of the type may not.
    size_t raw_public_key_bytes; // For a pair that also has a bare form: the seed, and then the public key.
    size_t max_signature_bytes;
    size_t kem_ciphertext_bytes;
    uint32_t max_versions;            // If KM_MAX_KEY_VERSIONS of its public keys would not fit in a reply.
    size_t max_plaintext_bytes;       // If the algorithm itself sets a limit.
    size_t ciphertext_overhead_bytes; // A ciphertext is at least this much longer than its plaintext.
    size_t nonce_bytes;               // Each encryption draws a random nonce, so a version's encryptions are counted.

    // Rough costs. They only size frames, caches and batches.
    unsigned private_us, public_us; // CPU time of one private and one public operation.
    size_t memory_bytes;            // What OpenSSL and malloc hold for an unwrapped key with all of its contexts.
    size_t imports_per_call;        // How many versions one worker imports in about five seconds.
} km_key_type;

extern const km_key_type km_key_types[];
extern const size_t km_key_type_count;

#define KM_BYTES_KEY_TYPE "bytes"
#define KM_CERTIFICATE_KEY_TYPE "certificate"

// The most material that an object can have.
enum { KM_MAX_OBJECT_BYTES = 32 << 10 };

// The error lists the types that are not object_only.
KM_RESULT km_key_type_find(km_span name, const km_key_type **out);
// The same for a key that a caller creates or imports, which cannot be of an object_only type.
KM_RESULT km_key_type_find_native(km_span name, const km_key_type **out);
// Appends the names of the types that it finds, with commas between them.
void km_key_types_list_native(km_buffer *out);
// Refuses a key that cannot be derived, or convergent, as it is asked to be.
KM_RESULT km_key_type_check_derivation(const km_key_type *type, bool derived, bool convergent);
// Refuses a version that cannot be only a public key.
KM_RESULT km_key_type_check_public_only(const km_key_type *type, bool derived);
// How many versions that were not trimmed a key of the type with this name may have.
uint32_t km_key_type_max_versions(const char *name);
// Refuses a size that an object of this type, which is not a pair's, cannot have.
KM_RESULT km_key_type_check_object_size(const km_key_type *type, size_t len);
// Refuses a size that no HMAC key may have, be it a key of its own or a version's second secret.
KM_RESULT km_hmac_key_check_size(size_t len);
// The most bytes that a request's signature or MAC may have, with its envelope. It covers every type in the table.
size_t km_signature_limit_bytes(void);

typedef struct {
    uint32_t id;            // A keymill.v1.HashAlgorithm.
    const char *name;       // As kmsctl and openssl spell it: "sha256".
    const char *vault_name; // "sha2-256".
    const char *algorithm;  // For EVP_MD_fetch.
    size_t digest_bytes;
    bool import_only;
} km_hash_type;

extern const km_hash_type km_hash_types[];
extern const size_t km_hash_type_count;

// The hash "none", with which a signature covers the caller's bytes as they are. It has no algorithm and no size, so
// it is not in the table.
extern const km_hash_type km_hash_none;

// Looks in the table, and gives NULL if it is not there. The id 0 gives SHA-256.
const km_hash_type *km_hash_type_by_id(uint64_t id);
// Takes either spelling, in any case. It also finds km_hash_none.
KM_RESULT km_hash_type_find(km_span name, const km_hash_type **out);
