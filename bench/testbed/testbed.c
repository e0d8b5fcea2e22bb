// Starting and stopping clusters through kmsctl, as an operator would.
#include "bench/testbed/testbed.h"

#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/process/child.h"
#include "bench/process/interrupt.h"
#include "bench/process/progress.h"
#include "common/base/clock.h"
#include "common/system/file.h"

enum { MAX_WORDS = 64, COPY_SECONDS = 120 };

km_status km_testbed_make_scratch(km_testbed *testbed) {
    const char *parent = getenv("TMPDIR");
    char *path = km_arena_printf(&testbed->arena, "%s/keymill-bench-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(path))
        return km_fail(KM_INTERNAL, "cannot make the folder %s: %s", path, strerror(errno));
    testbed->scratch = path;
    return KM_SUCCESS;
}

static KM_RESULT dev_up(km_testbed *testbed, const km_testbed_spec *spec) {
    KM_AUTO(km_buffer) kmsctl = {0};
    km_arena *arena = &testbed->arena;
    const char *words[MAX_WORDS] = {
        km_program_sibling("kmsctl", &kmsctl),
        "dev",
        "up",
        km_arena_printf(arena, "--dir=%s", testbed->dir),
        km_arena_printf(arena, "--workers=%zu", KM_MAX(spec->workers, 1)),
        km_arena_printf(arena, "--coordinators=%zu", KM_MAX(spec->coordinators, 1)),
    };
    size_t count = 6;
    if (spec->fips)
        words[count++] = "--worker-arg=--fips";
    if (spec->front_threads)
        words[count++] = km_arena_printf(arena, "--coordinator-arg=--front-threads=%zu", spec->front_threads);
    if (spec->audit)
        words[count++] = km_arena_printf(arena, "--coordinator-arg=--audit-dir=%s/audit", testbed->dir);
    for (size_t i = 0; spec->arguments && spec->arguments[i] && count < MAX_WORDS - 1; i++)
        words[count++] = spec->arguments[i];
    return km_child_run(words, NULL);
}

km_status km_testbed_status(km_testbed *testbed, km_arena *arena, Pb__GetClusterStatusResponse **out) {
    Pb__GetClusterStatusRequest request = PB__GET_CLUSTER_STATUS_REQUEST__INIT;
    km_status status = km_rpc(testbed->client, KM_METHOD_GET_CLUSTER_STATUS, &request, arena, out);
    return status.code == KM_OK ? status : km_fail(status.code, "cannot get the cluster's status: %s", status.message);
}

static void add_process(km_testbed *testbed, km_server_role role, pid_t pid) {
    if (testbed->process_count < KM_MAX_TESTBED_PROCESSES)
        testbed->processes[testbed->process_count++] = (km_testbed_process){.pid = pid, .role = role};
}

static KM_RESULT list_processes(km_testbed *testbed) {
    KM_AUTO(km_arena) arena = {0};
    Pb__GetClusterStatusResponse *status = NULL;
    KM_TRY(km_testbed_status(testbed, &arena, &status));
    testbed->process_count = 0;
    for (size_t i = 0; i < status->n_coordinators; i++)
        add_process(testbed, KM_SERVER_COORDINATOR, (pid_t)status->coordinators[i]->pid);
    for (size_t i = 0; i < status->n_workers; i++)
        add_process(testbed, KM_SERVER_WORKER, (pid_t)status->workers[i]->pid);
    return KM_SUCCESS;
}

// Coordinators learn of each other through the database, a moment after they serve.
static KM_RESULT await_processes(km_testbed *testbed, size_t coordinators) {
    for (int tries = 0; tries < 100; tries++) {
        KM_TRY(list_processes(testbed));
        if (km_testbed_count(testbed, KM_SERVER_COORDINATOR) >= coordinators)
            return KM_SUCCESS;
        KM_TRY(km_pause(100000));
    }
    return km_fail(KM_UNAVAILABLE, "the cluster's status does not list its %zu coordinators", coordinators);
}

km_status km_testbed_await_cards(km_testbed *testbed, size_t wanted) {
    for (int64_t end_us = km_now_us() + COPY_SECONDS * KM_US_PER_SECOND; km_now_us() < end_us;) {
        KM_AUTO(km_arena) arena = {0};
        Pb__ListCardsRequest request = PB__LIST_CARDS_REQUEST__INIT;
        Pb__ListCardsResponse *list = NULL;
        KM_TRY(km_rpc(testbed->client, KM_METHOD_LIST_CARDS, &request, &arena, &list));

        size_t complete = 0;
        for (size_t i = 0; i < list->n_cards; i++)
            complete += list->cards[i]->keys > 0 && list->cards[i]->missing_keys == 0;
        if (complete == wanted)
            return KM_SUCCESS;
        KM_TRY(km_pause(KM_US_PER_SECOND / 4));
    }
    return km_fail(KM_DEADLINE, "the number of cards that serve the key did not come to %zu", wanted);
}

km_status km_testbed_start(const km_testbed_spec *spec, km_testbed **out) {
    KM_TRY(km_interrupt_check());
    km_progress_say("starting a cluster");
    KM_AUTO_PTR(km_testbed) testbed = KM_NEW(km_testbed);
    KM_TRY(km_testbed_make_scratch(testbed));
    // Under root, PostgreSQL runs as another user, who must be able to pass through.
    chmod(testbed->scratch, 0711);
    testbed->dir = km_arena_printf(&testbed->arena, "%s/dev", testbed->scratch);
    KM_TRY(dev_up(testbed, spec));

    KM_AUTO(km_buffer) env = {0};
    KM_TRY(km_file_read(km_arena_printf(&testbed->arena, "%s/env", testbed->dir), KM_KIB(64), &env));
    testbed->env_text = km_arena_text(&testbed->arena, km_buffer_span(&env));
    KM_TRY(km_testbed_connect(testbed, &testbed->client));
    KM_TRY(await_processes(testbed, spec->coordinators));
    *out = testbed;
    testbed = NULL;
    return KM_SUCCESS;
}

km_status km_testbed_attach(km_testbed **out) {
    KM_AUTO_PTR(km_testbed) testbed = KM_NEW(km_testbed);
    testbed->remote = true;
    KM_TRY(km_client_open(NULL, NULL, &testbed->client));
    KM_TRY(list_processes(testbed));
    *out = testbed;
    testbed = NULL;
    return KM_SUCCESS;
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about, (void)kind, (void)place;
    remove(path);
    return 0;
}

void km_testbed_free(km_testbed **testbed) {
    km_testbed *self = *testbed;
    if (!self)
        return;
    km_client_free(&self->client);
    for (size_t i = 0; i < KM_MAX_LOAD_CLIENTS; i++)
        km_client_free(&self->load_clients[i]);
    while (self->child_count > 0)
        km_child_stop(&self->children[--self->child_count], SIGKILL, 0);
    KM_AUTO(km_buffer) kmsctl = {0};
    km_status status = KM_SUCCESS;
    if (self->dir && access(self->dir, F_OK) == 0)
        status = km_child_run(KM_WORDS(km_program_sibling("kmsctl", &kmsctl), "dev", "down", "--dir", self->dir), NULL);
    if (status.code != KM_OK)
        km_progress_warn("%s; the cluster in %s may still run", status.message, self->dir);
    else if (self->scratch)
        nftw(self->scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    km_arena_free(&self->arena);
    free(self);
    *testbed = NULL;
}

km_status km_testbed_spawn(km_testbed *testbed, km_server_role role, const km_child_spec *spec) {
    if (testbed->child_count == KM_MAX_TESTBED_CHILDREN)
        return km_fail(KM_OUT_OF_RANGE, "the bench starts at most %d servers of its own", KM_MAX_TESTBED_CHILDREN);
    KM_TRY(km_child_start(spec, &testbed->children[testbed->child_count]));
    add_process(testbed, role, testbed->children[testbed->child_count++].pid);
    return KM_SUCCESS;
}

// Reads a word as a shell does, as far as `kmsctl dev up` quotes one.
static const char *unquote(km_arena *arena, km_span word) {
    char *text = km_arena_alloc(arena, word.len + 1, 1), *end = text;
    bool quoted = false;
    for (size_t i = 0; i < word.len; i++) {
        if (word.data[i] == '\'')
            quoted = !quoted;
        else if (!quoted && word.data[i] == '\\' && i + 1 < word.len)
            *end++ = (char)word.data[++i];
        else
            *end++ = (char)word.data[i];
    }
    return text;
}

const char *km_testbed_variable(km_testbed *testbed, const char *name) {
    if (!testbed->env_text)
        return getenv(name);
    const char *start = km_arena_printf(&testbed->arena, "export %s=", name);
    for (km_span lines = km_span_of(testbed->env_text); lines.len > 0;) {
        km_span line = km_span_split(&lines, '\n');
        if (km_span_starts_with(line, start))
            return unquote(&testbed->arena, km_span_from(line, strlen(start)));
    }
    return NULL;
}

km_status km_testbed_connect(km_testbed *testbed, km_client **out) {
    km_client_config config = KM_CLIENT_CONFIG_INIT;
    config.address = km_testbed_variable(testbed, "KEYMILL_ADDR");
    config.token = km_testbed_variable(testbed, "KEYMILL_TOKEN");
    config.ca_file = testbed->ca_file;
    config.server_name = testbed->server_name;
    return km_client_open_with(&config, out);
}

size_t km_testbed_count(const km_testbed *testbed, km_server_role role) {
    size_t count = 0;
    for (size_t i = 0; i < testbed->process_count; i++)
        count += testbed->processes[i].role == role;
    return count;
}
