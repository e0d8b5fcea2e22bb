#include "client/kmsctl/dev/console.h"

#include "client/kmsctl/dev/ports.h"
#include "client/kmsctl/dev/processes.h"
#include "common/net/http/http_client.h"

enum { PORT_TRIES = 100, TIMEOUT_SECONDS = 5 };

const char *km_dev_console_url(km_dev *dev) {
    // Without workers, a coordinator counts as started once its first port is open, and this one follows shortly.
    unsigned port = km_dev_coordinator_port(dev, 1, "vault");
    for (unsigned tries = 0; tries < PORT_TRIES && !km_dev_port_answers(port); tries++)
        km_daemon_pause();

    const char *url = km_dev_text(dev, "http://%s/ui/", km_dev_coordinator_address(dev, 1, "vault"));
    KM_AUTO_PTR(km_http_client) client = NULL;
    KM_AUTO(km_buffer) page = {0};
    long http_status = 0;
    if (km_http_client_open(&(km_http_client_config){.timeout_seconds = TIMEOUT_SECONDS}, &client).code != KM_OK ||
        km_http_client_get(client, url, &page, &http_status).code != KM_OK)
        return NULL;
    return http_status == 200 ? url : NULL;
}
