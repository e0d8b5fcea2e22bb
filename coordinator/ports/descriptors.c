#include "coordinator/ports/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/memory.h"
#include "coordinator/ports/connection_gate.h"

enum {
    // Standard streams, event loops, listeners and the client port's surplus take about half. The rest is for audit
    // files, certificates, the
    // database's password file and DNS look-ups.
    OWN_DESCRIPTORS = 48,
    MIN_CONNECTIONS_PER_PORT = 4,
    // Up to here all ports get the same. What is left goes to them in proportion to what more they want.
    EVEN_CONNECTIONS_PER_PORT = 256,
    // libcurl holds a connection and a pair of sockets to wake itself, and another pair while it resolves a name.
    DESCRIPTORS_PER_ISSUER_REQUEST = 5,
    // So requests to issuers get about a seventh of a low limit.
    LIMIT_PER_ISSUER_TASK = 64,
    LIMIT_PER_KEY_FETCH = 128,
    LIMIT_PER_ISSUER_WRITE = 256,
    MAX_ISSUER_WRITES = 8,
};

static unsigned part_of_limit(unsigned limit_per_one, unsigned least, unsigned most) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    unsigned count = (unsigned)KM_MIN(limit.rlim_cur / limit_per_one, most);
    return KM_MAX(count, least);
}

unsigned km_descriptors_issuer_tasks(void) {
    return part_of_limit(LIMIT_PER_ISSUER_TASK, 1, KM_MAX_ISSUER_TASKS);
}

unsigned km_descriptors_key_fetches(void) {
    return part_of_limit(LIMIT_PER_KEY_FETCH, 2, KM_MAX_KEY_FETCHES);
}

unsigned km_descriptors_issuer_writes(void) {
    return part_of_limit(LIMIT_PER_ISSUER_WRITE, 1, MAX_ISSUER_WRITES);
}

static uint64_t descriptors_needed(const km_port_share *ports, size_t port_count, unsigned set_aside,
                                   unsigned max_per_port) {
    uint64_t total = OWN_DESCRIPTORS + set_aside;
    for (size_t i = 0; i < port_count; i++)
        if (ports[i].wanted > 0)
            total += KM_MIN(ports[i].wanted, max_per_port) + KM_GATE_CLOSING_CONNECTIONS;
    return total;
}

km_status km_descriptors_share(km_port_share *ports, size_t port_count, unsigned set_aside) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return km_fail(KM_INTERNAL, "cannot read the limit on file descriptors: %s", strerror(errno));
    // It fails where the hard limit is above what the kernel allows, and the soft limit then stands.
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    set_aside += DESCRIPTORS_PER_ISSUER_REQUEST *
                 (km_descriptors_issuer_tasks() + km_descriptors_key_fetches() + km_descriptors_issuer_writes());

    uint64_t for_all = descriptors_needed(ports, port_count, set_aside, UINT_MAX);
    uint64_t at_least = descriptors_needed(ports, port_count, set_aside, MIN_CONNECTIONS_PER_PORT);
    if (limit.rlim_cur < at_least)
        return km_fail(KM_PRECONDITION,
                       "the limit of %llu file descriptors is too low: it needs %llu, and can use %llu; raise "
                       "'ulimit -n' or LimitNOFILE",
                       (unsigned long long)limit.rlim_cur, (unsigned long long)at_least, (unsigned long long)for_all);

    unsigned even = EVEN_CONNECTIONS_PER_PORT;
    while (descriptors_needed(ports, port_count, set_aside, even) > limit.rlim_cur)
        even--;
    uint64_t for_even = descriptors_needed(ports, port_count, set_aside, even);

    uint64_t left = KM_MIN(limit.rlim_cur, for_all) - for_even;
    uint64_t unmet = KM_MAX(for_all - for_even, 1);
    for (km_port_share *port = ports; port < ports + port_count; port++) {
        port->granted = KM_MIN(port->wanted, even);
        port->granted += (unsigned)((port->wanted - port->granted) * left / unmet);
        if (port->granted < port->wanted)
            km_log(KM_LOG_WARNING, "the limit on file descriptors lowers a port's number of connections", "port",
                   port->name, "connections", KM_LOG_NUMBER(port->granted), "limit", KM_LOG_NUMBER(limit.rlim_cur),
                   "wanted_limit", KM_LOG_NUMBER(for_all));
    }
    return KM_SUCCESS;
}

km_status km_descriptors_check(int open_fd) {
    int copy = fcntl(open_fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return km_fail(KM_UNAVAILABLE,
                       "it has no file descriptor left for a connection or a file (%s); raise its limit",
                       strerror(errno));
    close(copy);
    return KM_SUCCESS;
}
