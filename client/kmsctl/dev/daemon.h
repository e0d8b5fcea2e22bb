// Background processes that outlive kmsctl. One named NAME has DIR/run/NAME.pid and DIR/log/NAME.log. Because pids are
// reused, DIR/run/NAME.stamp also says in which boot and at which tick it started, and only that process is signalled.
#pragma once

#include <pwd.h>
#include <sys/types.h>

#include "common/base/arena.h"

enum { KM_DAEMON_MAX_WORDS = 128 };

typedef struct {
    const char *dir, *name;
    const char *argv[KM_DAEMON_MAX_WORDS + 1]; // The first is the program's path. It runs in DIR/run.
    const char *environment[8];                // "NAME=value". It inherits all but KEYMILL_*, VAULT_* and PG*.
    const struct passwd *user;                 // NULL keeps ours.
    const char *socket_path;                   // A Unix socket that it makes when it is ready. May be NULL.
} km_daemon;

// km_daemon_add(daemon, "--cpus", "3") appends to argv.
#define km_daemon_add(daemon, ...) km_daemon_add_words(daemon, (const char *const[]){__VA_ARGS__, NULL})
void km_daemon_add_words(km_daemon *daemon, const char *const *words);

KM_RESULT km_daemon_start(const km_daemon *daemon, pid_t *out);
// 0 unless it runs. A zombie does not run, and one that is being killed is waited for.
pid_t km_daemon_pid(const char *dir, const char *name);
// Takes over a process that someone else started, if it runs this program and started about then.
bool km_daemon_adopt(const char *dir, const char *name, pid_t pid, const char *program, int64_t unix_seconds);
void km_daemon_signal(const char *dir, const char *name, int signal);
// Waits for its end, kills it after grace_ms, and removes its pid file.
KM_RESULT km_daemon_await_end(const char *dir, const char *name, int64_t grace_ms);
// The last lines of its log.
const char *km_daemon_log_tail(const char *dir, const char *name, km_arena *arena);
// Shows those lines, and gives the failure.
KM_RESULT km_daemon_failed(const char *dir, const char *name, const char *what_happened);

// Whether the user may enter the folder. Only root can ask.
bool km_daemon_user_reaches(const struct passwd *user, const char *folder);
// One pause of a polling loop.
void km_daemon_pause(void);
