// Certificate requests (PKCS#10) for a key whose private half is elsewhere: one is drafted, a worker signs it, and the
// signature is then added. What is signed is always a CertificationRequestInfo that OpenSSL encoded and that holds the
// key's own public half, so the right to ask for a request is no right to sign other data.
#pragma once

#include "common/crypto/certificate_pem.h"
#include "common/crypto/key_type.h"
#include "common/formats/protobuf.h"

enum { KM_MAX_SUBJECT_BYTES = 4096, KM_MAX_ALTERNATIVE_NAMES = 100, KM_MAX_CSR_BYTES = 32 << 10 };

// Start with {0}.
typedef struct {
    EVP_PKEY *verifier; // Checks the worker's signature. NULL for a key that is kept as a seed.
    X509_REQ *request;
    Pb__SignRequest to_sign; // All but the key's name. The input lives in the arena.
} km_csr;

// Takes the subject, the alternative names and the template from `asked`.
KM_RESULT km_csr_draft(const Pb__CreateCsrRequest *asked, const km_key_type *type, const char *public_key_pem,
                       km_arena *arena, km_csr *csr);
// `signature` has no envelope. It fails unless the finished request verifies.
KM_RESULT km_csr_finish(km_csr *csr, km_span signature, km_arena *arena, const char **pem);
void km_csr_free(km_csr *csr);
