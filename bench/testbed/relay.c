// The relay. Only queries pass through it, never the calls that are being measured, so it may write and wait.
#include "bench/testbed/relay.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/thread.h"
#include "common/system/file.h"

enum { MAX_SOCKETS = KM_MAX_RELAY_LISTENERS + 512, STOP_CHECK_MS = 100 };

struct km_relay {
    // The listeners, and from KM_MAX_RELAY_LISTENERS on, the two ends of each connection side by side. -1 is free.
    struct pollfd sockets[MAX_SOCKETS];
    unsigned port;
    atomic_bool stop;
    pthread_t thread;
};

static struct sockaddr_in loopback(unsigned port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

km_status km_loopback_listen(unsigned *port, int *out) {
    struct sockaddr_in address = loopback(*port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0) {
        km_status status = km_fail(KM_UNAVAILABLE, "cannot listen on loopback: %s", strerror(errno));
        close(fd);
        return status;
    }
    *port = ntohs(address.sin_port);
    *out = fd;
    return KM_SUCCESS;
}

km_status km_free_port(unsigned *out) {
    int fd = -1;
    *out = 0;
    KM_TRY(km_loopback_listen(out, &fd));
    close(fd);
    return KM_SUCCESS;
}

static void hang_up(km_relay *relay, size_t place) {
    for (size_t end = place & ~(size_t)1; end <= (place | 1); end++) {
        close(relay->sockets[end].fd);
        relay->sockets[end] = (struct pollfd){.fd = -1};
    }
}

static void admit(km_relay *relay, int listener) {
    int near = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    size_t place = KM_MAX_RELAY_LISTENERS;
    while (place < MAX_SOCKETS && relay->sockets[place].fd >= 0)
        place += 2;
    if (place == MAX_SOCKETS) {
        close(near);
        return;
    }
    int far = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    relay->sockets[place] = (struct pollfd){.fd = near, .events = POLLIN};
    relay->sockets[place + 1] = (struct pollfd){.fd = far, .events = POLLIN};
    struct sockaddr_in address = loopback(relay->port);
    if (setsockopt(near, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
        setsockopt(far, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
        connect(far, (struct sockaddr *)&address, sizeof address) != 0)
        hang_up(relay, place);
}

static void pass_on(km_relay *relay, size_t place) {
    uint8_t bytes[16 << 10];
    ssize_t len = read(relay->sockets[place].fd, bytes, sizeof bytes);
    if (len <= 0 || km_write_all(relay->sockets[place ^ 1].fd, (km_span){bytes, (size_t)len}, "a query").code != KM_OK)
        hang_up(relay, place);
}

static void *run(void *context) {
    km_relay *relay = context;
    while (!relay->stop) {
        if (poll(relay->sockets, MAX_SOCKETS, STOP_CHECK_MS) <= 0)
            continue;
        for (size_t place = 0; place < MAX_SOCKETS; place++) {
            if (relay->sockets[place].revents && place < KM_MAX_RELAY_LISTENERS)
                admit(relay, relay->sockets[place].fd);
            else if (relay->sockets[place].revents)
                pass_on(relay, place);
        }
    }
    for (size_t place = KM_MAX_RELAY_LISTENERS; place < MAX_SOCKETS; place += 2)
        hang_up(relay, place);
    return NULL;
}

km_status km_relay_start(const int *listeners, size_t count, unsigned port, km_relay **out) {
    km_relay *relay = KM_NEW(km_relay);
    relay->port = port;
    for (size_t place = 0; place < MAX_SOCKETS; place++)
        relay->sockets[place] = (struct pollfd){.fd = place < count ? listeners[place] : -1, .events = POLLIN};
    km_status status = km_thread_start("relay", run, relay, &relay->thread);
    if (status.code == KM_OK)
        *out = relay;
    else
        free(relay);
    return status;
}

void km_relay_free(km_relay **relay) {
    if (!*relay)
        return;
    (*relay)->stop = true;
    pthread_join((*relay)->thread, NULL);
    free(*relay);
    *relay = NULL;
}
