// Encrypting and decrypting.
//   iv-zeroed      AES-GCM wants an IV of zeros, and writes its own over it
//   iv-stays-zero  with that, it leaves the zeros
//   iv-appended    AES-GCM wants no IV, and appends one of 16 bytes
//   iv-96          with that, it appends one of 12 bytes if it is asked for 96 bits
//   gcm-limit      AES-GCM takes 16,224 bytes of input and associated data together. The code for more is a guess.
//   decrypt-only   no token object may encrypt
//   oaep           RSA-OAEP also works with SHA-256
//   busy           C_Encrypt and C_Decrypt give CKR_FUNCTION_FAILED
//   busy-once      so does the next C_Decrypt
//   busy-often     so does every other C_Decrypt
//   error-once     the next C_Decrypt gives CKR_DEVICE_ERROR
//   error-often    so does every other C_Decrypt
//   no-decryption  every C_Decrypt gives CKR_GENERAL_ERROR
//   bad-is-error   a bad ciphertext gives CKR_DEVICE_ERROR
//   bad-is-failed  a bad ciphertext gives CKR_FUNCTION_FAILED
//   oaep-leaks     only an OAEP block whose first byte is not zero does
// Each C_Decrypt adds a byte to the file "decryptions".
// Only the old interface checks the padding of OAEP apart from RSA.
#undef OPENSSL_NO_DEPRECATED
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/rsa.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/random.h>

#include "tests/modules/faulty_token/faulty_token.h"

enum { GCM_LIMIT_BYTES = 16224, MAX_IV_BYTES = 16, MAX_MODULUS_BYTES = 512 };

// Keymill starts and finishes each operation on one thread. LeakSanitizer can crash on the thread-local storage that
// a library from dlopen gets by default.
static __thread struct {
    bool is_gcm, unpads;
    CK_ULONG associated_bytes, appended_bytes;
    CK_BYTE iv[MAX_IV_BYTES];
} operation __attribute__((tls_model("initial-exec")));

static void begin(const CK_MECHANISM *mechanism) {
    memset(&operation, 0, sizeof operation);
    operation.is_gcm = mechanism->mechanism == CKM_AES_GCM;
    if (operation.is_gcm)
        operation.associated_bytes = ((const CK_GCM_PARAMS *)mechanism->pParameter)->ulAADLen;
}

static bool is_over_limit(CK_ULONG input_len) {
    return operation.is_gcm && is_on("gcm-limit") && input_len + operation.associated_bytes > GCM_LIMIT_BYTES;
}

static bool is_added_oaep(const CK_MECHANISM *mechanism) {
    const CK_RSA_PKCS_OAEP_PARAMS *params = mechanism->pParameter;
    return mechanism->mechanism == CKM_RSA_PKCS_OAEP && is_on("oaep") && params->hashAlg == CKM_SHA256 &&
           params->mgf == CKG_MGF1_SHA256 && params->ulSourceDataLen == 0;
}

static CK_RV choose_iv(CK_GCM_PARAMS *params) {
    static const CK_BYTE zeros[MAX_IV_BYTES];
    if (is_on("iv-zeroed")) {
        if (params->ulIvLen != 12 || memcmp(params->pIv, zeros, params->ulIvLen) != 0)
            return CKR_MECHANISM_PARAM_INVALID;
        if (is_on("iv-stays-zero"))
            return CKR_OK;
    } else if (is_on("iv-appended")) {
        if (params->ulIvLen != 0)
            return CKR_MECHANISM_PARAM_INVALID;
        operation.appended_bytes = params->ulIvBits == 96 && is_on("iv-96") ? 12 : MAX_IV_BYTES;
        params->pIv = operation.iv;
        params->ulIvLen = operation.appended_bytes;
        params->ulIvBits = 8 * operation.appended_bytes;
    } else {
        return CKR_OK;
    }
    return getrandom(params->pIv, params->ulIvLen, 0) > 0 ? CKR_OK : CKR_GENERAL_ERROR;
}

