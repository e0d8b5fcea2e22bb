// Letting a card into a group, which takes the root key.
#pragma once

#include "client/kmsctl/offline/offline.h"
#include "common/crypto/card_id.h"

// Enrolling a card again in its group does no harm. In another group, it is refused.
KM_RESULT km_card_enrol(km_offline *offline, const char *group, const km_card_id *card);
