// Objects that last as long as the session that made them.
#pragma once

#include "client/pkcs11/objects/object.h"
#include "client/pkcs11/state/call.h"

typedef enum { KM_CK_OF_THIS_SESSION, KM_CK_OF_ALL_SESSIONS, KM_CK_PRIVATE_OF_ALL_SESSIONS } km_ck_session_scope;

// Gives a copy of the draft to the call's session.
KM_CK_RESULT km_ck_session_object_add(km_ck_call *call, const km_ck_object *draft, CK_OBJECT_HANDLE *out);
// For an object that has left the table. If it was the last one for a session key, this deletes the key. A failure is
// only logged, since the object is gone for the application either way.
void km_ck_session_object_release(km_ck_call *call, const km_ck_object *object);
// Takes them out of the table, and releases them.
void km_ck_session_objects_destroy(km_ck_call *call, km_ck_session_scope scope);
// Java and many others exit with their sessions open. Call this, with OpenSSL in use, before making a session key.
KM_CK_RESULT km_ck_session_keys_delete_at_exit(void);
