#include "common/crypto/seed_key.h"

#include "common/crypto/der.h"
#include "common/crypto/key_der.h"
#include "common/crypto/pkcs8_import.h"

// The first byte of a seed that stands alone: [0] IMPLICIT OCTET STRING.
enum { LONE_SEED = 0x80 };

static const km_key_type *type_of(km_span algorithm_id) {
    for (const km_key_type *type = km_key_types; type < km_key_types + km_key_type_count; type++)
        if (type->algorithm_id.len > 0 && km_span_equal(type->algorithm_id, algorithm_id))
            return type;
    return NULL;
}

// False if the private key is in none of the forms that have a seed.
static bool find_seed(km_span private_key, km_seed_key *key) {
    // Libraries that are older than the standard write the seed with no tag.
    if (private_key.len == key->type->key_bytes) {
        key->seed = private_key;
        return true;
    }

    km_der_element seed, both, expanded;
    if (km_der_take(&private_key, KM_DER_SEQUENCE, &both)) {
        if (!km_der_take(&both.contents, KM_DER_OCTET_STRING, &seed) ||
            !km_der_take(&both.contents, KM_DER_OCTET_STRING, &expanded) || expanded.contents.len == 0 ||
            both.contents.len > 0)
            return false;
        key->expanded = expanded.contents;
    } else if (!km_der_take(&private_key, LONE_SEED, &seed)) {
        return false;
    }
    key->seed = seed.contents;
    return private_key.len == 0 && seed.contents.len == key->type->key_bytes;
}

static bool is_only_expanded(const km_key_type *type, km_span private_key) {
    km_der_element expanded;
    return km_der_take(&private_key, KM_DER_OCTET_STRING, &expanded) &&
           expanded.contents.len > type->raw_public_key_bytes;
}

km_status km_seed_key_read(km_span pkcs8, km_seed_key *out) {
    km_pkcs8_fields fields;
    km_seed_key key = {.type = km_pkcs8_split(pkcs8, &fields) ? type_of(fields.algorithm) : NULL};
    if (!key.type)
        return km_fail(KM_NOT_FOUND, "the key is not ML-DSA or ML-KEM in PKCS#8");
    if (fields.after.len > 0)
        return km_fail(KM_INVALID, "%zu more bytes follow the PKCS#8 key", fields.after.len);

    bool has_seed = find_seed(fields.private_key, &key);
    if (!has_seed && is_only_expanded(key.type, fields.private_key))
        return km_fail(KM_INVALID,
                       "the %s key has only its expanded form, and no seed; Keymill keeps the seed, which cannot be "
                       "recovered from that form",
                       key.type->name);
    // A BIT STRING begins with the number of its unused bits.
    bool public_key_fits = fields.public_key.len == 0 || (fields.public_key.len == 1 + key.type->raw_public_key_bytes &&
                                                          fields.public_key.data[0] == 0);
    if (!has_seed || !public_key_fits || fields.unread.len > 0)
        return km_fail(KM_INVALID, "the PKCS#8 key is damaged: it is not a whole %s key with a seed of %zu bytes",
                       key.type->name, key.type->key_bytes);

    key.public_key = km_span_from(fields.public_key, 1);
    *out = key;
    return KM_SUCCESS;
}

void km_seed_key_write(const km_key_type *type, const uint8_t *seed, km_buffer *out) {
    KM_AUTO(km_buffer) private_key = {0};
    km_buffer_append_byte(&private_key, LONE_SEED);
    km_buffer_append_byte(&private_key, (uint8_t)type->key_bytes); // A length under 128 takes one byte.
    km_buffer_append(&private_key, (km_span){seed, type->key_bytes});
    km_pkcs8_join(type->algorithm_id, km_buffer_span(&private_key), out);
}

const km_key_type *km_seed_key_public_type(km_span der) {
    km_public_key_parts parts;
    const km_key_type *type = km_public_key_split(der, &parts) ? type_of(parts.algorithm) : NULL;
    return type && parts.key.len == type->raw_public_key_bytes ? type : NULL;
}
