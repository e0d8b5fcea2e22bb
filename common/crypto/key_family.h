// The table of operations that each family of key types fills in, as in OpenSSH's sshkey.c. The families are in
// families/, one to a file. A hook gets the type's row for the sizes and names that differ within a family.
//
// Which hooks a family needs follows from the rows of its types; tests/unit/common/crypto/key_family_test.c checks
// that. Hooks keep no state of their own, but they change the pair or context that they are given, so no two threads
// may share one. Those that have an `out` buffer append to it.
#pragma once

#include "common/crypto/key_pair.h"
#include "common/formats/json.h"

// clang-format off
struct km_key_family {
    // ---- Types that Vault has: its forms of a version's material, which is raw bytes or PKCS#8 DER.

    // Reads a version's entry in a backup, if common/vault/vault_key.c lists the type.
    KM_RESULT (*read_vault_backup)(const km_key_type *type, const km_json *entry, km_buffer *out);
    // These read and write the text that Vault's export route gives for a version.
    KM_RESULT (*read_vault_export)(const km_key_type *type, km_span text, km_buffer *out);
    KM_RESULT (*write_vault_export)(const km_key_type *type, km_span material, km_buffer *out);

    // ---- Symmetric keys, which are random bytes.

    // Refuses a size that a new or imported key cannot have.
    KM_RESULT (*check_key_size)(const km_key_type *type, size_t len);
    // With KM_USE_ENCRYPT. The context has the type's cipher and the key. They work as those of aead.h do.
    KM_RESULT (*seal)(EVP_CIPHER_CTX *context, const uint8_t *nonce, km_span associated_data, km_span plaintext,
                      km_buffer *out);
    KM_RESULT (*open)(EVP_CIPHER_CTX *context, km_span associated_data, km_span sealed, km_buffer *out);

    // ---- Key pairs.

    // NULL if OpenSSL fails. A NULL `library` is the default one.
    EVP_PKEY *(*generate_pair)(const km_key_type *type, OSSL_LIB_CTX *library);
    // With a raw_public_key_bytes and no algorithm_id. The seed has key_bytes. NULL if OpenSSL fails.
    EVP_PKEY *(*pair_from_seed)(const km_key_type *type, const uint8_t *seed);
    // Optional, both or neither. They take the place of OpenSSL's PKCS#8, for a version's material and for an import.
    KM_RESULT (*read_private_key)(const km_key_type *type, km_span der, EVP_PKEY **out);
    KM_RESULT (*write_private_key)(const km_key_type *type, const EVP_PKEY *key, km_buffer *out);
    // Optional. Whether a key of the type's algorithm also has the type's size or curve.
    bool (*has_parameters)(const km_key_type *type, const EVP_PKEY *key);
    // With has_parameters. Describes a private key that no type of the family matches, and says which ones do.
    void (*describe_unsupported)(const EVP_PKEY *key, km_buffer *out);
    // Optional. Whether an imported private or public key's numbers are in their ranges, which bounds the time that
    // the other checks and every later use take.
    bool (*has_numbers_in_range)(const EVP_PKEY *key);
    // Optional. Whether the two halves belong together, where OpenSSL's full check is too slow for a key's history.
    bool (*check_pair_quickly)(EVP_PKEY *key);
    // Optional. Makes an imported key encode itself in the form that every library reads.
    KM_RESULT (*normalize)(EVP_PKEY *key);
    // If the type has a JSON Web Key. Appends all members but "kid" to an open object. `der` is SubjectPublicKeyInfo.
    KM_RESULT (*write_jwk)(const km_key_type *type, km_span der, km_buffer *json);
    // If Vault has the type. Appends the SubjectPublicKeyInfo of a version's entry in its backup or its description.
    KM_RESULT (*read_vault_public_key)(const km_key_type *type, const km_json *entry, km_buffer *out);
    // With hooks that call km_key_pair_context. Readies a new context; false if OpenSSL refuses.
    bool (*prepare_context)(EVP_PKEY_CTX *context, km_pair_use use, const km_signature_scheme *scheme);

    // ---- Key pairs with KM_USE_SIGN. `input` is a digest if the scheme has a hash, and otherwise the message.

    KM_RESULT (*sign)(km_key_pair *pair, const km_signature_scheme *scheme, km_span input, km_buffer *out);
    // A wrong signature is not a failure: it clears *valid.
    KM_RESULT (*verify)(km_key_pair *pair, const km_signature_scheme *scheme, km_span input, km_span signature,
                        bool *valid);
    // Optional, both or neither. They convert a signature to and from a second encoding of fixed width, which callers
    // may ask for and in which HSMs answer. KM_INVALID if the input is not in the encoding that they expect.
    KM_RESULT (*signature_to_fixed)(const km_key_type *type, km_span signature, km_buffer *out);
    KM_RESULT (*signature_from_fixed)(const km_key_type *type, km_span fixed, km_buffer *out);

    // ---- Key pairs with KM_USE_ENCRYPT.

    // Needs only the public half.
    KM_RESULT (*encrypt)(km_key_pair *pair, km_span associated_data, km_span plaintext, km_buffer *out);
    // The ciphertext has passed check_ciphertext. A bad one gives km_decryption_failed().
    KM_RESULT (*decrypt)(km_key_pair *pair, km_span ciphertext, km_buffer *out);

    // ---- Key pairs with KM_USE_AGREE.

    // `peer_key` is the bare key from a SubjectPublicKeyInfo with the pair's own algorithm. KM_INVALID if it is not valid.
    KM_RESULT (*agree)(km_key_pair *pair, km_span peer_key, km_buffer *secret);

    // ---- Key pairs with KM_USE_ENCAPSULATE. A ciphertext has kem_ciphertext_bytes.

    // Needs only the public half.
    KM_RESULT (*encapsulate)(km_key_pair *pair, km_buffer *ciphertext, km_buffer *secret);
    KM_RESULT (*decapsulate)(km_key_pair *pair, km_span ciphertext, km_buffer *secret);

    // ---- Any key with KM_USE_ENCRYPT.

    // Refuses what can be refused without the key, so that it never reaches a backend.
    KM_RESULT (*check_ciphertext)(const km_key_type *type, km_span associated_data, km_span ciphertext);
};
// clang-format on
