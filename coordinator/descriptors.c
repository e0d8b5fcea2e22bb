#include "coordinator/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/log.h"
#include "common/memory.h"
#include "coordinator/connection_gate.h"

enum {
    // Standard streams, event loops and listeners take about half. The rest is for audit files, certificates, the
    // database's password file and DNS look-ups.
    OWN_DESCRIPTORS = 48,
    MIN_CONNECTIONS_PER_PORT = 4,
};

static uint64_t descriptors_needed(const unsigned *wanted, size_t port_count, unsigned database_connections,
                                   unsigned max_per_port) {
    uint64_t total = OWN_DESCRIPTORS + database_connections;
    for (size_t i = 0; i < port_count; i++)
        total += KM_MIN(wanted[i], max_per_port) + KM_GATE_CLOSING_CONNECTIONS;
    return total;
}

km_status km_descriptors_share(const unsigned *wanted, size_t port_count, unsigned database_connections,
                               unsigned *max_per_port) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return km_fail(KM_INTERNAL, "cannot read the limit on file descriptors: %s", strerror(errno));
    // It fails where the hard limit is above what the kernel allows, and the soft limit then stands.
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;

    unsigned most = MIN_CONNECTIONS_PER_PORT;
    for (size_t i = 0; i < port_count; i++)
        most = KM_MAX(most, wanted[i]);
    uint64_t for_all = descriptors_needed(wanted, port_count, database_connections, most);
    uint64_t at_least = descriptors_needed(wanted, port_count, database_connections, MIN_CONNECTIONS_PER_PORT);
    if (limit.rlim_cur < at_least)
        return km_fail(KM_PRECONDITION,
                       "the limit of %llu file descriptors is too low: it needs %llu, and can use %llu; raise "
                       "'ulimit -n' or LimitNOFILE",
                       (unsigned long long)limit.rlim_cur, (unsigned long long)at_least, (unsigned long long)for_all);
    while (descriptors_needed(wanted, port_count, database_connections, most) > limit.rlim_cur)
        most--;
    if (limit.rlim_cur < for_all)
        km_log(KM_LOG_WARNING, "the limit on file descriptors lowers the number of connections", "limit",
               KM_LOG_NUMBER(limit.rlim_cur), "wanted", KM_LOG_NUMBER(for_all), "connections_per_port",
               KM_LOG_NUMBER(most));
    *max_per_port = most;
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
