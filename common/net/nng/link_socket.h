// What listeners and dialers share: a raw nng socket, its peers, and their events in order.
#pragma once

#include <nng/nng.h>
#include <nng/supplemental/tls/tls.h>

#include "common/net/nng/link.h"

typedef struct km_link_socket km_link_socket;

typedef struct {
    bool listens; // Raw REP. Otherwise raw REQ, which takes one connection in its life.
    km_link_events events;
} km_link_socket_config;

KM_RESULT km_link_socket_open(const km_link_socket_config *config, km_link_socket **out);
// `tls` is NULL for a URL without it.
KM_RESULT km_link_socket_listen(km_link_socket *link, const char *url, nng_tls_config *tls);
KM_RESULT km_link_socket_dial(km_link_socket *link, const char *url, nng_tls_config *tls);
void km_link_socket_send(km_link_socket *link, uint32_t peer, const km_span *parts, size_t part_count);
void km_link_socket_drop(km_link_socket *link, uint32_t peer);
// Gives what was sent a moment to leave, if there is a peer to take it.
void km_link_socket_linger(km_link_socket *link);
// Runs `left` for each peer. Not from an event.
void km_link_socket_free(km_link_socket **link);
// Starts nng, if that has not happened yet.
void km_link_start_nng(void);
