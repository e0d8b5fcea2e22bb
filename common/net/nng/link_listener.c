// The listeners of link.h.
#include <stdlib.h>

#include "common/base/memory.h"
#include "common/net/nng/link_socket.h"
#include "common/net/nng/link_url.h"
#include "common/net/nng/tls_engine.h"

struct km_listener {
    km_link_socket *socket;
};

static KM_RESULT listen_on(km_listener *listener, const km_listener_config *config, const char *text) {
    km_link_url url;
    km_link_addresses addresses;
    KM_TRY(km_link_url_parse(text, &url));
    KM_TRY(km_link_url_check_to_listen(&url, config->tls != NULL));
    KM_TRY(km_link_url_resolve(&url, &addresses));
    nng_tls_config *tls = NULL;
    if (url.scheme == KM_LINK_TLS)
        KM_TRY(km_tls_engine_config(config->tls, NULL, &tls));
    km_status status = km_link_socket_listen(listener->socket, addresses.urls[0], tls);
    if (tls)
        nng_tls_config_free(tls);
    return status;
}

km_status km_listener_open(const km_listener_config *config, const km_link_events *events, km_listener **out) {
    km_listener *listener = KM_NEW(km_listener);
    km_link_socket_config socket = {.listens = true, .events = *events};
    km_status status = km_link_socket_open(&socket, &listener->socket);
    // *out is set before listening starts, because an event may send through it before this function returns.
    *out = listener;
    for (const char *const *url = config->urls; *url && status.code == KM_OK; url++)
        status = listen_on(listener, config, *url);
    if (status.code != KM_OK)
        km_listener_free(out);
    return status;
}

void km_listener_send(km_listener *listener, uint32_t peer, const km_span *parts, size_t part_count) {
    km_link_socket_send(listener->socket, peer, parts, part_count);
}

void km_listener_admit(km_listener *listener, uint32_t peer) {
    (void)listener; // A pipe's id is unique in the process.
    km_tls_engine_admit((nng_pipe){peer});
}

void km_listener_drop(km_listener *listener, uint32_t peer) {
    km_link_socket_drop(listener->socket, peer);
}

void km_listener_free(km_listener **listener) {
    if (!*listener)
        return;
    if ((*listener)->socket)
        km_link_socket_linger((*listener)->socket);
    km_link_socket_free(&(*listener)->socket);
    free(*listener);
    *listener = NULL;
}
