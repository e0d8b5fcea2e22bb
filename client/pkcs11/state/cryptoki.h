// The standard's types and functions. The module's own names start with km_ck_, for Cryptoki.
#pragma once

#pragma GCC visibility push(default)
#include <p11-kit/pkcs11.h>
#pragma GCC visibility pop

#include "common/base/span.h"

// These are from version 3.0 of the standard, and Debian 12's header lacks them.
#ifndef CKK_EC_MONTGOMERY
#define CKK_EC_MONTGOMERY 0x41UL
#endif
#ifndef CKM_EC_MONTGOMERY_KEY_PAIR_GEN
#define CKM_EC_MONTGOMERY_KEY_PAIR_GEN 0x1056UL
#endif

enum { KM_CK_SLOT = 0 };

#define KM_CK_RESULT __attribute__((warn_unused_result)) CK_RV

#define KM_CK_TRY(call)              \
    do {                             \
        CK_RV km_ck_tried_ = (call); \
        if (km_ck_tried_ != CKR_OK)  \
            return km_ck_tried_;     \
    } while (0)

// The standard's way to return `count` items: with no buffer, or one that is too short, the caller learns only how many
// there are.
static inline KM_CK_RESULT km_ck_give(const void *items, size_t count, size_t item_bytes, void *out, CK_ULONG *room) {
    bool fits = *room >= count;
    *room = count;
    if (out && !fits)
        return CKR_BUFFER_TOO_SMALL;
    if (out && count > 0)
        memcpy(out, items, count * item_bytes);
    return CKR_OK;
}