static CK_RV encrypt_init(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    begin(mechanism);
    if (is_added_oaep(mechanism)) { // A worker does this only to see whether the parameters are taken.
        CK_RSA_PKCS_OAEP_PARAMS sha1 = {.hashAlg = CKM_SHA_1, .mgf = CKG_MGF1_SHA1, .source = CKZ_DATA_SPECIFIED};
        return real->C_EncryptInit(session, &(CK_MECHANISM){CKM_RSA_PKCS_OAEP, &sha1, sizeof sha1}, key);
    }
    if (!operation.is_gcm)
        return real->C_EncryptInit(session, mechanism, key);

    CK_BBOOL is_stored = CK_FALSE;
    if (is_on("decrypt-only"))
        real->C_GetAttributeValue(session, key, &(CK_ATTRIBUTE){CKA_TOKEN, &is_stored, sizeof is_stored}, 1);
    if (is_stored)
        return CKR_KEY_FUNCTION_NOT_PERMITTED;

    CK_GCM_PARAMS params = *(const CK_GCM_PARAMS *)mechanism->pParameter;
    CK_RV result = choose_iv(&params);
    if (result != CKR_OK)
        return result;
    return real->C_EncryptInit(session, &(CK_MECHANISM){CKM_AES_GCM, &params, sizeof params}, key);
}

// Here and in C_Decrypt the real call comes first, since only that ends SoftHSM's operation.
static CK_RV encrypt_message(CK_SESSION_HANDLE session, CK_BYTE *input, CK_ULONG input_len, CK_BYTE *out,
                             CK_ULONG *out_len) {
    CK_ULONG room = *out_len;
    CK_RV result = real->C_Encrypt(session, input, input_len, out, out_len);
    if (is_on("busy"))
        return CKR_FUNCTION_FAILED;
    if (is_over_limit(input_len))
        return CKR_ARGUMENTS_BAD;
    if (result != CKR_OK)
        return result;
    if (*out_len + operation.appended_bytes > room)
        return CKR_BUFFER_TOO_SMALL;
    memcpy(out + *out_len, operation.iv, operation.appended_bytes);
    *out_len += operation.appended_bytes;
    return CKR_OK;
}

static CK_RV decrypt_init(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    begin(mechanism);
    operation.unpads = is_added_oaep(mechanism);
    return real->C_DecryptInit(session, operation.unpads ? &(CK_MECHANISM){.mechanism = CKM_RSA_X_509} : mechanism,
                               key);
}

static CK_RV decrypt_oaep(CK_SESSION_HANDLE session, CK_BYTE *input, CK_ULONG input_len, CK_BYTE *out,
                          CK_ULONG *out_len) {
    CK_BYTE block[MAX_MODULUS_BYTES];
    CK_ULONG len = sizeof block;
    if (real->C_Decrypt(session, input, input_len, block, &len) != CKR_OK)
        return CKR_ENCRYPTED_DATA_INVALID;
    if (block[0] != 0 && is_on("oaep-leaks"))
        return CKR_FUNCTION_FAILED;
    int unpadded = RSA_padding_check_PKCS1_OAEP_mgf1(out, (int)*out_len, block, (int)len, (int)len, NULL, 0,
                                                     EVP_sha256(), EVP_sha256());
    ERR_clear_error(); // The worker shares the queue.
    if (unpadded < 0)
        return CKR_ENCRYPTED_DATA_INVALID;
    *out_len = (CK_ULONG)unpadded;
    return CKR_OK;
}

static CK_RV decrypt_message(CK_SESSION_HANDLE session, CK_BYTE *input, CK_ULONG input_len, CK_BYTE *out,
                             CK_ULONG *out_len) {
    static atomic_uint turn;
    count("decryptions");
    CK_RV result = (operation.unpads ? decrypt_oaep : real->C_Decrypt)(session, input, input_len, out, out_len);
    if (is_on("busy") || take("busy-once") || (is_on("busy-often") && turn++ % 2 == 0))
        return CKR_FUNCTION_FAILED;
    if (take("error-once") || (is_on("error-often") && turn++ % 2 == 0))
        return CKR_DEVICE_ERROR;
    if (is_on("no-decryption"))
        return CKR_GENERAL_ERROR;
    if (is_over_limit(input_len))
        return CKR_ENCRYPTED_DATA_LEN_RANGE;
    if (result != CKR_GENERAL_ERROR && result != CKR_ENCRYPTED_DATA_INVALID)
        return result;
    if (is_on("bad-is-error"))
        return CKR_DEVICE_ERROR;
    return is_on("bad-is-failed") ? CKR_FUNCTION_FAILED : result;
}

void add_encryption(CK_FUNCTION_LIST *list) {
    list->C_EncryptInit = encrypt_init;
    list->C_Encrypt = encrypt_message;
    list->C_DecryptInit = decrypt_init;
    list->C_Decrypt = decrypt_message;
}
