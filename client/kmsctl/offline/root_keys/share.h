// One share of a root key, and its line of text. docs/formats/shares.md has the format. It does no I/O.
#pragma once

#include "common/base/limits.h"
#include "common/crypto/aead.h"

enum { KM_MIN_SHARE_THRESHOLD = 2, KM_MAX_SHARES = 32, KM_SPLIT_ID_BYTES = 8 };

// What all the shares of one split have in common.
typedef struct {
    uint8_t key_id[KM_ID_BYTES];
    uint8_t id[KM_SPLIT_ID_BYTES]; // Random. Shares of two splits do not combine, even if they are of the same key.
    unsigned threshold, count;
} km_split;

// It is secret, so it belongs in an arena.
typedef struct {
    km_split split;
    unsigned number; // From 1 to the split's count.
    uint8_t value[KM_AEAD_KEY_BYTES];
} km_share;

bool km_split_equal(const km_split *a, const km_split *b);

// Appends the line and its end.
KM_RESULT km_share_format(const km_share *share, km_buffer *out);
// Takes any case, and white space anywhere. KM_NOT_FOUND if the text is not meant as a share. The message of another
// failure is the rest of a sentence that begins with the file's name.
KM_RESULT km_share_parse(km_span text, km_share *out);
