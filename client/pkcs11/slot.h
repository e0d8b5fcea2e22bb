// The module's one slot. It holds a token if the settings have an address.
#pragma once

#include "client/pkcs11/state/call.h"

KM_CK_RESULT km_ck_check_token(const km_ck_call *call, CK_SLOT_ID slot);
