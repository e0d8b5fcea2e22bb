#include "common/base/fallible.h"

#include <stdlib.h>

typedef struct {
    km_buffer *buffer;
    size_t more;
} growth;

static KM_RESULT grow(void *context) {
    const growth *wanted = context;
    km_buffer_grow(wanted->buffer, wanted->more);
    return KM_SUCCESS;
}

bool km_buffer_try_grow(km_buffer *buffer, size_t more) {
    return km_catch_panic(grow, &(growth){buffer, more}).code == KM_OK;
}

km_status km_secret_try_copy(km_span bytes, km_secret *out) {
    uint8_t *data = malloc(bytes.len + 1);
    if (!data)
        return KM_OUT_OF_MEMORY;
    if (bytes.len > 0)
        memcpy(data, bytes.data, bytes.len);
    data[bytes.len] = '\0';
    *out = (km_secret){data, bytes.len};
    return KM_SUCCESS;
}

km_status km_text_try_copy(const char *text, char **out) {
    km_secret copy = {0};
    if (text)
        KM_TRY(km_secret_try_copy(km_span_of(text), &copy));
    *out = (char *)copy.data;
    return KM_SUCCESS;
}
