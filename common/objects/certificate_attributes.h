// The attributes that describe an X.509 certificate. Names and the serial number are also there as DER, which is how
// PKCS#11 searches for them.
#pragma once

#include "common/crypto/openssl.h"
#include "common/objects/attributes.h"

// Adds them to the list. It checks neither the signature nor the dates.
KM_RESULT km_certificate_add_attributes(const X509 *certificate, km_arena *arena, km_attributes *list);
