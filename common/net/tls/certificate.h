// Reading certificates and their private keys from PEM files, and a certificate's fingerprint and names.
#pragma once

#include <openssl/x509.h>

#include "common/base/span.h"

typedef STACK_OF(X509) km_certificates;

// Every certificate of the file, in order. There is at least one.
KM_RESULT km_certificates_read(const char *path, km_certificates **out);
void km_certificates_free(km_certificates **certificates);
// Whether any of `others` has the key of one of the authorities, or is signed by it.
bool km_certificates_cover_any(const km_certificates *authorities, const km_certificates *others);
// The key of that certificate. It never asks for a passphrase.
KM_RESULT km_certificate_read_key(const char *path, const X509 *certificate, EVP_PKEY **out);

// A fingerprint is the SHA-256 of the certificate's public key, in lower-case hex. A hash of the whole certificate
// would not do: its holder can turn an ECDSA signature (r, s) into (r, -s), which is as valid.
enum { KM_FINGERPRINT_SIZE = 2 * SHA256_DIGEST_LENGTH + 1 };

KM_RESULT km_certificate_fingerprint(const X509 *certificate, char out[KM_FINGERPRINT_SIZE]);
// Takes hex digits in either case, with or without colons.
KM_RESULT km_fingerprint_parse(const char *text, char out[KM_FINGERPRINT_SIZE]);

enum { KM_IDENTITY_SIZE = 1024, KM_COMMON_NAME_SIZE = 257 };

// Its URI and DNS names, separated by spaces. Those that are malformed or do not fit are left out. Returns whether it
// has any, including those.
bool km_certificate_names(const X509 *certificate, char out[KM_IDENTITY_SIZE]);

// Unused bytes are zero, so two of these can be compared or hashed whole.
typedef struct km_certificate_identity {
    char fingerprint[KM_FINGERPRINT_SIZE];
    char names[KM_IDENTITY_SIZE]; // As km_certificate_names gives them.
    // In UTF-8. Empty unless the certificate has no URI or DNS name, and exactly one common name, which is printable.
    char common_name[KM_COMMON_NAME_SIZE];
} km_certificate_identity;

KM_RESULT km_certificate_identify(const X509 *certificate, km_certificate_identity *out);
