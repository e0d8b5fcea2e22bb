// What an issuer must be like to be stored. Nothing here calls it.
#pragma once

#include "common/formats/protobuf.h"

// `check_url` is km_http_client_check_url. It is passed in because this library does not link libcurl.
KM_RESULT km_issuer_check(const Pb__Issuer *issuer, KM_RESULT (*check_url)(const char *url));
// Fails unless they are all public keys.
KM_RESULT km_issuer_count_static_keys(const Pb__Issuer *issuer, uint32_t *out);
