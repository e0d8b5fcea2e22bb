// Starting a server group's processes, and waiting for them.
#include "bench/testbed/server_group.h"

#include <sched.h>

#include "bench/process/interrupt.h"
#include "bench/process/progress.h"
#include "bench/testbed/machine.h"
#include "common/base/clock.h"

#define SERVER_NAME "coordinator"
enum { MAX_WORDS = 32, START_SECONDS = 120 };

typedef struct {
    const km_server_group_spec *spec;
    km_testbed *testbed;
    km_buffer client_urls, worker_urls, transit_addresses, grpc_addresses;
} builder;

typedef struct {
    const char *words[MAX_WORDS];
    size_t count;
} command;

#define TEXT(self, ...) km_arena_printf(&(self)->testbed->arena, __VA_ARGS__)
#define ADD(line, ...) add_words(line, KM_WORDS(__VA_ARGS__))

static void builder_free(builder *self) {
    km_buffer_free(&self->client_urls);
    km_buffer_free(&self->worker_urls);
    km_buffer_free(&self->transit_addresses);
    km_buffer_free(&self->grpc_addresses);
    km_testbed_free(&self->testbed);
}

static void add_words(command *line, const char *const *words) {
    while (*words && line->count < MAX_WORDS - 1)
        line->words[line->count++] = *words++;
}

static const char *file(builder *self, const char *name) {
    return TEXT(self, "%s/%s", self->testbed->scratch, name);
}

static const char *add_to_list(km_buffer *list, const char *item) {
    km_buffer_printf(list, "%s%s", list->len ? "," : "", item);
    return item;
}

static KM_RESULT make_certificates(builder *self) {
    KM_AUTO(km_buffer) path = {0};
    const char *kmsctl = km_program_sibling("kmsctl", &path), *dir = self->testbed->scratch;
    KM_TRY(km_child_run(KM_WORDS(kmsctl, "pki", "init", "--dir", dir), NULL));
    KM_TRY(km_child_run(KM_WORDS(kmsctl, "pki", "issue", "coordinator", SERVER_NAME, "--dir", dir), NULL));
    return km_child_run(KM_WORDS(kmsctl, "pki", "issue", "worker", "worker", "--dir", dir), NULL);
}

// As in `kmsctl dev up`, workers take the cores from the last one down.
static int core_of(size_t number) {
    size_t cores = km_machine_cores();
    return km_machine_core(cores - 1 - number % cores);
}

static KM_RESULT spawn(builder *self, km_server_role role, size_t number, command *line, const char *const *variables) {
    const km_network *network = self->spec->network;
    km_child_spec child = {.words = line->words,
                           .variables = variables,
                           .log_path = file(self, TEXT(self, "%zu.log", self->testbed->child_count))};
    if (!network)
        return km_testbed_spawn(self->testbed, role, &child);
    ADD(line, "--node", TEXT(self, "node-%zu", number + 1));
    if (self->spec->card_arguments)
        return km_network_spawn(network, number, self->testbed, role, &child);

    // The child inherits this thread's affinity.
    cpu_set_t all, one;
    CPU_ZERO(&one);
    CPU_SET(core_of(number), &one);
    if (sched_getaffinity(0, sizeof all, &all) != 0 || sched_setaffinity(0, sizeof one, &one) != 0)
        return km_fail(KM_INTERNAL, "cannot give a node a core of its own");
    km_status status = km_network_spawn(network, number, self->testbed, role, &child);
    sched_setaffinity(0, sizeof all, &all);
    return status;
}

static KM_RESULT new_address(builder *self, size_t number, const char **out) {
    // Each host of a network is shared by the server groups on it, and by nothing else.
    static unsigned next_port_on_hosts = 7000;
    const km_network *network = self->spec->network;
    unsigned port = next_port_on_hosts++;
    if (!network)
        KM_TRY(km_free_port(&port));
    *out = TEXT(self, "%s:%u", network ? network->addresses[number] : "127.0.0.1", port);
    return KM_SUCCESS;
}

static KM_RESULT start_coordinator(builder *self, size_t number) {
    const char *clients = NULL, *transit = NULL, *grpc = NULL;
    KM_TRY(new_address(self, number, &clients));
    KM_TRY(new_address(self, number, &transit));
    KM_TRY(new_address(self, number, &grpc));
    KM_AUTO(km_buffer) path = {0};
    command line = {.words = {km_program_sibling("keymill-coordinator", &path)}, .count = 1};
    ADD(&line, "--vault-listen", add_to_list(&self->transit_addresses, transit));
    ADD(&line, "--grpc-listen", add_to_list(&self->grpc_addresses, grpc));
    if (self->spec->front_threads)
        ADD(&line, "--front-threads", TEXT(self, "%zu", self->spec->front_threads));
    if (self->spec->audit)
        ADD(&line, "--audit-dir", file(self, TEXT(self, "audit-%zu", number)));
    bool client_tls = self->spec->tls || self->spec->client_tls;
    ADD(&line, "--listen",
        add_to_list(&self->client_urls, TEXT(self, "%s://%s", client_tls ? "tls+tcp" : "tcp", clients)));
    if (client_tls)
        ADD(&line, "--tls-cert", file(self, SERVER_NAME ".crt"), "--tls-key", file(self, SERVER_NAME ".key"));
    if (self->spec->tls) {
        const char *workers = NULL;
        KM_TRY(new_address(self, number, &workers));
        ADD(&line, "--worker-listen", add_to_list(&self->worker_urls, TEXT(self, "tls+tcp://%s", workers)));
        ADD(&line, "--worker-ca", file(self, "worker-ca.crt"));
    } else {
        const char *socket = TEXT(self, "ipc://%s/%zu.sock", self->testbed->scratch, number);
        ADD(&line, "--worker-listen", add_to_list(&self->worker_urls, socket));
    }
    const char *database = km_testbed_variable(self->spec->base, "KEYMILL_DATABASE_URL");
    return spawn(self, KM_SERVER_COORDINATOR, number, &line, KM_WORDS(TEXT(self, "KEYMILL_DATABASE_URL=%s", database)));
}

