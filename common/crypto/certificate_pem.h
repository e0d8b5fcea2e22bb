// Certificate chains and certificate requests in PEM, as people paste and save them. Text around the blocks, and white
// space within them, is skipped. No error quotes the input, which may hold a private key by mistake.
#pragma once

#include "common/base/arena.h"
#include "common/crypto/openssl.h"

enum {
    KM_MAX_CERTIFICATE_TEXT_BYTES = 256 << 10, // What is read, with any text around the blocks.
    KM_MAX_CHAIN_CERTIFICATES = 16,
    KM_MAX_CHAIN_BYTES = 64 << 10, // What is kept.
};

KM_OPENSSL_TYPE(X509_REQ, X509_REQ_free)

// It lives in the arena.
typedef struct {
    const char *pem;            // The certificates alone, in their order.
    const char *public_key_pem; // The first one's key, spelled as that of a key version.
    size_t count;
} km_certificate_chain;

// It checks that each certificate is well formed, but not who signed it or when it expires.
KM_RESULT km_certificate_chain_parse(km_span text, km_arena *arena, km_certificate_chain *out);
// The text must hold exactly one request. Its signature is not checked. The caller frees *out.
KM_RESULT km_certificate_request_parse(km_span text, X509_REQ **out);
KM_RESULT km_certificate_request_pem(const X509_REQ *request, km_arena *arena, const char **out);
