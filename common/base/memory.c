#include "common/base/memory.h"

#include <stdlib.h>

void *km_alloc(size_t count, size_t size) {
    void *memory = calloc(KM_MAX(count, 1), KM_MAX(size, 1));
    if (!memory)
        km_panic("out of memory");
    return memory;
}

char *km_text_copy(km_span text) {
    return (char *)km_secret_copy(text).data;
}

km_secret km_secret_new(size_t len) {
    return (km_secret){km_alloc(len + 1, 1), len};
}

km_secret km_secret_copy(km_span bytes) {
    km_secret secret = km_secret_new(bytes.len);
    if (bytes.len > 0)
        memcpy(secret.data, bytes.data, bytes.len);
    return secret;
}

void km_secret_free(km_secret *secret) {
    km_wipe(secret->data, secret->len);
    free(secret->data);
    *secret = (km_secret){0};
}