static KM_RESULT start_worker(builder *self, size_t number) {
    const km_server_group_spec *spec = self->spec;
    KM_AUTO(km_buffer) path = {0};
    command line = {.words = {km_program_sibling("keymill-worker", &path)}, .count = 1};
    ADD(&line, "--coordinator", km_buffer_text(&self->worker_urls), "--root-key",
        TEXT(self, "%s/root.key", spec->base->dir));
    if (spec->tls) {
        ADD(&line, "--tls-cert", file(self, "worker.crt"), "--tls-key", file(self, "worker.key"));
        ADD(&line, "--tls-ca", file(self, "coordinator-ca.crt"), "--server-name", SERVER_NAME);
    }
    if (spec->fips)
        ADD(&line, "--fips");
    if (spec->card_arguments)
        add_words(&line, spec->card_arguments[number]);
    else
        ADD(&line, "--cpus", TEXT(self, "%d", core_of(number)));
    return spawn(self, KM_SERVER_WORKER, number, &line, NULL);
}

static bool all_workers_serve(const builder *self, const Pb__GetClusterStatusResponse *status) {
    size_t serving = 0;
    for (size_t i = 0; i < status->n_workers; i++) {
        const Pb__WorkerStatus *worker = status->workers[i];
        if (strcmp(worker->state, "ready") != 0 || worker->coordinators < self->spec->coordinators)
            continue;
        for (size_t child = 0; child < self->testbed->child_count; child++)
            if ((pid_t)worker->pid == self->testbed->children[child].pid)
                serving++;
    }
    return serving == self->spec->workers;
}

// The base testbed's coordinator knows of every process on the database, and answers while the group's own are
// starting.
static KM_RESULT await_workers(builder *self) {
    for (int64_t end_us = km_now_us() + START_SECONDS * KM_US_PER_SECOND; km_now_us() < end_us;) {
        for (size_t child = 0; child < self->testbed->child_count; child++)
            if (!km_child_running(&self->testbed->children[child]))
                return km_child_failure("a server", file(self, TEXT(self, "%zu.log", child)));
        KM_AUTO(km_arena) arena = {0};
        Pb__GetClusterStatusResponse *status = NULL;
        KM_TRY(km_testbed_status(self->spec->base, &arena, &status));
        if (all_workers_serve(self, status))
            return KM_SUCCESS;
        KM_TRY(km_pause(100 * KM_US_PER_MS));
    }
    return km_fail(KM_DEADLINE, "%zu workers did not all join their %zu coordinators within %d s", self->spec->workers,
                   self->spec->coordinators, START_SECONDS);
}

// In the form of the env file of `kmsctl dev up`.
static const char *write_variables(builder *self) {
    const char *token = km_testbed_variable(self->spec->base, "KEYMILL_TOKEN");
    return TEXT(self,
                "export KEYMILL_ADDR=%s\nexport KEYMILL_GRPC_ADDR=%s\nexport VAULT_ADDR=%s\n"
                "export KEYMILL_TOKEN=%s\nexport VAULT_TOKEN=%s\n",
                km_buffer_text(&self->client_urls), km_buffer_text(&self->grpc_addresses),
                km_buffer_text(&self->transit_addresses), token, token);
}

km_status km_server_group_start(const km_server_group_spec *spec, km_testbed **out) {
    km_progress_say("starting servers");
    KM_AUTO(builder) self = {.spec = spec, .testbed = KM_NEW(km_testbed)};
    KM_TRY(km_testbed_make_scratch(self.testbed));
    bool has_tls = spec->tls || spec->client_tls;
    if (has_tls)
        KM_TRY(make_certificates(&self));
    for (size_t i = 0; i < spec->coordinators; i++)
        KM_TRY(start_coordinator(&self, i));
    for (size_t i = 0; i < spec->workers; i++)
        KM_TRY(start_worker(&self, i));
    KM_TRY(await_workers(&self));

    self.testbed->env_text = write_variables(&self);
    self.testbed->ca_file = has_tls ? file(&self, "coordinator-ca.crt") : NULL;
    self.testbed->server_name = has_tls ? SERVER_NAME : NULL;
    KM_TRY(km_testbed_connect(self.testbed, &self.testbed->client));
    *out = self.testbed;
    self.testbed = NULL;
    return KM_SUCCESS;
}
