#include "bench/experiments/history_backup.h"

#include <openssl/core_names.h>

#include "common/crypto/openssl.h"
#include "common/formats/json.h"
#include "common/system/process.h"

// Vault's numbers for the types.
static const unsigned vault_types[] = {[KM_HISTORY_AES] = 0, [KM_HISTORY_P384] = 6};

static void put_random_key(km_buffer *entry, const char *name) {
    uint8_t key[32];
    km_random(key, sizeof key);
    km_json_put_base64(entry, name, KM_SPAN(key));
}

static KM_RESULT put_number(km_buffer *entry, const char *name, const EVP_PKEY *pair, const char *parameter) {
    KM_OPENSSL(BIGNUM) number = NULL;
    char *digits = EVP_PKEY_get_bn_param(pair, parameter, &number) == 1 ? BN_bn2dec(number) : NULL;
    if (!digits)
        return km_fail_openssl("read a key");
    km_json_put_name(entry, name);
    km_buffer_append_text(entry, digits);
    OPENSSL_free(digits);
    return KM_SUCCESS;
}

static KM_RESULT put_p384_key(km_buffer *entry) {
    KM_OPENSSL(EVP_PKEY) pair = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-384");
    if (!pair)
        return km_fail_openssl("generate a key");
    KM_TRY(put_number(entry, "ec_x", pair, OSSL_PKEY_PARAM_EC_PUB_X));
    KM_TRY(put_number(entry, "ec_y", pair, OSSL_PKEY_PARAM_EC_PUB_Y));
    return put_number(entry, "ec_d", pair, OSSL_PKEY_PARAM_PRIV_KEY);
}

km_status km_history_restore_request(km_history_type type, uint32_t versions, km_buffer *body) {
    KM_AUTO(km_buffer) entry = {0};
    km_json_begin_object(&entry, NULL);
    put_random_key(&entry, "hmac_key");
    if (type == KM_HISTORY_AES)
        put_random_key(&entry, "key");
    else
        KM_TRY(put_p384_key(&entry));
    km_json_end_object(&entry);

    KM_AUTO(km_buffer) backup = {0};
    km_buffer_printf(&backup, "{\"policy\":{\"type\":%u,\"latest_version\":%u,\"keys\":{", vault_types[type], versions);
    for (uint32_t number = 1; number <= versions; number++)
        km_buffer_printf(&backup, "%s\"%u\":%s", number > 1 ? "," : "", number, km_buffer_text(&entry));
    km_buffer_append_text(&backup, "}}}");

    km_json_begin_object(body, NULL);
    km_json_put_base64(body, "backup", km_buffer_span(&backup));
    km_json_end_object(body);
    return KM_SUCCESS;
}
