// The URLs of links: reading them, and finding the addresses behind their names.
#pragma once

#include "common/base/span.h"

typedef enum { KM_LINK_IPC, KM_LINK_TCP, KM_LINK_TLS } km_link_scheme;
enum { KM_LINK_URL_SIZE = 288, KM_LINK_MAX_URLS = 64, KM_LINK_MAX_ADDRESSES = 64 };

typedef struct {
    char text[KM_LINK_URL_SIZE];
    km_link_scheme scheme;
    char host[256]; // Without brackets, or the path of a Unix socket.
    uint16_t port;
    bool has_name; // The host must be looked up.
} km_link_url;

// A numeric URL for each address of a name. Given the name itself, nng would try only its first address.
typedef struct {
    size_t count;
    char urls[KM_LINK_MAX_ADDRESSES][128];
} km_link_addresses;

KM_RESULT km_link_url_parse(const char *text, km_link_url *out);
// Blocks if the URL has a name. Plain TCP to or from anywhere but loopback is refused.
KM_RESULT km_link_url_resolve(const km_link_url *url, km_link_addresses *out);
// Refuses TLS without a certificate, and a Unix socket whose path another kind of file has.
KM_RESULT km_link_url_check_to_listen(const km_link_url *url, bool has_certificate);
