#include "coordinator/fronts/front.h"

#include <string.h>

km_status km_front_open_tls(const km_front_context *context, const char *const *alpn, km_tls **out) {
    if (context->first || !context->tls.cert_file)
        return KM_SUCCESS;
    km_tls_config config = context->tls;
    config.alpn = alpn;
    return km_tls_open(&config, out);
}

km_status km_front_read_tls_version(const km_options *options, const char *name, km_tls_config *config) {
    const char *version = km_options_text(options, name);
    config->allows_tls_1_2 = strcmp(version, "1.2") == 0;
    if (!config->allows_tls_1_2 && strcmp(version, "1.3") != 0)
        return km_fail(KM_INVALID, "--%s is 1.2 or 1.3, not '%.32s'", name, version);
    return KM_SUCCESS;
}
