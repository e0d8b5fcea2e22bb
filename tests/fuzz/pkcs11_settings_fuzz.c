// The PKCS#11 module's settings file.
#include <stdlib.h>

#include "client/pkcs11/state/settings.h"
#include "common/system/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_buffer) text = {0};
    if (km_text_normalize((km_span){data, size}, "the file", &text).code != KM_OK)
        return 0;
    KM_AUTO_PTR(km_ck_settings) settings = km_ck_settings_new();
    if (km_ck_settings_parse(settings, km_buffer_span(&text)).code != KM_OK)
        return 0;
    size_t label_bytes = strlen(settings->token_label);
    if (settings->keys.count == 0 || settings->types.count == 0 || label_bytes == 0 ||
        label_bytes > KM_CK_TOKEN_LABEL_BYTES)
        abort();
    return 0;
}
