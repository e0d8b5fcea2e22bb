#include "common/net/nng/link_url.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>

static const char *const prefixes[] = {
    [KM_LINK_IPC] = "ipc://", [KM_LINK_TCP] = "tcp://", [KM_LINK_TLS] = "tls+tcp://"};

static KM_RESULT malformed(const char *text) {
    return km_fail(KM_INVALID,
                   "'%.128s' is not an address; write tls+tcp://HOST:PORT, tcp://127.0.0.1:PORT or ipc://PATH", text);
}

// Reads "HOST:PORT" or "[IPV6]:PORT". An empty host, or "*", is every IPv4 interface.
static bool take_host_and_port(km_span rest, km_link_url *url) {
    bool bracketed = km_span_starts_with(rest, "[");
    km_span host;
    if (bracketed) {
        rest = km_span_from(rest, 1);
        host = km_span_split(&rest, ']');
        if (!km_span_starts_with(rest, ":"))
            return false;
        rest = km_span_from(rest, 1);
    } else {
        host = km_span_split(&rest, ':');
    }

    uint64_t port = 0;
    if (!km_span_to_u64(rest, &port) || port == 0 || port > UINT16_MAX)
        return false;
    url->port = (uint16_t)port;

    if (host.len == 0 || km_span_is(host, "*"))
        host = km_span_of("0.0.0.0");
    if (!km_span_to_text(host, url->host, sizeof url->host))
        return false;
    struct in6_addr address;
    url->has_name = inet_pton(bracketed ? AF_INET6 : AF_INET, url->host, &address) != 1;
    return !(bracketed && url->has_name);
}

km_status km_link_url_parse(const char *text, km_link_url *out) {
    km_span whole = km_span_trim(km_span_of(text));
    km_link_url url = {0};
    while (url.scheme < KM_COUNT(prefixes) && !km_span_starts_with(whole, prefixes[url.scheme]))
        url.scheme++;
    if (url.scheme == KM_COUNT(prefixes) || !km_span_to_text(whole, url.text, sizeof url.text))
        return malformed(text);
    km_span rest = km_span_from(whole, strlen(prefixes[url.scheme]));
    size_t path_size = sizeof((struct sockaddr_un){0}.sun_path);
    if (rest.len == 0 || (url.scheme != KM_LINK_IPC && !take_host_and_port(rest, &url)))
        return malformed(text);
    if (url.scheme == KM_LINK_IPC && !km_span_to_text(rest, url.host, path_size))
        return km_fail(KM_INVALID, "the path of a Unix socket has at most %zu bytes: %.160s", path_size - 1, text);
    *out = url;
    return KM_SUCCESS;
}

static bool is_loopback(const struct addrinfo *entry) {
    if (entry->ai_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)entry->ai_addr)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)entry->ai_addr)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

// One family only, so that a host with both is dialled once. The resolver puts the one that has a route first.
static int family_to_use(const struct addrinfo *found) {
    int first = found->ai_family;
    for (const struct addrinfo *entry = found; entry; entry = entry->ai_next)
        if (entry->ai_family == AF_INET && is_loopback(entry))
            return AF_INET;
    return first;
}

static KM_RESULT list_addresses(const km_link_url *url, const struct addrinfo *found, km_link_addresses *out) {
    int family = family_to_use(found);
    out->count = 0;
    for (const struct addrinfo *entry = found; entry && out->count < KM_LINK_MAX_ADDRESSES; entry = entry->ai_next) {
        char host[INET6_ADDRSTRLEN];
        if (entry->ai_family != family ||
            getnameinfo(entry->ai_addr, entry->ai_addrlen, host, sizeof host, NULL, 0, NI_NUMERICHOST) != 0)
            continue;
        if (url->scheme == KM_LINK_TCP && !is_loopback(entry))
            return km_fail(KM_INVALID, "%.128s is not on loopback, so it needs TLS: use tls+tcp://", url->text);
        snprintf(out->urls[out->count++], sizeof out->urls[0], family == AF_INET6 ? "%s[%s]:%u" : "%s%s:%u",
                 prefixes[url->scheme], host, url->port);
    }
    return out->count > 0 ? KM_SUCCESS : km_fail(KM_UNAVAILABLE, "%.128s has no usable address", url->text);
}

km_status km_link_url_resolve(const km_link_url *url, km_link_addresses *out) {
    if (url->scheme == KM_LINK_IPC) {
        bool fits = km_span_to_text(km_span_of(url->text), out->urls[0], sizeof out->urls[0]);
        out->count = fits ? 1 : 0;
        return KM_SUCCESS;
    }
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = url->has_name ? 0 : AI_NUMERICHOST};
    struct addrinfo *found = NULL;
    int error = getaddrinfo(url->host, NULL, &hints, &found);
    if (error)
        return km_fail(KM_UNAVAILABLE, "cannot resolve the name in %.128s: %s", url->text, gai_strerror(error));
    km_status status = list_addresses(url, found, out);
    freeaddrinfo(found);
    return status;
}

km_status km_link_url_check_to_listen(const km_link_url *url, bool has_certificate) {
    struct stat file;
    if (url->scheme == KM_LINK_TLS && !has_certificate)
        return km_fail(KM_INVALID, "%.128s needs a certificate and its key; 'kmsctl pki' makes them", url->text);
    // nng would take any file for a dead socket, and delete it.
    if (url->scheme == KM_LINK_IPC && lstat(url->host, &file) == 0 && !S_ISSOCK(file.st_mode))
        return km_fail(KM_EXISTS, "cannot listen on %.128s: a file that is not a socket is there", url->text);
    return KM_SUCCESS;
}
