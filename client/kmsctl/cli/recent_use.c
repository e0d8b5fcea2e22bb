#include "client/kmsctl/cli/recent_use.h"

#include <time.h>

#include "client/kmsctl/cli/output.h"

enum { RECENT_SECONDS = 30 * 86400 };

void km_cli_warn_of_recent_use(km_cli *cli, const char *key, uint32_t below) {
    Pb__DescribeKeyRequest request = PB__DESCRIBE_KEY_REQUEST__INIT;
    request.key = key;
    Pb__DescribeKeyResponse *response;
    if (km_cli_call(cli, KM_METHOD_DESCRIBE_KEY, &request, &response).code != KM_OK)
        return;

    const Pb__KeyVersion *last_used = NULL;
    for (size_t i = 0; i < response->key->n_versions; i++) {
        const Pb__KeyVersion *version = response->key->versions[i];
        if (version->number < below && (!last_used || version->last_use_time >= last_used->last_use_time))
            last_used = version;
    }
    if (last_used && last_used->last_use_time > time(NULL) - RECENT_SECONDS)
        km_cli_say("Warning: version %u of '%s' was used recently, at %s.", last_used->number, key,
                   km_cli_time(cli, last_used->last_use_time));
}
