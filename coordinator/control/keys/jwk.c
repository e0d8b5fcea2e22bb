#include "coordinator/control/keys/jwk.h"

#include "common/crypto/jws.h"
#include "common/crypto/key_family.h"
#include "common/crypto/public_pem.h"

km_status km_jwks_append(const Pb__Key *key, Pb__KeyVersion *const *versions, size_t count, km_buffer *json) {
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of(key->type), &type));
    KM_AUTO(km_arena) arena = {0};
    km_json_begin_object(json, NULL);
    km_json_begin_array(json, "keys");
    for (size_t i = 0; i < count; i++) {
        km_span der;
        KM_TRY(km_public_pem_to_der(versions[i]->public_key_pem, &arena, &der));
        km_json_begin_object(json, NULL);
        km_json_put_text(json, "kid", km_jws_key_id(key->name, versions[i]->number, &arena));
        KM_TRY(type->family->write_jwk(type, der, json));
        km_json_end_object(json);
    }
    km_json_end_array(json);
    km_json_end_object(json);
    return KM_SUCCESS;
}

km_status km_jwks_append_newest(const Pb__Key *key, size_t limit, km_buffer *json) {
    KM_AUTO(km_arena) arena = {0};
    Pb__KeyVersion **chosen = KM_ARENA_NEW(&arena, Pb__KeyVersion *, limit + 1);
    size_t count = 0;
    for (size_t i = 0; i < key->n_versions && count <= limit; i++) {
        uint32_t number = key->versions[i]->number;
        bool is_new = key->n_versions - i <= limit && number >= key->min_decryption_version;
        // Announced rotations can leave the version that signs far behind the newest.
        if (is_new || number == key->primary_version)
            chosen[count++] = key->versions[i];
    }
    return km_jwks_append(key, chosen, count, json);
}
