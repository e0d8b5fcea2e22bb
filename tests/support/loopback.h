// Loopback sockets for tests, and waiting for what other threads do.
#pragma once

#include <netinet/in.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "tests/support/unit.h"

#define WAIT_FOR(condition)                                                                   \
    for (int64_t give_up_ = km_now_us() + 30 * KM_US_PER_SECOND; !(condition); usleep(500)) { \
        if (km_now_us() > give_up_)                                                           \
            FAIL("still not true after 30 s: %s", #condition);                                \
    }

// A listening socket on a port that the kernel chose.
static inline int test_listen(uint16_t *port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t len = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    // So that a server can take the port over although connections to it linger.
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, len) != 0 || listen(fd, 16) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &len) != 0)
        FAIL("cannot listen on loopback");
    *port = ntohs(address.sin_port);
    return fd;
}

static inline uint16_t test_free_port(void) {
    uint16_t port = 0;
    close(test_listen(&port));
    return port;
}

static inline int test_connect(uint16_t port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        FAIL("cannot connect to port %u", port);
    return fd;
}
