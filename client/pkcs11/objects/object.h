// What the module knows of one PKCS#11 object. One that is in the table never changes, so that calls can read it with
// no lock: a change puts another in its place. A draft is the same struct, with spans that borrow.
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "client/pkcs11/objects/key_kinds.h"
#include "common/base/limits.h"

// The values of the stored attribute x-pkcs11-flag, in the order of their names in stored_attributes.c.
enum {
    KM_CK_NO_SIGN = 1 << 0,
    KM_CK_NO_VERIFY = 1 << 1,
    KM_CK_NO_ENCRYPT = 1 << 2,
    KM_CK_NO_DECRYPT = 1 << 3,
    KM_CK_NO_DERIVE = 1 << 4,
    KM_CK_NO_MODIFY = 1 << 5,
    KM_CK_NO_PUBLIC_OBJECT = 1 << 6,
    KM_CK_READABLE = 1 << 7,
    KM_CK_SESSION_KEY = 1 << 8,
};

// What a token object is in the cluster. It keeps its handle for as long as this stays the same. There is no padding,
// because the table hashes its bytes.
typedef struct {
    uint8_t key_id[KM_ID_BYTES]; // Zeros for an object that is only in the module's memory.
    uint32_t version;
    uint32_t chain_place; // From 1 for a certificate in a version's chain, and otherwise 0.
    CK_OBJECT_CLASS object_class;
} km_ck_identity;

typedef struct {
    km_ck_identity identity;
    const km_ck_key_kind *kind; // This and the next are NULL for a certificate.
    const km_key_type *type;
    size_t secret_bytes;
    unsigned flags;

    bool on_token;
    bool extractable, destroyable, generated;
    bool is_keymill_object;    // Its key is an object in the sense of docs/objects.md, and so has methods of its own.
    CK_SESSION_HANDLE session; // The one that made a session object.
    pid_t deleted_by;          // For a session key in the cluster: the process that made it, and has to delete it.

    km_span key_name; // Empty for an object that is only in the module's memory. A NUL follows it.
    km_span id, label, subject;
    km_span version_label; // "NAME:v3", by which it can be found whatever its label is.
    km_span value;         // A SubjectPublicKeyInfo, a certificate, or a secret that is in the module's memory.
} km_ck_object;

// Copies a draft and its bytes, with one reference. NULL if memory has run out.
const km_ck_object *km_ck_object_new(const km_ck_object *draft);
const km_ck_object *km_ck_object_hold(const km_ck_object *object);
void km_ck_object_free(const km_ck_object **object);
// A reference that is dropped at the end of the scope.
#define KM_CK_HELD_OBJECT __attribute__((cleanup(km_ck_object_free))) const km_ck_object *

static inline CK_OBJECT_CLASS km_ck_class_of(const km_ck_object *object) {
    return object->identity.object_class;
}

static inline CK_KEY_TYPE km_ck_key_type_of(const km_ck_object *object) {
    return object->kind ? object->kind->key_type : CK_UNAVAILABLE_INFORMATION;
}

static inline bool km_ck_object_is_private(const km_ck_object *object) {
    return km_ck_class_of(object) == CKO_PRIVATE_KEY || km_ck_class_of(object) == CKO_SECRET_KEY;
}

static inline bool km_ck_object_is_in_cluster(const km_ck_object *object) {
    return object->key_name.len > 0;
}

static inline const char *km_ck_key_name(const km_ck_object *object) {
    return (const char *)object->key_name.data;
}

// Whether the object comes from the key whose id, in hex, is this.
bool km_ck_object_is_of_key(const km_ck_object *object, const char *key_id);
