#include "client/kmsctl/dev/servers.h"

#include <signal.h>
#include <unistd.h>

#include "client/kmsctl/dev/ports.h"
#include "client/kmsctl/dev/processes.h"
#include "common/base/clock.h"

enum { STOP_GRACE_MS = 25000, STATUS_TIMEOUT_MS = 1000, PORT_RETRIES = 3, MAX_COORDINATORS = 16 };
#define COORDINATOR_KIND (&km_dev_kinds[0])

typedef struct {
    const km_dev_kind *kind;
    unsigned number;
    const char *name;
    pid_t pid;
    unsigned starts; // By this run.
} server;

typedef struct {
    km_dev *dev;
    server *servers;
    size_t count;
    km_client *clients[MAX_COORDINATORS];
    int64_t deadline_us;
} startup;

static void startup_free(startup *run) {
    for (size_t i = 0; i < MAX_COORDINATORS; i++)
        km_client_free(&run->clients[i]);
}

static unsigned count_of(const km_dev *dev, const km_dev_kind *kind) {
    return KM_MIN(km_dev_setting_number(dev, kind->count_option), KM_DEV_MAX_PROCESSES);
}

static void list_servers(startup *run) {
    size_t total = 0;
    for (const km_dev_kind *kind = km_dev_kinds; kind->name; kind++)
        total += count_of(run->dev, kind);
    run->servers = KM_ARENA_NEW(&run->dev->cli->arena, server, total);
    for (const km_dev_kind *kind = km_dev_kinds; kind->name; kind++)
        for (unsigned number = 1; number <= count_of(run->dev, kind); number++)
            run->servers[run->count++] =
                (server){.kind = kind, .number = number, .name = km_dev_text(run->dev, "%s-%u", kind->name, number)};
}

// If a server that this run started has ended, that is a failure, unless another program took its port in between.
static KM_RESULT ensure_running(startup *run, server *one) {
    km_dev *dev = run->dev;
    one->pid = km_daemon_pid(dev->dir, one->name);
    if (one->pid)
        return KM_SUCCESS;
    if (one->starts > 0 &&
        (one->starts > PORT_RETRIES || !strstr(km_daemon_log_tail(dev->dir, one->name, &dev->cli->arena), " in use")))
        return km_daemon_failed(dev->dir, one->name, "ended as it started");

    km_daemon daemon = {.dir = dev->dir, .name = one->name};
    KM_TRY(one->kind->describe(dev, one->number, &daemon));
    KM_TRY(km_dev_save(dev));
    if (!one->kind->is_worker && one->number <= MAX_COORDINATORS)
        km_client_free(&run->clients[one->number - 1]); // Its port may be new.
    one->starts++;
    KM_TRY(km_daemon_start(&daemon, &one->pid));
    // It waits for the socket, because a process that dialled too early would pause before its next try.
    while (daemon.socket_path && access(daemon.socket_path, F_OK) != 0 && km_daemon_pid(dev->dir, one->name) &&
           km_now_us() < run->deadline_us)
        km_daemon_pause();
    return KM_SUCCESS;
}

static bool is_serving(const Pb__GetClusterStatusResponse *status, const server *one, unsigned coordinators) {
    for (size_t i = 0; !one->kind->is_worker && i < status->n_coordinators; i++)
        if (status->coordinators[i]->pid == (uint32_t)one->pid)
            return status->coordinators[i]->database_reachable;
    for (size_t i = 0; one->kind->is_worker && i < status->n_workers; i++)
        if (status->workers[i]->pid == (uint32_t)one->pid)
            return status->workers[i]->coordinators >= coordinators &&
                   strcmp(status->workers[i]->state, "unhealthy") != 0;
    return false;
}

