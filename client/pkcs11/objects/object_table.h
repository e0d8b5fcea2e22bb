// The objects that have handles. No handle is ever given twice. These functions take the module's lock themselves.
#pragma once

#include "client/pkcs11/objects/object.h"
#include "client/pkcs11/state/call.h"

enum { KM_CK_MAX_OBJECTS = 1000000 };

// Copies a draft into the table. A token object that is there already keeps its handle, and takes the draft's
// attributes unless its own are newer. `asked_us` is the km_now_us time at which the cluster was asked for them.
KM_CK_RESULT km_ck_object_table_put(const km_ck_object *draft, int64_t asked_us, CK_OBJECT_HANDLE *out);
// Makes a handle stand for another object. If `old` is not NULL, the handle must still stand for that one.
KM_CK_RESULT km_ck_object_table_replace(CK_OBJECT_HANDLE handle, const km_ck_object *old, const km_ck_object *draft);
// A reference to the object. With no login it is CKR_USER_NOT_LOGGED_IN, unless that is a session object anyone may
// use.
KM_CK_RESULT km_ck_object_table_get(const km_ck_call *call, CK_OBJECT_HANDLE handle, const km_ck_object **out);
// The handle of a token object, or CK_INVALID_HANDLE.
CK_OBJECT_HANDLE km_ck_object_table_find(const km_ck_identity *identity);

// False if it was not there.
bool km_ck_object_table_remove(CK_OBJECT_HANDLE handle);
// Removes the token objects that come from the key with that id.
void km_ck_object_table_remove_key(const char *key_id);
// Removes the token objects that are private or secret keys.
void km_ck_object_table_remove_private(void);
void km_ck_object_table_clear(void);

// The test runs under the lock.
typedef bool km_ck_object_test(const km_ck_object *object, const void *context);
// Removes one session object that passes, and gives its reference. NULL if there is none.
const km_ck_object *km_ck_object_table_take_session_object(km_ck_object_test *test, const void *context);
bool km_ck_object_table_has_session_object(km_ck_object_test *test, const void *context);

typedef struct {
    CK_OBJECT_HANDLE *items; // To be given to free.
    size_t count;
} km_ck_handles;

// The objects that pass. Of the token objects it gives only those that the cluster has reported since `since_us`. One
// that passes but is older must be gone, so later searches leave it out too, until it is reported again.
KM_CK_RESULT km_ck_object_table_search(km_ck_object_test *test, const void *context, int64_t since_us,
                                       km_ck_handles *out);
