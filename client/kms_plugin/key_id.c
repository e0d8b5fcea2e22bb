#include "client/kms_plugin/key_id.h"

#include <stdio.h>

#include "common/base/name.h"

#define PREFIX "keymill:1:"

void km_kms_key_id_format(const char *name, const char *id, uint32_t version, char out[KM_KMS_KEY_ID_SIZE]) {
    snprintf(out, KM_KMS_KEY_ID_SIZE, PREFIX "%.128s:%.32s:%u", name, id, version);
}

// The rest needs no check here: the whole key_id is the ciphertext's associated data.
km_status km_kms_key_id_name(km_span key_id, char out[KM_MAX_NAME_BYTES + 1]) {
    km_span rest = km_span_from(key_id, strlen(PREFIX));
    km_span name = km_span_split(&rest, ':');
    if (!km_span_starts_with(key_id, PREFIX) || rest.len == 0 || !km_name_valid(name) ||
        !km_span_to_text(name, out, KM_MAX_NAME_BYTES + 1))
        return km_fail(KM_INVALID, "the key_id '%.*s' was not made by this plugin", KM_SHOW(key_id));
    return KM_SUCCESS;
}