static KM_RESULT ask_coordinator(startup *run, unsigned number, const char *token, const server **late) {
    km_dev *dev = run->dev;
    km_client **client = &run->clients[number - 1];
    if (!*client) {
        km_client_config config = KM_CLIENT_CONFIG_INIT;
        config.address = km_dev_text(dev, "tcp://%s", km_dev_coordinator_address(dev, number, "nng"));
        config.token = token;
        config.timeout_ms = STATUS_TIMEOUT_MS;
        KM_TRY(km_client_open_with(&config, client));
    }

    KM_AUTO(km_arena) arena = {0};
    Pb__GetClusterStatusRequest request = PB__GET_CLUSTER_STATUS_REQUEST__INIT;
    Pb__GetClusterStatusResponse *status;
    KM_TRY(km_rpc(*client, KM_METHOD_GET_CLUSTER_STATUS, &request, &arena, &status));

    unsigned workers = 0;
    for (const server *one = run->servers; one < run->servers + run->count; one++) {
        if (one->kind->is_worker)
            workers++;
        else if (one->kind != COORDINATOR_KIND)
            continue;
        if (!is_serving(status, one, count_of(dev, COORDINATOR_KIND))) {
            *late = one;
            return km_fail(KM_UNAVAILABLE, "it is not among the cluster's ready processes");
        }
    }

    // A killed coordinator's workers stay listed for a while, so the list does not show that they have come back.
    if (status->n_coordinators == 0 || status->coordinators[0]->workers < workers)
        return km_fail(KM_UNAVAILABLE, "not every worker has joined it");
    if (strcmp(status->coordinators[0]->state, "starting") == 0)
        return km_fail(KM_UNAVAILABLE, "%s", status->coordinators[0]->detail);
    return KM_SUCCESS;
}

// On failure *late is the server that is not ready yet.
static KM_RESULT check_all(startup *run, const char *token, const server **late) {
    for (unsigned number = 1; number <= KM_MIN(count_of(run->dev, COORDINATOR_KIND), MAX_COORDINATORS); number++) {
        *late = &run->servers[number - 1];
        if (!km_dev_port_answers(km_dev_coordinator_port(run->dev, number, "nng")))
            return km_fail(KM_UNAVAILABLE, "its port is closed");
        if (km_dev_has_workers(run->dev))
            KM_TRY(ask_coordinator(run, number, token, late));
    }
    return KM_SUCCESS;
}

km_status km_dev_servers_start(km_dev *dev, const char *token) {
    KM_AUTO(startup) run = {.dev = dev, .deadline_us = km_now_us() + KM_DEV_START_TIMEOUT_MS * KM_US_PER_MS};
    list_servers(&run);
    for (;;) {
        for (size_t i = 0; i < run.count; i++)
            KM_TRY(ensure_running(&run, &run.servers[i]));
        const server *late = NULL;
        km_status status = check_all(&run, token, &late);
        if (status.code == KM_OK || status.code == KM_UNAUTHENTICATED)
            return status;
        if (km_now_us() > run.deadline_us)
            return km_daemon_failed(dev->dir, late->name, km_dev_text(dev, "does not serve (%.100s)", status.message));
        usleep(20000);
    }
}

static KM_RESULT stop_kind(km_dev *dev, const km_dev_kind *kind, unsigned first) {
    KM_AUTO(km_arena) names = {0};
    for (unsigned number = first; number <= KM_DEV_MAX_PROCESSES; number++)
        km_daemon_signal(dev->dir, km_arena_printf(&names, "%s-%u", kind->name, number), SIGTERM);
    for (unsigned number = first; number <= KM_DEV_MAX_PROCESSES; number++)
        KM_TRY(km_daemon_await_end(dev->dir, km_arena_printf(&names, "%s-%u", kind->name, number), STOP_GRACE_MS));
    return KM_SUCCESS;
}

km_status km_dev_servers_stop(km_dev *dev, km_dev_selection which) {
    size_t kinds = 0;
    while (km_dev_kinds[kinds].name)
        kinds++;
    while (kinds > 0) {
        const km_dev_kind *kind = &km_dev_kinds[--kinds];
        if (which != KM_DEV_WORKERS || kind->is_worker)
            KM_TRY(stop_kind(dev, kind, which == KM_DEV_SURPLUS ? count_of(dev, kind) + 1 : 1));
    }
    return KM_SUCCESS;
}
