#include "worker/process/fips.h"

#include <openssl/core_names.h>
#include <openssl/provider.h>
#include <openssl/rand.h>

#include "common/base/log.h"
#include "common/base/span.h"
#include "common/crypto/openssl.h"

static bool is_fips(const OSSL_PROVIDER *provider) {
    return provider && strcmp(OSSL_PROVIDER_get0_name(provider), "fips") == 0;
}

km_status km_fips_enter(void) {
    // The configuration holds the module's checksum. Loading a provider by name keeps the default one from loading
    // itself; "base" has only encoders and decoders. Both stay for the life of the process.
    static OSSL_PROVIDER *fips, *base;
    OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL);
    fips = OSSL_PROVIDER_load(NULL, "fips");
    base = OSSL_PROVIDER_load(NULL, "base");
    if (!fips)
        return km_fail(
            KM_PRECONDITION,
            "--fips needs OpenSSL's FIPS provider, which is missing or failed its self-test: install it, run "
            "'openssl fipsinstall', and include the result in the file that OPENSSL_CONF names");
    if (!base || EVP_default_properties_enable_fips(NULL, 1) <= 0)
        return km_fail_openssl("enter FIPS mode");

    KM_OPENSSL(EVP_CIPHER) cipher = EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL);
    EVP_RAND_CTX *generator = RAND_get0_private(NULL);
    if (!cipher || !is_fips(EVP_CIPHER_get0_provider(cipher)) || !generator ||
        !is_fips(EVP_RAND_get0_provider(EVP_RAND_CTX_get0_rand(generator))))
        return km_fail(KM_PRECONDITION, "OpenSSL's configuration lets ciphers or random bytes come from outside the "
                                        "FIPS provider; activate only 'fips' and 'base' in it");

    const char *version = "";
    OSSL_PROVIDER_get_params(
        fips,
        (OSSL_PARAM[]){OSSL_PARAM_construct_utf8_ptr(OSSL_PROV_PARAM_VERSION, (char **)&version, 0), OSSL_PARAM_END});
    km_log(KM_LOG_INFO, "FIPS mode is on", "provider_version", version);
    return KM_SUCCESS;
}
