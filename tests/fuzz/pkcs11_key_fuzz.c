// A key as a coordinator describes it, turned into PKCS#11 objects. Other clients choose its attributes and its
// certificates.
#include <stdlib.h>

#include "client/pkcs11/objects/attributes.h"
#include "client/pkcs11/objects/key_objects.h"
#include "client/pkcs11/objects/stored_attributes.h"

enum { LAST_ATTRIBUTE = CKA_WRAP_WITH_TRUSTED };

// An object can be found by the value of each attribute that it has.
static void read_every_attribute(const km_ck_object *object) {
    for (CK_ATTRIBUTE_TYPE type = 0; type <= LAST_ATTRIBUTE; type++) {
        km_ck_value value;
        if (km_ck_attribute_read(object, type, &value) != CKR_OK)
            continue;
        const CK_ATTRIBUTE same = {.type = type, .pValue = (void *)value.bytes.data, .ulValueLen = value.bytes.len};
        if (!km_ck_attribute_matches(object, &same))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    Pb__Key *key = NULL;
    if (km_unpack(&pb__key__descriptor, (km_span){data, size}, &arena, &key).code != KM_OK)
        return 0;

    km_ck_drafts drafts = km_ck_key_objects(key, 0, &arena);
    for (size_t i = 0; i < drafts.count; i++) {
        KM_CK_HELD_OBJECT object = km_ck_object_new(&drafts.items[i]);
        read_every_attribute(object);
    }
    km_ck_stored stored = km_ck_stored_read(key, &arena);
    size_t edit_count = 0;
    km_ck_stored_edits(key, &stored, &arena, &edit_count);
    return 0;
}
