// The PKCS#11 objects that a key of the cluster appears as.
#pragma once

#include "client/pkcs11/objects/object.h"
#include "common/formats/protobuf.h"

// They borrow from the key and the arena.
typedef struct {
    km_ck_object *items;
    size_t count;
} km_ck_drafts;

// None for a key that the module cannot show. `certified_version` is the newest one that a certificate object is for,
// or 0. It uses OpenSSL.
km_ck_drafts km_ck_key_objects(const Pb__Key *key, uint32_t certified_version, km_arena *arena);

// The key that a link of KMIP's names, or empty. `link_type` is a KM_KMIP_LINK_TYPE.
km_span km_ck_linked_key(const Pb__Key *key, uint32_t link_type);
// The version's SubjectPublicKeyInfo, or empty.
km_span km_ck_version_public_key(const Pb__KeyVersion *version, km_arena *arena);
// The DER of a key of type "certificate", or empty.
km_span km_ck_key_certificate(const Pb__Key *key, km_arena *arena);
