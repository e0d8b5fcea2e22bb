// Makes the key that holds a new object in the cluster.
#pragma once

#include "client/pkcs11/objects/object.h"
#include "client/pkcs11/state/call.h"

typedef struct {
    const km_ck_object *object;      // If it is not on_token, the key is a session key.
    const km_ck_object *public_half; // For a pair that is generated, if that half is a token object.
    km_span private_key;             // PKCS#8 to import. A secret's bytes are the object's value.
} km_ck_new_key;

// Gives the objects as the cluster now has them, as drafts in the call's arena. It sets *public_half if the key has
// one.
KM_CK_RESULT km_ck_store(km_ck_call *call, const km_ck_new_key *key, km_ck_object *out, km_ck_object *public_half);

// Gives the draft a handle, after storing it if it cannot live in the module's memory.
KM_CK_RESULT km_ck_object_add(km_ck_call *call, const km_ck_object *draft, km_span private_key, CK_OBJECT_HANDLE *out);
// Gives a handle to a draft that km_ck_store has returned.
KM_CK_RESULT km_ck_object_add_stored(km_ck_call *call, const km_ck_object *draft, CK_OBJECT_HANDLE *out);
// For a secret that is only in the module's memory: puts it into the cluster, and replaces *object.
KM_CK_RESULT km_ck_secret_upload(km_ck_call *call, CK_OBJECT_HANDLE handle, const km_ck_object **object);
