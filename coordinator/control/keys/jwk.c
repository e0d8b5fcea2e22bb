#include "coordinator/control/keys/jwk.h"

#include "common/crypto/key_der.h"
#include "common/crypto/key_family.h"

km_status km_jwk_append(km_span der, const char *key_id, km_buffer *json) {
    KM_OPENSSL(EVP_PKEY) key = NULL;
    KM_TRY(km_public_key_from_der(der, &key));
    const km_key_type *type = km_key_type_of(key);
    if (!type)
        return km_fail(KM_INTERNAL, "a stored public key is of no type that Keymill has");

    km_json_begin_object(json, NULL);
    km_json_put_text(json, "kid", key_id);
    KM_TRY(type->family->write_jwk(type, key, json));
    km_json_end_object(json);
    return KM_SUCCESS;
}
