#include "client/kmsctl/dev/postgres.h"

#include <ftw.h>
#include <glob.h>
#include <libpq-fe.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/dev/ports.h"
#include "common/base/clock.h"
#include "common/system/file.h"
#include "common/system/process.h"

#define NAME "postgres"
enum { STOP_GRACE_MS = 20000 };

static bool has_server(km_dev *dev, const char *folder) {
    return access(km_dev_text(dev, "%s/initdb", folder), X_OK) == 0 &&
           access(km_dev_text(dev, "%s/postgres", folder), X_OK) == 0;
}

// Distributions keep the server off the PATH, in a folder for each major version. Data needs the version that made it.
static KM_RESULT find_programs(km_dev *dev, const char **out) {
    KM_AUTO(km_secret) made_by = {0};
    bool has_data = km_file_read_secret(km_dev_path(dev, NAME "/PG_VERSION"), &made_by).code == KM_OK;
    *out = NULL;
    glob_t found;
    const char *pattern =
        km_dev_text(dev, "/usr/{lib/postgresql/,pgsql-}%s/bin", has_data ? (char *)made_by.data : "*");
    if (glob(pattern, GLOB_BRACE, NULL, &found) == 0) {
        for (size_t i = 0; i < found.gl_pathc; i++)
            if (has_server(dev, found.gl_pathv[i]) && (!*out || strverscmp(found.gl_pathv[i], *out) > 0))
                *out = km_dev_text(dev, "%s", found.gl_pathv[i]);
        globfree(&found);
    }

    for (km_span path = km_span_of(getenv("PATH")); !*out && path.len > 0;) {
        const char *folder = km_arena_text(&dev->cli->arena, km_span_split(&path, ':'));
        if (folder[0] == '/' && has_server(dev, folder))
            *out = folder;
    }
    if (!*out)
        return km_fail(KM_PRECONDITION, "PostgreSQL's server is missing: install the package postgresql");
    return KM_SUCCESS;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static KM_RESULT give_to_database_user(km_dev *dev, const char *path) {
    if (dev->database_user && lchown(path, dev->database_user->pw_uid, dev->database_user->pw_gid) != 0)
        return km_fail(KM_PRECONDITION, "cannot give %.160s to the user %s: %m", path, dev->database_user->pw_name);
    return KM_SUCCESS;
}

static KM_RESULT run_initdb(km_dev *dev, const char *programs, const char *data, const char *password_file) {
    KM_TRY(km_file_write(password_file, km_span_of(km_dev_setting(dev, NAME ".password")), 0600, true));
    KM_TRY(give_to_database_user(dev, password_file));
    km_daemon initdb = {.dir = dev->dir, .name = "initdb", .user = dev->database_user, .environment = {"TZ=UTC"}};
    km_daemon_add(&initdb, km_dev_text(dev, "%s/initdb", programs), "--pgdata", data, "--username=keymill", "--pwfile",
                  password_file, "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C");
    pid_t pid;
    int status;
    KM_TRY(km_daemon_start(&initdb, &pid));
    if (waitpid(pid, &status, 0) != pid || status != 0)
        return km_daemon_failed(dev->dir, initdb.name, "failed");
    return km_daemon_await_end(dev->dir, initdb.name, 0);
}

// The data gets its name only when it is whole, so an interrupted run leaves nothing that passes for a database.
static KM_RESULT create(km_dev *dev, const char *programs) {
    if (!km_dev_setting(dev, NAME ".password")) {
        uint8_t password[24];
        km_random(password, sizeof password);
        km_dev_set(dev, NAME ".password", km_cli_hex(dev->cli, KM_SPAN(password)));
        KM_TRY(km_dev_save(dev));
    }

    const char *draft = km_dev_path(dev, NAME ".new"), *password_file = km_dev_path(dev, NAME ".password");
    KM_TRY(km_daemon_await_end(dev->dir, "initdb", STOP_GRACE_MS));
    nftw(draft, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    if (mkdir(draft, 0700) != 0)
        return km_fail(KM_PRECONDITION, "cannot make the folder %.160s: %m", draft);
    KM_TRY(give_to_database_user(dev, draft));

    km_status status = run_initdb(dev, programs, draft, password_file);
    unlink(password_file);
    if (status.code == KM_OK && rename(draft, km_dev_path(dev, NAME)) != 0)
        return km_fail(KM_PRECONDITION, "cannot rename %.160s: %m", draft);
    return status;
}

// Also finds a server that pg_ctl restarted. The lines of postmaster.pid are its pid, its folder and its start time.
static bool is_running(km_dev *dev) {
    KM_AUTO(km_buffer) text = {0};
    if (km_daemon_pid(dev->dir, NAME))
        return true;
    if (km_file_read(km_dev_path(dev, NAME "/postmaster.pid"), KM_KIB(64), &text).code != KM_OK)
        return false;
    km_span lines = km_buffer_span(&text);
    uint64_t pid, started;
    return km_span_to_u64(km_span_split(&lines, '\n'), &pid) &&
           km_span_is(km_span_split(&lines, '\n'), km_dev_path(dev, NAME)) &&
           km_span_to_u64(km_span_split(&lines, '\n'), &started) &&
           km_daemon_adopt(dev->dir, NAME, (pid_t)pid, "postgres", (int64_t)started);
}

static KM_RESULT launch(km_dev *dev) {
    const char *programs;
    KM_TRY(find_programs(dev, &programs));
    if (access(km_dev_path(dev, NAME "/PG_VERSION"), F_OK) != 0)
        KM_TRY(create(dev, programs));
    unsigned port;
    KM_TRY(km_dev_claim_port(dev, NAME ".port", &port));
    KM_TRY(km_dev_save(dev));

    // PostgreSQL takes a zombie or a reused pid for a live server. Without the file it still refuses to start while
    // children of the old server hold its shared memory.
    unlink(km_dev_path(dev, NAME "/postmaster.pid"));
    km_daemon server = {.dir = dev->dir, .name = NAME, .user = dev->database_user, .environment = {"LC_ALL=C"}};
    km_daemon_add(&server, km_dev_text(dev, "%s/postgres", programs), "-D", km_dev_path(dev, NAME), "-p",
                  km_cli_number(dev->cli, port), "--listen-addresses=127.0.0.1",
                  "--unix-socket-directories=", "--shared-buffers=32MB", "--max-connections=200",
                  "--dynamic-shared-memory-type=mmap", "--jit=off");
    pid_t pid;
    return km_daemon_start(&server, &pid);
}

static bool may_start_later(km_dev *dev) {
    const char *tail = km_daemon_log_tail(dev->dir, NAME, &dev->cli->arena), *last = NULL;
    for (const char *found = strstr(tail, "FATAL:"); found; found = strstr(found + 1, "FATAL:"))
        last = found;
    return last && (strstr(last, "is still in use") || strstr(last, "could not create any TCP/IP sockets"));
}

// PostgreSQL's first recovery fails if it crashed while it rolled back the creation of an unlogged table, as when a
// migration was cut off. That attempt leaves the files in a state from which the next one succeeds.
static bool recovery_failed(km_dev *dev) {
    return strstr(km_daemon_log_tail(dev->dir, NAME, &dev->cli->arena), "due to startup process failure") != NULL;
}

km_status km_dev_postgres_start(km_dev *dev) {
    int64_t deadline_us = km_now_us() + KM_DEV_START_TIMEOUT_MS * KM_US_PER_MS;
    for (bool launched = false, retried = false; km_now_us() < deadline_us; km_daemon_pause()) {
        if (!is_running(dev)) {
            if (launched && !may_start_later(dev)) {
                if (retried || !recovery_failed(dev))
                    return km_daemon_failed(dev->dir, NAME, "did not start");
                retried = true;
            }
            KM_TRY(launch(dev));
            launched = true;
        }
        const char *password = km_dev_setting(dev, NAME ".password");
        if (!password)
            return km_fail(KM_DATA_LOSS, "%.160s/settings has lost the database's password", dev->dir);
        dev->database_url = km_dev_text(dev, "postgresql://keymill:%s@127.0.0.1:%u/postgres", password,
                                        km_dev_setting_number(dev, NAME ".port"));
        const char *probe = km_dev_text(dev, "%s?connect_timeout=2&sslmode=disable", dev->database_url);
        if (PQping(probe) == PQPING_OK && is_running(dev))
            return KM_SUCCESS;
    }
    return km_daemon_failed(dev->dir, NAME, "does not answer");
}

km_status km_dev_postgres_stop(km_dev *dev) {
    KM_TRY(km_daemon_await_end(dev->dir, "initdb", STOP_GRACE_MS));
    if (is_running(dev))
        km_daemon_signal(dev->dir, NAME, SIGINT); // The shutdown that does not wait for clients.
    return km_daemon_await_end(dev->dir, NAME, STOP_GRACE_MS);
}
