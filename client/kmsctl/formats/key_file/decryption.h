// Opening the encrypted parts of a key file. Failures read on from the file's name, as km_key_file_parse's do.
#pragma once

#include <openssl/pkcs12.h>

#include "common/base/buffer.h"
#include "common/crypto/openssl.h"

// From its start until it is freed, this thread's OpenSSL calls go to a library context of their own, which has the
// legacy provider too: OpenSSL 1.x encrypted with RC2 and DES. Nothing else in the process can use those ciphers.
// Only bytes may outlive it, so declare it before any OpenSSL object of its scope. Start with {0}.
typedef struct {
    OSSL_LIB_CTX *library, *previous;
    OSSL_PROVIDER *standard, *legacy; // `legacy` is NULL where that module is not installed.
    const char *passphrase;           // May be NULL.
    km_buffer spelled_bytewise;       // The passphrase as OpenSSL before 1.1.0 gave it to PKCS#12, if that differs.
} km_decryption;

KM_RESULT km_decryption_start(km_decryption *decryption, const char *passphrase);
void km_decryption_free(km_decryption *decryption);

// These two put one DER element in the empty buffer `out`. A missing or wrong passphrase gives KM_UNAUTHENTICATED.
// The first is for the password-based schemes of PKCS#8 and PKCS#12.
KM_RESULT km_decryption_open(km_decryption *decryption, const X509_ALGOR *scheme, const ASN1_OCTET_STRING *sealed,
                             km_buffer *out);
// The second is for PEM. `dek_info` is the value of that header: the cipher's name, a comma and the IV.
KM_RESULT km_decryption_open_pem(km_decryption *decryption, km_span dek_info, km_span sealed, km_buffer *out);
// KM_UNAUTHENTICATED if the file has a MAC, and that does not match.
KM_RESULT km_decryption_check_mac(km_decryption *decryption, PKCS12 *file);
