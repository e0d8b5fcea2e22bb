// Reading certificates and their private keys from PEM files.
#pragma once

#include <openssl/x509.h>

#include "common/status.h"

typedef STACK_OF(X509) km_certificates;

// Every certificate of the file, in order. There is at least one.
KM_RESULT km_certificates_read(const char *path, km_certificates **out);
void km_certificates_free(km_certificates **certificates);
// Whether any of `others` has the key of one of the authorities, or is signed by it.
bool km_certificates_cover_any(const km_certificates *authorities, const km_certificates *others);
// The key of that certificate. It never asks for a passphrase.
KM_RESULT km_certificate_read_key(const char *path, const X509 *certificate, EVP_PKEY **out);
