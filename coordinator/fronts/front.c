#include "coordinator/fronts/front.h"

km_status km_front_open_tls(const km_front_context *context, const char *const *alpn, km_tls **out) {
    if (context->first || !context->tls.cert_file)
        return KM_SUCCESS;
    km_tls_config config = context->tls;
    config.alpn = alpn;
    return km_tls_open(&config, out);
}
