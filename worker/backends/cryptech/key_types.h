// The key types that a Cryptech card can hold, and how it generates and signs with each. It refuses all others.
#pragma once

#include "common/crypto/signature.h"
#include "worker/drivers/cryptech/driver.h"

// The most signatures in flight that any row asks for.
enum { KM_CARD_MOST_CALLS = 3 };

typedef struct {
    const char *name;   // As in km_key_types.
    uint32_t parameter; // What `generate` gives the card: the bits of a modulus, or its number for a curve.
    unsigned calls;     // The number of signatures in flight at which the card is fastest.
    KM_RESULT (*generate)(km_card_client *client, uint32_t parameter, uint32_t flags, km_card_key *out);
    // Appends what the card must be given to sign this digest.
    KM_RESULT (*encode_digest)(const km_key_type *type, const km_hash_type *hash, km_span digest, km_buffer *out);
} km_card_key_type;

// KM_UNSUPPORTED for a type that is not listed.
KM_RESULT km_card_key_type_find(const km_key_type *type, const km_card_key_type **out);
