// The two wraps that guard a key on its way between cards. Only holders of the root key can make or open either, which
// no coordinator is. docs/formats/cards.md has the bytes.
#pragma once

#include "common/crypto/card_id.h"
#include "worker/drivers/cryptech/driver.h"
#include "worker/keyring/keyring.h"

// An enrolment says that this card may have the keys of this group. It is a record of the type "card-enrolment".
KM_RESULT km_enrolment_make(km_keyring *keyring, const char *group, const km_card_id *card, km_arena *arena,
                            Pb__WrappedVersion **out);
// `wrapped` is that field of the record. KM_DENIED unless it was made for this group and card.
KM_RESULT km_enrolment_check(km_keyring *keyring, const char *group, const km_card_id *card, km_span wrapped);

// Which version a copy is of, and where it is going.
typedef struct {
    const char *group;
    const km_card_id *receiver;
    km_span version_id;
} km_copy_address;

// A card wraps its export with RSA PKCS#1 v1.5, and its import tells good padding from bad. So an export is wrapped
// again, and a coordinator can neither read it nor put one of its own making before a card.
KM_RESULT km_copy_seal(km_keyring *keyring, const km_copy_address *address, const km_card_export *exported,
                       km_buffer *out);
// *out borrows from `room`.
KM_RESULT km_copy_open(km_keyring *keyring, const km_copy_address *address, km_span wrapped, km_material *room,
                       km_card_export *out);
