// The URL of a link. One that is taken keeps its text, which reads the same again.
#include <stdlib.h>

#include "common/base/memory.h"
#include "common/net/nng/link_url.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_secret) text = km_secret_copy((km_span){data, size});
    km_link_url first, second;
    if (km_link_url_parse((const char *)text.data, &first).code == KM_OK &&
        (km_link_url_parse(first.text, &second).code != KM_OK || strcmp(first.host, second.host) != 0 ||
         (first.port == 0) != (first.scheme == KM_LINK_IPC)))
        abort();
    return 0;
}
