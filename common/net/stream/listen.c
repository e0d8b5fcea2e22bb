#include "common/net/stream/listen.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/base/span.h"

#define UNIX_PREFIX "unix:"

static bool set_socket_options(int fd, sa_family_t family) {
    // Linux gives the file the socket's mode, so it is never open to all.
    if (family == AF_UNIX)
        return fchmod(fd, S_IRUSR | S_IWUSR) == 0;
    // Accepted sockets inherit the last three. Only keepalive finds an idle client whose host has gone.
    const int on = 1;
    // Otherwise the kernel takes megabytes for each client that does not read. No budget counts those, and yet they
    // count towards a container's limit. Bytes in flight are not limited, so this does not slow a long link.
    const int max_unsent_bytes = 256 << 10;
    return setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on) == 0 &&
           setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
           setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &max_unsent_bytes, sizeof max_unsent_bytes) == 0;
}

static KM_RESULT bind_and_listen(const struct sockaddr *where, socklen_t len, const char *address, int *out) {
    int fd = socket(where->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && set_socket_options(fd, where->sa_family) && bind(fd, where, len) == 0 &&
        listen(fd, SOMAXCONN) == 0) {
        *out = fd;
        return KM_SUCCESS;
    }
    km_status status = km_fail(KM_UNAVAILABLE, "cannot listen on %.128s: %s", address, strerror(errno));
    if (fd >= 0)
        close(fd);
    return status;
}

static bool is_dead_socket(const struct sockaddr_un *where) {
    struct stat file;
    if (lstat(where->sun_path, &file) != 0 || !S_ISSOCK(file.st_mode))
        return false;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return false;
    bool dead = connect(probe, (const struct sockaddr *)where, sizeof *where) != 0 && errno == ECONNREFUSED;
    close(probe);
    return dead;
}

static KM_RESULT listen_unix(const char *address, int *out) {
    km_span path = km_span_from(km_span_of(address), strlen(UNIX_PREFIX));
    if (km_span_starts_with(path, "///"))
        path = km_span_from(path, 2);
    struct sockaddr_un where = {.sun_family = AF_UNIX};
    if (path.len == 0 || !km_span_to_text(path, where.sun_path, sizeof where.sun_path))
        return km_fail(KM_INVALID, "the path in '%.128s' must have 1 to %zu bytes", address, sizeof where.sun_path - 1);
    if (is_dead_socket(&where))
        unlink(where.sun_path);
    return bind_and_listen((const struct sockaddr *)&where, sizeof where, address, out);
}

static bool is_loopback(const struct sockaddr *where) {
    if (where->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)where)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return where->sa_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)where)->sin6_addr);
}

static KM_RESULT resolve(const char *address, struct addrinfo **out) {
    const char *colon = strrchr(address, ':');
    km_span host = {(const uint8_t *)address, colon ? (size_t)(colon - address) : 0};
    if (host.len >= 2 && host.data[0] == '[' && host.data[host.len - 1] == ']')
        host = (km_span){host.data + 1, host.len - 2};
    char name[NI_MAXHOST];
    uint64_t port = 0;
    if (!colon || !km_span_to_u64(km_span_of(colon + 1), &port) || port > UINT16_MAX ||
        !km_span_to_text(host, name, sizeof name) || strchr(name, '/'))
        return km_fail(KM_INVALID, "'%.128s' is no address to listen on; write HOST:PORT, as in 127.0.0.1:8200",
                       address);

    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE | AI_NUMERICSERV};
    int error = getaddrinfo(name[0] ? name : NULL, colon + 1, &hints, out);
    if (error != 0)
        return km_fail(KM_INVALID, "cannot listen on %.128s: %s", address, gai_strerror(error));
    return KM_SUCCESS;
}

KM_RESULT km_listen(const char *address, bool loopback_only, int *out) {
    if (km_span_starts_with(km_span_of(address), UNIX_PREFIX))
        return listen_unix(address, out);
    struct addrinfo *found = NULL;
    KM_TRY(resolve(address, &found));
    km_status status =
        loopback_only && !is_loopback(found->ai_addr)
            ? km_fail(KM_INVALID, "%.128s is not a loopback address, so it needs TLS; give --tls-cert and --tls-key",
                      address)
            : bind_and_listen(found->ai_addr, found->ai_addrlen, address, out);
    freeaddrinfo(found);
    return status;
}

void km_listen_close(int fd) {
    struct sockaddr_un where = {0};
    socklen_t len = sizeof where;
    if (getsockname(fd, (struct sockaddr *)&where, &len) == 0 && where.sun_family == AF_UNIX)
        unlink(where.sun_path);
    close(fd);
}

void km_peer_name(const struct sockaddr_storage *peer, char out[KM_PEER_NAME_SIZE]) {
    char host[INET6_ADDRSTRLEN] = "";
    if (peer->ss_family == AF_INET) {
        const struct sockaddr_in *v4 = (const struct sockaddr_in *)peer;
        inet_ntop(AF_INET, &v4->sin_addr, host, sizeof host);
        snprintf(out, KM_PEER_NAME_SIZE, "%s:%u", host, ntohs(v4->sin_port));
    } else if (peer->ss_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)peer;
        inet_ntop(AF_INET6, &v6->sin6_addr, host, sizeof host);
        snprintf(out, KM_PEER_NAME_SIZE, "[%s]:%u", host, ntohs(v6->sin6_port));
    } else {
        snprintf(out, KM_PEER_NAME_SIZE, "unix");
    }
}
