// The id of a Cryptech card is the start of the SHA-256 of its public transport key. Only the card that has the
// private half can open a copy that was wrapped for this id.
#pragma once

#include "common/base/limits.h"
#include "common/base/span.h"

#define KM_CRYPTECH_BACKEND "cryptech"

typedef struct {
    uint8_t bytes[KM_ID_BYTES];
    char text[2 * KM_ID_BYTES + 1];
} km_card_id;

// Takes SubjectPublicKeyInfo DER. For any other key on a card, the result is that key's fingerprint.
km_card_id km_card_id_of(km_span public_key);
KM_RESULT km_card_id_parse(const char *text, km_card_id *out);
