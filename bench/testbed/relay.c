// The relay. Only database queries pass through it, never the calls that are being measured, so its writes may block.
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
#include "common/system/process.h"

enum { MAX_SOCKETS = KM_MAX_RELAY_LISTENERS + 512, STOP_CHECK_MS = 100 };
// Below the ports that the kernel gives to outgoing connections, one of which could take ours before its server starts.
enum { FIRST_PORT = 12000, PORT_COUNT = 20000 };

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
    // They are given out in turn, from a random start, so that none is given twice before its server listens.
    static unsigned turn;
    if (turn == 0)
        km_random((uint8_t *)&turn, sizeof turn);
    for (int tries = 0; tries < PORT_COUNT; tries++) {
        int fd = -1;
        *out = FIRST_PORT + turn++ % PORT_COUNT;
        if (km_loopback_listen(out, &fd).code == KM_OK) {
            close(fd);
            return KM_SUCCESS;
        }
    }
    return km_fail(KM_UNAVAILABLE, "found no free port on 127.0.0.1");
}

// Closes both ends of the connection that this socket belongs to.
static void hang_up(km_relay *relay, size_t index) {
    size_t first = index - index % 2;
    for (size_t end = first; end < first + 2; end++) {
        close(relay->sockets[end].fd);
        relay->sockets[end] = (struct pollfd){.fd = -1};
    }
}

static void accept_connection(km_relay *relay, int listener) {
    int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    size_t index = KM_MAX_RELAY_LISTENERS;
    while (index < MAX_SOCKETS && relay->sockets[index].fd >= 0)
        index += 2;
    if (index == MAX_SOCKETS) {
        close(client);
        return;
    }

    int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    relay->sockets[index] = (struct pollfd){.fd = client, .events = POLLIN};
    relay->sockets[index + 1] = (struct pollfd){.fd = server, .events = POLLIN};
    struct sockaddr_in address = loopback(relay->port);
    if (setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
        setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
        connect(server, (struct sockaddr *)&address, sizeof address) != 0)
        hang_up(relay, index);
}

static void forward(km_relay *relay, size_t index) {
    uint8_t bytes[16 << 10];
    ssize_t len = read(relay->sockets[index].fd, bytes, sizeof bytes);
    int other_end = relay->sockets[index ^ 1].fd;
    if (len <= 0 || km_write_all(other_end, (km_span){bytes, (size_t)len}, "a query").code != KM_OK)
        hang_up(relay, index);
}

static void *run(void *context) {
    km_relay *relay = context;
    while (!relay->stop) {
        if (poll(relay->sockets, MAX_SOCKETS, STOP_CHECK_MS) <= 0)
            continue;
        for (size_t index = 0; index < MAX_SOCKETS; index++) {
            if (relay->sockets[index].revents && index < KM_MAX_RELAY_LISTENERS)
                accept_connection(relay, relay->sockets[index].fd);
            else if (relay->sockets[index].revents)
                forward(relay, index);
        }
    }
    for (size_t index = KM_MAX_RELAY_LISTENERS; index < MAX_SOCKETS; index += 2)
        hang_up(relay, index);
    return NULL;
}

km_status km_relay_start(const int *listeners, size_t count, unsigned port, km_relay **out) {
    km_relay *relay = KM_NEW(km_relay);
    relay->port = port;
    for (size_t index = 0; index < MAX_SOCKETS; index++)
        relay->sockets[index] = (struct pollfd){.fd = index < count ? listeners[index] : -1, .events = POLLIN};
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
