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

km_status km_rig_make_scratch(km_rig *rig) {
    const char *parent = getenv("TMPDIR");
    char *path = km_arena_printf(&rig->arena, "%s/keymill-bench-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(path))
        return km_fail(KM_INTERNAL, "cannot make the folder %s: %s", path, strerror(errno));
    rig->scratch = path;
    return KM_SUCCESS;
}

static KM_RESULT dev_up(km_rig *rig, const km_rig_spec *spec) {
    KM_AUTO(km_buffer) kmsctl = {0};
    km_arena *arena = &rig->arena;
    const char *words[MAX_WORDS] = {
        km_program_sibling("kmsctl", &kmsctl),
        "dev",
        "up",
        km_arena_printf(arena, "--dir=%s", rig->dir),
        km_arena_printf(arena, "--workers=%zu", KM_MAX(spec->workers, 1)),
        km_arena_printf(arena, "--coordinators=%zu", KM_MAX(spec->coordinators, 1)),
    };
    size_t count = 6;
    if (spec->fips)
        words[count++] = "--worker-arg=--fips";
    if (spec->audit)
        words[count++] = km_arena_printf(arena, "--coordinator-arg=--audit-dir=%s/audit", rig->dir);
    for (size_t i = 0; spec->arguments && spec->arguments[i] && count < MAX_WORDS - 1; i++)
        words[count++] = spec->arguments[i];
    return km_child_run(words, NULL);
}

km_status km_rig_status(km_rig *rig, km_arena *arena, Pb__GetClusterStatusResponse **out) {
    Pb__GetClusterStatusRequest request = PB__GET_CLUSTER_STATUS_REQUEST__INIT;
    km_status status = km_rpc(rig->client, KM_METHOD_GET_CLUSTER_STATUS, &request, arena, out);
    return status.code == KM_OK ? status : km_fail(status.code, "cannot get the cluster's status: %s", status.message);
}

static void add_process(km_rig *rig, km_role role, pid_t pid) {
    if (rig->process_count < KM_MAX_RIG_PROCESSES)
        rig->processes[rig->process_count++] = (km_rig_process){pid, role};
}

static KM_RESULT list_processes(km_rig *rig) {
    KM_AUTO(km_arena) arena = {0};
    Pb__GetClusterStatusResponse *status = NULL;
    KM_TRY(km_rig_status(rig, &arena, &status));
    rig->process_count = 0;
    for (size_t i = 0; i < status->n_coordinators; i++)
        add_process(rig, KM_ROLE_COORDINATOR, (pid_t)status->coordinators[i]->pid);
    for (size_t i = 0; i < status->n_workers; i++)
        add_process(rig, KM_ROLE_WORKER, (pid_t)status->workers[i]->pid);
    return KM_SUCCESS;
}

// Coordinators learn of each other through the database, a moment after they serve.
static KM_RESULT await_processes(km_rig *rig, size_t coordinators) {
    for (int tries = 0; tries < 100; tries++) {
        KM_TRY(list_processes(rig));
        if (km_rig_count(rig, KM_ROLE_COORDINATOR) >= coordinators)
            return KM_SUCCESS;
        KM_TRY(km_pause(100000));
    }
    return km_fail(KM_UNAVAILABLE, "the cluster's status does not list its %zu coordinators", coordinators);
}

km_status km_rig_await_cards(km_rig *rig, size_t wanted) {
    for (int64_t end_us = km_now_us() + COPY_SECONDS * KM_US_PER_SECOND; km_now_us() < end_us;) {
        KM_AUTO(km_arena) arena = {0};
        Pb__ListCardsRequest request = PB__LIST_CARDS_REQUEST__INIT;
        Pb__ListCardsResponse *list = NULL;
        KM_TRY(km_rpc(rig->client, KM_METHOD_LIST_CARDS, &request, &arena, &list));
        size_t complete = 0;
        for (size_t i = 0; i < list->n_cards; i++)
            complete += list->cards[i]->keys > 0 && list->cards[i]->missing_keys == 0;
        if (complete == wanted)
            return KM_SUCCESS;
        KM_TRY(km_pause(KM_US_PER_SECOND / 4));
    }
    return km_fail(KM_DEADLINE, "the number of cards that serve the key did not come to %zu", wanted);
}

km_status km_rig_start(const km_rig_spec *spec, km_rig **out) {
    KM_TRY(km_interrupt_check());
    km_progress_say("starting a cluster");
    KM_AUTO_PTR(km_rig) rig = KM_NEW(km_rig);
    KM_TRY(km_rig_make_scratch(rig));
    // Under root, PostgreSQL runs as another user, who must be able to pass through.
    chmod(rig->scratch, 0711);
    rig->dir = km_arena_printf(&rig->arena, "%s/dev", rig->scratch);
    KM_TRY(dev_up(rig, spec));

    KM_AUTO(km_buffer) env = {0};
    KM_TRY(km_file_read(km_arena_printf(&rig->arena, "%s/env", rig->dir), KM_KIB(64), &env));
    rig->env_text = km_arena_text(&rig->arena, km_buffer_span(&env));
    KM_TRY(km_client_open(km_rig_variable(rig, "KEYMILL_ADDR"), km_rig_variable(rig, "KEYMILL_TOKEN"), &rig->client));
    KM_TRY(await_processes(rig, spec->coordinators));
    *out = rig;
    rig = NULL;
    return KM_SUCCESS;
}

km_status km_rig_attach(km_rig **out) {
    KM_AUTO_PTR(km_rig) rig = KM_NEW(km_rig);
    rig->remote = true;
    KM_TRY(km_client_open(NULL, NULL, &rig->client));
    KM_TRY(list_processes(rig));
    *out = rig;
    rig = NULL;
    return KM_SUCCESS;
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about, (void)kind, (void)place;
    remove(path);
    return 0;
}

void km_rig_free(km_rig **rig) {
    km_rig *ending = *rig;
    if (!ending)
        return;
    km_client_free(&ending->client);
    while (ending->child_count > 0)
        km_child_stop(&ending->children[--ending->child_count], SIGKILL, 0);
    KM_AUTO(km_buffer) kmsctl = {0};
    km_status status = KM_SUCCESS;
    if (ending->dir && access(ending->dir, F_OK) == 0)
        status =
            km_child_run(KM_WORDS(km_program_sibling("kmsctl", &kmsctl), "dev", "down", "--dir", ending->dir), NULL);
    if (status.code != KM_OK)
        km_progress_warn("%s; the cluster in %s may still run", status.message, ending->dir);
    else if (ending->scratch)
        nftw(ending->scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    km_arena_free(&ending->arena);
    free(ending);
    *rig = NULL;
}

km_status km_rig_spawn(km_rig *rig, km_role role, const km_child_spec *spec) {
    if (rig->child_count == KM_MAX_RIG_CHILDREN)
        return km_fail(KM_OUT_OF_RANGE, "the bench starts at most %d servers of its own", KM_MAX_RIG_CHILDREN);
    KM_TRY(km_child_start(spec, &rig->children[rig->child_count]));
    add_process(rig, role, rig->children[rig->child_count++].pid);
    return KM_SUCCESS;
}

// Reads a word as a shell does, as far as `kmsctl dev up` quotes one.
static const char *unquote(km_arena *arena, km_span word) {
    char *text = km_arena_alloc(arena, word.len + 1, 1), *end = text;
    bool quoted = false;
    for (size_t i = 0; i < word.len; i++) {
        if (word.data[i] == '\'')
            quoted = !quoted;
        else
            *end++ = (char)word.data[!quoted && word.data[i] == '\\' && i + 1 < word.len ? ++i : i];
    }
    return text;
}

const char *km_rig_variable(km_rig *rig, const char *name) {
    if (!rig->env_text)
        return getenv(name);
    const char *start = km_arena_printf(&rig->arena, "export %s=", name);
    for (km_span lines = km_span_of(rig->env_text); lines.len > 0;) {
        km_span line = km_span_split(&lines, '\n');
        if (km_span_starts_with(line, start))
            return unquote(&rig->arena, km_span_from(line, strlen(start)));
    }
    return NULL;
}

size_t km_rig_count(const km_rig *rig, km_role role) {
    size_t count = 0;
    for (size_t i = 0; i < rig->process_count; i++)
        count += rig->processes[i].role == role;
    return count;
}
