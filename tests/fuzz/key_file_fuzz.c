// The first byte picks the key's type, the format and whether the key is public; the rest is the file.
#include "client/kmsctl/formats/key_file/key_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    // Its lower half picks one of these, or no type.
    static const char *const types[16] = {"aes128-gcm96", "aes256-gcm96", "mldsa-65",  "rsa-2048",   "mlkem-768",
                                          "x25519",       "ecdsa-p256",   "ecdh-p384", "ecdsa-p521", "ed25519",
                                          "hmac",         "aes",          "bytes"};
    const km_key_type *type = NULL;
    if (types[data[0] & 15] && km_key_type_find(km_span_of(types[data[0] & 15]), &type).code != KM_OK)
        km_panic("the harness names a type that the table lacks");
    // With no passphrase the empty one is tried, and that opens the encrypted seeds.
    km_key_file_hints hints = {.type = type,
                               .format = (km_key_format)((data[0] >> 4) % (KM_KEY_BASE64 + 1)),
                               .public_only = data[0] >> 4 == 15};
    KM_AUTO(km_key_file) key = {0};
    if (km_key_file_parse((km_span){data + 1, size - 1}, &hints, &key).code == KM_OK &&
        (key.material.len == 0 || !key.type || (hints.type && key.type != hints.type)))
        km_panic("a file gave no key, or one of another type");
    return 0;
}
