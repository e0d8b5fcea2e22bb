#include "common/checks/key_check.h"

#include "common/base/limits.h"
#include "common/base/name.h"

km_status km_label_check(const char *name, const char *value) {
    size_t len = strlen(name);
    if (len == 0 || len > KM_MAX_LABEL_NAME_BYTES ||
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./") != len)
        return km_fail(KM_INVALID, "a label's name has 1 to %d letters, digits, '_', '-', '.' and '/'",
                       KM_MAX_LABEL_NAME_BYTES);
    if (strlen(value) > KM_MAX_LABEL_VALUE_BYTES)
        return km_fail(KM_INVALID, "the value of the label '%s' is over %d bytes", name, KM_MAX_LABEL_VALUE_BYTES);
    return KM_SUCCESS;
}

km_status km_key_check_size(const km_key_type *type, uint32_t size_bytes) {
    if (size_bytes == 0)
        return KM_SUCCESS;
    if (!type->max_key_bytes)
        return km_fail(KM_INVALID, "only a key of type hmac takes a size");
    if (size_bytes < type->key_bytes || size_bytes > type->max_key_bytes)
        return km_fail(KM_INVALID, "the size of an %s key must be from %zu to %zu bytes", type->name, type->key_bytes,
                       type->max_key_bytes);
    return KM_SUCCESS;
}

km_status km_key_check_backend(const char *backend, const char *group, bool convergent) {
    if (strcmp(backend, KM_SOFTWARE_BACKEND) == 0)
        return *group ? km_fail(KM_INVALID, "only a key on a card has a group; name the backend") : KM_SUCCESS;
    if (strcmp(backend, "pkcs11") != 0 && strcmp(backend, "cryptech") != 0)
        return km_fail(KM_INVALID, "the backend '%.40s' is not supported; use software, pkcs11 or cryptech", backend);
    if (convergent)
        return km_fail(KM_UNSUPPORTED, "the %s backend does not support convergent encryption", backend);
    return *group ? km_name_check(km_span_of(group), "group") : KM_SUCCESS;
}

km_status km_key_check_public_signer(const Pb__Key *key, const char *purpose, const km_key_type **type) {
    KM_TRY(km_key_type_find(km_span_of(key->type), type));
    if (!((*type)->uses & KM_USE_SIGN))
        return km_fail(KM_INVALID, "the key '%s' is of type %s, which does not sign, so it cannot %s", key->name,
                       key->type, purpose);
    if (key->derived)
        return km_fail(KM_INVALID, "the key '%s' is derived and has a public key for each context, so it cannot %s",
                       key->name, purpose);
    return KM_SUCCESS;
}
