// C_SetAttributeValue and C_CopyObject.
#pragma once

#include "client/pkcs11/objects/stored_attributes.h"
#include "client/pkcs11/state/call.h"

// Makes the key's stored attributes these.
KM_CK_RESULT km_ck_change_stored(km_ck_call *call, const Pb__Key *key, const km_ck_stored *stored);
