// What signing, verifying, encrypting, decrypting and hashing share: an Init, and then the input at once or in parts.
// The module collects the input, or hashes it if the mechanism says so, and only the last call goes to the cluster.
#pragma once

#include "client/pkcs11/objects/object.h"
#include "client/pkcs11/operations/mechanisms.h"
#include "client/pkcs11/state/session_table.h"
#include "common/crypto/key_pair.h"

typedef struct {
    km_ck_progress progress;
    km_ck_parameters parameters; // Its associated data points into the buffer below.
    km_buffer associated_data;
    uint8_t iv[KM_CK_GCM_IV_BYTES];
    const km_ck_object *key;

    bool in_parts;
    EVP_MD_CTX *digest; // For a mechanism that hashes its input in the module.
    km_buffer input;    // The parts so far, for any other.
} km_ck_operation;

// One kind of operation. `input` is the digest, for a mechanism that hashes in the module.
typedef struct {
    km_ck_operation_kind kind;
    CK_FLAGS use;
    CK_ATTRIBUTE_TYPE permission; // What must be true of the key. 0 if it takes no key.
    CK_RV if_too_long;

    // clang-format off
    // Optional. It runs at the Init, before a key is sent to the cluster.
    KM_CK_RESULT (*check)(const km_ck_call *call, const km_ck_operation *operation);
    // Refuses an input of the wrong size. Gives the size of the output, or an upper bound if `is_exact` is cleared.
    KM_CK_RESULT (*measure)(const km_ck_operation *operation, size_t input_bytes, size_t *output_bytes,
                            bool *is_exact);
    // The output lies in the call's arena.
    KM_CK_RESULT (*run)(km_ck_call *call, const km_ck_operation *operation, km_span input, km_span signature,
                        km_span *output);
    // clang-format on
} km_ck_operation_class;

// The last call of an operation.
typedef struct {
    bool is_whole; // It has the whole input, and so no parts may have come before.
    km_span input, signature;
    CK_BYTE *output;
    CK_ULONG *output_len; // Not for a verification.
} km_ck_last_call;

KM_CK_RESULT km_ck_operation_init(km_ck_call *call, const km_ck_operation_class *of, const CK_MECHANISM *mechanism,
                                  CK_OBJECT_HANDLE key);
// As the standard says, any failure of these ends the operation, but for an output buffer that is too short.
KM_CK_RESULT km_ck_operation_update(km_ck_call *call, const km_ck_operation_class *of, km_span part);
// The same for a cipher, whose parts give no output.
KM_CK_RESULT km_ck_operation_update_cipher(km_ck_call *call, const km_ck_operation_class *of, km_span part,
                                           const CK_BYTE *output, CK_ULONG *output_len);
KM_CK_RESULT km_ck_operation_finish(km_ck_call *call, const km_ck_operation_class *of, km_ck_last_call last);

// A reference to the key, if the mechanism can use it and `permission` is true of it.
KM_CK_RESULT km_ck_operation_key(const km_ck_call *call, CK_OBJECT_HANDLE handle, const km_ck_mechanism *mechanism,
                                 CK_ATTRIBUTE_TYPE permission, const km_ck_object **out);
// A public key that is only in the module's memory, ready for OpenSSL. The caller frees it with km_key_pair_free.
KM_RESULT km_ck_operation_local_key(const km_ck_operation *operation, km_key_pair *out);
// A signature or ciphertext with the number of the key's version in front, as the cluster takes it.
km_span km_ck_envelope(km_ck_call *call, const km_ck_object *key, km_span first, km_span second);
// The reverse, for what the cluster has made.
KM_CK_RESULT km_ck_envelope_open(const km_ck_call *call, const km_ck_object *key, km_span envelope, km_span *body);
