// What applications have set on a key, kept in the key's own attributes as text. docs/pkcs11-objects.md lists them.
#pragma once

#include "client/pkcs11/objects/object.h"
#include "common/objects/attributes.h"

enum { KM_CK_MAX_ID_BYTES = 255, KM_CK_MAX_LABEL_BYTES = 255, KM_CK_MAX_SUBJECT_BYTES = 2048 };

// The names of those that can be searched by. KMIP 1.x clients and kmsctl see them with "x-" in front.
#define KM_CK_STORED_ID "pkcs11-id"
#define KM_CK_STORED_LABEL "pkcs11-label"
#define KM_CK_STORED_PUBLIC_LABEL "pkcs11-public-label"
#define KM_CK_STORED_CERTIFIED_KEY "pkcs11-key"

// What is 0 or empty is not stored.
typedef struct {
    uint32_t version;
    km_span id, label, public_label, subject;
    km_span certified_key;
    unsigned flags;
} km_ck_stored;

// Other clients can write these attributes too, so a value that makes no sense is passed over.
km_ck_stored km_ck_stored_read(const Pb__Key *key, km_arena *arena);
// Those of a new key. `public_half` is NULL unless the key also holds that token object.
km_ck_stored km_ck_stored_of(const km_ck_object *object, const km_ck_object *public_half);
km_attributes km_ck_stored_attributes(const km_ck_stored *stored, km_arena *arena);
// The edits that make the key have just these.
Pb__AttributeEdit **km_ck_stored_edits(const Pb__Key *key, const km_ck_stored *stored, km_arena *arena, size_t *count);
// One of the attributes above.
Pb__Attribute *km_ck_stored_attribute(const char *name, km_span text, km_arena *arena);

// "NAME:v3" is the ID of a version that has no stored one, and a label by which it can always be found.
km_span km_ck_version_label(const char *key_name, uint32_t version, km_arena *arena);
// Reads such a text, which may go on with the place of a certificate in its chain. False for any other text.
bool km_ck_version_label_parse(km_span text, km_span *key_name, uint32_t *version);
// The NAME alone, or empty.
km_span km_ck_key_of_version_label(km_span text);
