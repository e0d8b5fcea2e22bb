// Making the namespaces. A namespace belongs to a thread, and children inherit it, so the calling thread enters one,
// runs `ip` or starts a server, and returns to its own.
#include "bench/testbed/network.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

// 198.18.0.0/15 is set aside for benchmarks (RFC 2544).
#define BENCHMARK_RANGE UINT32_C(0xc6120000)
#define SUBNET_MASK UINT32_C(0xffffff00)

static int current_namespace(void) {
    return open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
}

static void enter_namespace(int space) {
    if (setns(space, CLONE_NEWNET) != 0)
        km_panic("cannot enter a network namespace that the bench holds open");
}

static KM_RESULT make_namespace(int home, int *out) {
    if (home < 0 || unshare(CLONE_NEWNET) != 0)
        return km_fail(KM_UNSUPPORTED, "cannot make a network namespace (%s); run as root", strerror(errno));
    *out = current_namespace();
    enter_namespace(home);
    return *out >= 0 ? KM_SUCCESS : km_fail(KM_INTERNAL, "cannot open a new network namespace");
}

km_status km_network_check(void) {
    int home = current_namespace(), probe = -1;
    km_status status = make_namespace(home, &probe);
    close(probe);
    close(home);
    KM_TRY(status);
    return km_program_require("ip", "iproute2");
}

static KM_RESULT run_in(const km_network *network, int space, const char *const *words) {
    enter_namespace(space);
    km_status status = km_child_run(words, NULL);
    enter_namespace(network->home);
    return status;
}

// The third byte of a subnet that no interface of this host is in.
static KM_RESULT choose_subnet(unsigned *out) {
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) != 0)
        return km_fail(KM_INTERNAL, "cannot list the network interfaces: %s", strerror(errno));
    bool taken = true;
    for (unsigned i = 0; i < 256 && taken; i++) {
        *out = ((unsigned)getpid() + i) % 256;
        taken = false;
        for (const struct ifaddrs *item = interfaces; item; item = item->ifa_next) {
            if (!item->ifa_addr || !item->ifa_netmask || item->ifa_addr->sa_family != AF_INET)
                continue;
            uint32_t address = ntohl(((struct sockaddr_in *)(void *)item->ifa_addr)->sin_addr.s_addr);
            uint32_t mask = ntohl(((struct sockaddr_in *)(void *)item->ifa_netmask)->sin_addr.s_addr) & SUBNET_MASK;
            taken = taken || (address & mask) == ((BENCHMARK_RANGE | *out << 8) & mask);
        }
    }
    freeifaddrs(interfaces);
    return taken ? km_fail(KM_UNSUPPORTED, "this host already uses the addresses 198.18.0.0/16") : KM_SUCCESS;
}

// Gives a namespace an interface whose other end is a port of the bridge.
static KM_RESULT attach_to_bridge(km_network *network, int space, const char *name, const char *address) {
    km_arena *arena = &network->arena;
    const char *bridge = km_arena_printf(arena, "/proc/%d/fd/%d", (int)getpid(), network->bridge);
    const char *port = km_arena_printf(arena, "port%d", space);
    KM_TRY(run_in(network, space,
                  KM_WORDS("ip", "link", "add", name, "type", "veth", "peer", "name", port, "netns", bridge)));
    KM_TRY(run_in(network, network->bridge, KM_WORDS("ip", "link", "set", port, "master", "switch", "up")));
    KM_TRY(run_in(network, space,
                  KM_WORDS("ip", "address", "add", km_arena_printf(arena, "%s/24", address), "dev", name)));
    return run_in(network, space, KM_WORDS("ip", "link", "set", name, "up"));
}

static KM_RESULT add_host(km_network *network, unsigned subnet, unsigned database_port) {
    size_t host = network->host_count;
    KM_TRY(make_namespace(network->home, &network->hosts[host]));
    network->database_listeners[network->host_count++] = -1;
    network->addresses[host] = km_arena_printf(&network->arena, "198.18.%u.%zu", subnet, host + 1);
    KM_TRY(attach_to_bridge(network, network->hosts[host], "eth0", network->addresses[host]));
    KM_TRY(run_in(network, network->hosts[host], KM_WORDS("ip", "link", "set", "lo", "up")));
    enter_namespace(network->hosts[host]);
    km_status status = km_loopback_listen(&database_port, &network->database_listeners[host]);
    enter_namespace(network->home);
    return status;
}

static KM_RESULT find_database_port(km_testbed *base, unsigned *out) {
    static const char host[] = "@127.0.0.1:";
    const char *url = km_testbed_variable(base, "KEYMILL_DATABASE_URL"), *found = url ? strstr(url, host) : NULL;
    *out = found ? (unsigned)strtoul(found + strlen(host), NULL, 10) : 0;
    return *out ? KM_SUCCESS : km_fail(KM_INTERNAL, "the cluster's database is not on a loopback port");
}

km_status km_network_new(km_testbed *base, size_t host_count, km_network **out) {
    KM_AUTO_PTR(km_network) network = KM_NEW(km_network);
    network->home = current_namespace();
    network->bridge = -1;
    unsigned subnet = 0, database_port = 0;
    KM_TRY(choose_subnet(&subnet));
    KM_TRY(find_database_port(base, &database_port));

    KM_TRY(make_namespace(network->home, &network->bridge));
    KM_TRY(run_in(network, network->bridge, KM_WORDS("ip", "link", "add", "switch", "up", "type", "bridge")));
    KM_TRY(attach_to_bridge(network, network->home, km_arena_printf(&network->arena, "kmbench%u", subnet),
                            km_arena_printf(&network->arena, "198.18.%u.254", subnet)));

    while (network->host_count < KM_MIN(host_count, KM_MAX_RELAY_LISTENERS))
        KM_TRY(add_host(network, subnet, database_port));
    KM_TRY(km_relay_start(network->database_listeners, network->host_count, database_port, &network->relay));
    *out = network;
    network = NULL;
    return KM_SUCCESS;
}

km_status km_network_spawn(const km_network *network, size_t host, km_testbed *testbed, km_server_role role,
                           const km_child_spec *spec) {
    enter_namespace(network->hosts[host]);
    km_status status = km_testbed_spawn(testbed, role, spec);
    enter_namespace(network->home);
    return status;
}

void km_network_free(km_network **network) {
    km_network *self = *network;
    if (!self)
        return;
    km_relay_free(&self->relay);
    for (size_t host = 0; host < self->host_count; host++) {
        close(self->database_listeners[host]);
        close(self->hosts[host]);
    }
    close(self->bridge);
    close(self->home);
    km_arena_free(&self->arena);
    free(self);
    *network = NULL;
}
