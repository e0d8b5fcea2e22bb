// OpenSSL objects that are freed at the end of a scope: KM_OPENSSL(EVP_PKEY) key = NULL;
#pragma once

#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/x509.h>

// NOLINTNEXTLINE(bugprone-macro-parentheses): a type cannot stand in parentheses.
#define KM_OPENSSL(type) __attribute__((cleanup(km_release_##type))) type *
// Defines the clean-up of one more type.
#define KM_OPENSSL_TYPE(type, release)                                         \
    static inline __attribute__((unused)) void km_release_##type(void *slot) { \
        release(*(type **)slot); /* NOLINT(bugprone-macro-parentheses) */      \
    }

KM_OPENSSL_TYPE(BIGNUM, BN_clear_free)
KM_OPENSSL_TYPE(BIO, BIO_free)
KM_OPENSSL_TYPE(EVP_CIPHER, EVP_CIPHER_free)
KM_OPENSSL_TYPE(EVP_CIPHER_CTX, EVP_CIPHER_CTX_free)
KM_OPENSSL_TYPE(EVP_MD, EVP_MD_free)
KM_OPENSSL_TYPE(EVP_MD_CTX, EVP_MD_CTX_free)
KM_OPENSSL_TYPE(EVP_PKEY, EVP_PKEY_free)
KM_OPENSSL_TYPE(EVP_PKEY_CTX, EVP_PKEY_CTX_free)
KM_OPENSSL_TYPE(PKCS8_PRIV_KEY_INFO, PKCS8_PRIV_KEY_INFO_free)
KM_OPENSSL_TYPE(X509, X509_free)
