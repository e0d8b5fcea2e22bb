#include "client/kmsctl/dev/ports.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/kmsctl/cli/output.h"
#include "common/system/process.h"

// Below the ports that the kernel gives to outgoing connections, which could take ours while a server is down.
enum { FIRST_PORT = 12000, PORT_COUNT = 18000, PORT_TRIES = 200 };

static struct sockaddr_in loopback(unsigned port) {
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static bool is_free(unsigned port) {
    struct sockaddr_in address = loopback(port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
    if (fd < 0)
        return false;
    bool bound = setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                 bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
    close(fd);
    return bound;
}

bool km_dev_port_answers(unsigned port) {
    struct sockaddr_in address = loopback(port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return false;
    // On loopback the handshake is over when the first call returns, and the second tells how it went.
    bool connected = connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ||
                     (errno == EINPROGRESS && connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    close(fd);
    return connected;
}

km_status km_dev_claim_port(km_dev *dev, const char *setting, unsigned *out) {
    unsigned kept = km_dev_setting_number(dev, setting);
    *out = kept;
    if (kept && is_free(kept))
        return KM_SUCCESS;

    for (int tries = 0; tries < PORT_TRIES; tries++) {
        uint32_t random;
        km_random((uint8_t *)&random, sizeof random);
        *out = FIRST_PORT + random % PORT_COUNT;
        const char *text = km_cli_number(dev->cli, *out);
        // A setting may promise the port to a server that is down.
        if (km_dev_has_value(dev, text) || !is_free(*out))
            continue;
        if (kept)
            km_cli_say("Port %u is taken, so %s is now %u. Read %s/env again.", kept, setting, *out, dev->dir);
        km_dev_set(dev, setting, text);
        return KM_SUCCESS;
    }
    return km_fail(KM_UNAVAILABLE, "found no free port on 127.0.0.1: %m");
}
