// Opens listening sockets, and names their peers.
#pragma once

#include <sys/socket.h>

#include "common/base/status.h"

enum { KM_PEER_NAME_SIZE = 56 };

// `address` is "HOST:PORT", "[IPV6]:PORT", ":PORT" for every interface, or "unix:PATH". A Unix socket is made
// owner-only, and replaces one that nobody listens on. The descriptor does not block.
KM_RESULT km_listen(const char *address, bool loopback_only, int *out);
// Closes the socket, and removes its file if it has one.
void km_listen_close(int fd);
// "HOST:PORT", or "unix".
void km_peer_name(const struct sockaddr_storage *peer, char out[KM_PEER_NAME_SIZE]);
