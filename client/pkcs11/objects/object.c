#include "client/pkcs11/objects/object.h"

#include <stdlib.h>

#include "common/formats/encoding.h"

typedef struct {
    atomic_uint references;
    size_t size;
    km_ck_object object;
    uint8_t bytes[];
} counted_object;

static counted_object *counted(const km_ck_object *object) {
    return KM_CONTAINER(object, counted_object, object);
}

const km_ck_object *km_ck_object_new(const km_ck_object *draft) {
    km_ck_object object = *draft;
    km_span *spans[] = {&object.key_name,      &object.id,   &object.label, &object.subject,
                        &object.version_label, &object.value};
    size_t size = sizeof(counted_object);
    for (size_t i = 0; i < KM_COUNT(spans); i++)
        size += spans[i]->len + 1;
    counted_object *made = calloc(1, size);
    if (!made)
        return NULL;

    uint8_t *at = made->bytes;
    for (size_t i = 0; i < KM_COUNT(spans); i++) {
        if (spans[i]->len > 0)
            memcpy(at, spans[i]->data, spans[i]->len);
        spans[i]->data = at;
        at += spans[i]->len + 1;
    }
    made->references = 1;
    made->size = size;
    made->object = object;
    return &made->object;
}

const km_ck_object *km_ck_object_hold(const km_ck_object *object) {
    counted(object)->references++;
    return object;
}

void km_ck_object_free(const km_ck_object **object) {
    counted_object *self = *object ? counted(*object) : NULL;
    *object = NULL;
    if (!self || --self->references > 0)
        return;
    km_wipe(self, self->size);
    free(self);
}

bool km_ck_object_is_of_key(const km_ck_object *object, const char *key_id) {
    char own[2 * KM_ID_BYTES + 1];
    km_hex_format(KM_SPAN(object->identity.key_id), own);
    return strcmp(own, key_id) == 0;
}
