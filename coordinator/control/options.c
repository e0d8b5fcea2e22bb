#include "coordinator/control/options.h"

#include "common/crypto/issuer_keys.h"

#define TEN_YEARS_MS (INT64_C(3650) * 86400 * 1000)

const km_option km_control_options[] = {
    {"deletion-wait", KM_OPTION_DURATION, "TIME", "7d",
     "How long a deleted key or a trimmed version can be brought back.", .min = 1000, .max = TEN_YEARS_MS},
    {"promotion-wait", KM_OPTION_DURATION, "TIME", "5m",
     "How long a version from an automatic rotation exists before it becomes primary.", .min = 1000,
     .max = INT64_C(86400) * 1000},
    {"jwks-max-age", KM_OPTION_DURATION, "TIME", "5m", "How long clients may keep the JWKS of a published key.",
     .min = 1000, .max = INT64_C(86400) * 1000},
    {"min-rotation-period", KM_OPTION_DURATION, "TIME", "1h", "The shortest rotation period that a key may be given.",
     .min = 1000, .max = TEN_YEARS_MS},
    {"issuer-refresh", KM_OPTION_DURATION, "TIME", "5m", "How often the keys of each issuer are fetched.", .min = 1000,
     .max = INT64_C(86400) * 1000},
    {"jwt-keys", KM_OPTION_TEXT, "FILE", .help = "The public keys that sign service-account tokens, as JWKS or PEM."},
    {"jwt-issuer", KM_OPTION_TEXT, "URL", .help = "The issuer that service-account tokens must name."},
    {0},
};

km_status km_control_check_options(const km_options *options) {
    const char *path = km_options_text(options, "jwt-keys");
    const char *issuer = km_options_text(options, "jwt-issuer");
    if (!path && !issuer)
        return KM_SUCCESS;
    if (!path || !issuer)
        return km_fail(KM_INVALID, "service-account logins need both --jwt-keys and --jwt-issuer");

    KM_AUTO(km_issuer_keys) keys = {0};
    km_status status = km_issuer_keys_read(path, &keys);
    if (status.code != KM_OK)
        return km_fail(status.code, "cannot use --jwt-keys %.100s: %s", path, status.message);
    return KM_SUCCESS;
}
