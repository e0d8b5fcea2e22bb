#include "client/kmsctl/dev/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/kmsctl/cli/output.h"
#include "common/base/clock.h"
#include "common/system/file.h"

enum { KILL_WAIT_MS = 20000, LOG_TAIL_BYTES = 1500, ADOPTION_SLACK_SECONDS = 5, EXIT_CANNOT_RUN = 127 };

typedef enum { GONE, DYING, RUNNING } process_state;

void km_daemon_pause(void) {
    usleep(5000);
}

void km_daemon_add_words(km_daemon *daemon, const char *const *words) {
    size_t count = 0;
    while (daemon->argv[count])
        count++;
    for (; *words; words++) {
        if (count == KM_DAEMON_MAX_WORDS)
            km_panic("a process has too many arguments");
        daemon->argv[count++] = *words;
    }
}

// Empty if it cannot be read.
static const char *read_text(km_arena *arena, const char *path) {
    KM_AUTO(km_buffer) text = {0};
    return km_file_read(path, KM_KIB(64), &text).code == KM_OK ? km_arena_text(arena, km_buffer_span(&text)) : "";
}

static const char *read_proc(km_arena *arena, pid_t pid, const char *file) {
    return read_text(arena, km_arena_printf(arena, "/proc/%d/%s", (int)pid, file));
}

static const char *run_path(km_arena *arena, const char *dir, const char *name, const char *suffix) {
    return km_arena_printf(arena, "%s/run/%s.%s", dir, name, suffix);
}

static const char *log_path(km_arena *arena, const char *dir, const char *name) {
    return km_arena_printf(arena, "%s/log/%s.log", dir, name);
}

// Clock ticks from the boot to the process's start: field 22 of its stat, where field 2 ends with the last ')'.
static uint64_t start_tick(km_arena *arena, pid_t pid) {
    km_span fields = km_span_of(strrchr(read_proc(arena, pid, "stat"), ')'));
    for (int field = 2; field < 22; field++)
        km_span_split(&fields, ' ');
    uint64_t tick;
    return km_span_to_u64(km_span_split(&fields, ' '), &tick) ? tick : 0;
}

static const char *stamp_of(km_arena *arena, pid_t pid) {
    return km_arena_printf(arena, "%d %llu %s", (int)pid, (unsigned long long)start_tick(arena, pid),
                           read_text(arena, "/proc/sys/kernel/random/boot_id"));
}

static process_state state_of(km_arena *arena, pid_t pid) {
    const char *status = read_proc(arena, pid, "status"), *pending = strstr(status, "\nShdPnd:\t");
    if (!*status || strstr(status, "\nState:\tX"))
        return GONE;
    if (strstr(status, "\nState:\tZ")) // Its other threads may still hold its sockets.
        return strstr(status, "\nThreads:\t1\n") ? GONE : DYING;
    if (!pending)
        return RUNNING;
    // ShdPnd is the set of pending signals in hex, with signal 1 as the lowest bit.
    uint64_t pending_signals = strtoull(pending + strlen("\nShdPnd:\t"), NULL, 16);
    return pending_signals & (UINT64_C(1) << (SIGKILL - 1)) ? DYING : RUNNING;
}

static process_state look_up(const char *dir, const char *name, pid_t *pid) {
    KM_AUTO(km_arena) arena = {0};
    const char *stamp = read_text(&arena, run_path(&arena, dir, name, "stamp"));
    *pid = (pid_t)strtol(stamp, NULL, 10);
    return *pid > 1 && strcmp(stamp, stamp_of(&arena, *pid)) == 0 ? state_of(&arena, *pid) : GONE;
}

pid_t km_daemon_pid(const char *dir, const char *name) {
    int64_t deadline_us = km_now_us() + KILL_WAIT_MS * KM_US_PER_MS;
    pid_t pid;
    process_state state = look_up(dir, name, &pid);
    while (state == DYING && km_now_us() < deadline_us) {
        km_daemon_pause();
        state = look_up(dir, name, &pid);
    }
    return state == GONE ? 0 : pid;
}

// Not synced: neither file means anything after a reboot.
static KM_RESULT write_run_file(const char *path, const char *text) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return km_fail(KM_PRECONDITION, "cannot write %.160s: %m", path);
    km_status status = km_write_all(fd, km_span_of(text), path);
    close(fd);
    return status;
}

static KM_RESULT record(const char *dir, const char *name, pid_t pid) {
    KM_AUTO(km_arena) arena = {0};
    KM_TRY(write_run_file(run_path(&arena, dir, name, "stamp"), stamp_of(&arena, pid)));
    return write_run_file(run_path(&arena, dir, name, "pid"), km_arena_printf(&arena, "%d\n", (int)pid));
}

bool km_daemon_adopt(const char *dir, const char *name, pid_t pid, const char *program, int64_t unix_seconds) {
    KM_AUTO(km_arena) arena = {0};
    int64_t boot_time = (km_unix_us() - km_clock_us(CLOCK_BOOTTIME)) / KM_US_PER_SECOND;
    int64_t started = boot_time + (int64_t)start_tick(&arena, pid) / sysconf(_SC_CLK_TCK);
    return pid > 1 && state_of(&arena, pid) == RUNNING && llabs(started - unix_seconds) <= ADOPTION_SLACK_SECONDS &&
           km_span_is(km_span_trim(km_span_of(read_proc(&arena, pid, "comm"))), program) &&
           record(dir, name, pid).code == KM_OK;
}

static char **environment_of(const km_daemon *daemon, km_arena *arena) {
    size_t inherited = 0, count = 0;
    while (environ[inherited])
        inherited++;
    char **variables = KM_ARENA_NEW(arena, char *, inherited + KM_COUNT(daemon->environment) + 1);
    // getenv takes the first of a name, so ours go first.
    for (; count < KM_COUNT(daemon->environment) && daemon->environment[count]; count++)
        variables[count] = (char *)daemon->environment[count];
    for (size_t i = 0; i < inherited; i++) {
        km_span variable = km_span_of(environ[i]);
        if (!km_span_starts_with(variable, "KEYMILL_") && !km_span_starts_with(variable, "VAULT_") &&
            !km_span_starts_with(variable, "PG"))
            variables[count++] = environ[i];
    }
    return variables;
}

static bool switch_to_user(const struct passwd *user) {
    return !user || (setgroups(0, NULL) == 0 && setgid(user->pw_gid) == 0 && setuid(user->pw_uid) == 0);
}

// The parent may have threads, so the child keeps to system calls as far as it can.
static _Noreturn void run_child(const km_daemon *daemon, const char *folder, char **variables, int log, int gate[2]) {
    // It waits until the parent has written its pid file. So a kmsctl that is killed leaves no process that 'dev down'
    // cannot find.
    char go;
    close(gate[1]);
    if (read(gate[0], &go, 1) != 1)
        _exit(EXIT_CANNOT_RUN);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);

    bool detached = setsid() >= 0 && dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0 &&
                    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO) >= 0;
    closefrom(STDERR_FILENO + 1);
    if (detached && chdir(daemon->user ? "/" : folder) == 0 && switch_to_user(daemon->user))
        execve(daemon->argv[0], (char *const *)daemon->argv, variables);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", daemon->argv[0], strerrordesc_np(errno));
    _exit(EXIT_CANNOT_RUN);
}

static KM_RESULT fork_and_record(const km_daemon *daemon, int log, km_arena *arena, pid_t *out) {
    char **variables = environment_of(daemon, arena);
    const char *folder = km_arena_printf(arena, "%s/run", daemon->dir);
    int gate[2];
    if (pipe2(gate, O_CLOEXEC) != 0)
        return km_fail(KM_INTERNAL, "cannot start %s: %m", daemon->name);

    *out = fork();
    if (*out == 0)
        run_child(daemon, folder, variables, log, gate);
    km_status status =
        *out < 0 ? km_fail(KM_INTERNAL, "cannot start %s: %m", daemon->name) : record(daemon->dir, daemon->name, *out);
    if (status.code == KM_OK)
        status = km_write_all(gate[1], km_span_of("!"), daemon->name);
    close(gate[0]);
    close(gate[1]);
    return status;
}

km_status km_daemon_start(const km_daemon *daemon, pid_t *out) {
    KM_AUTO(km_arena) arena = {0};
    if (daemon->socket_path)
        unlink(daemon->socket_path);
    const char *path = log_path(&arena, daemon->dir, daemon->name);
    int log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0)
        return km_fail(KM_PRECONDITION, "cannot write %.160s: %m", path);
    km_status status = fork_and_record(daemon, log, &arena, out);
    close(log);
    return status;
}

void km_daemon_signal(const char *dir, const char *name, int signal) {
    pid_t pid = km_daemon_pid(dir, name);
    if (pid > 0 && kill(pid, signal) == 0)
        kill(pid, SIGCONT); // A stopped process handles no signal.
}

km_status km_daemon_await_end(const char *dir, const char *name, int64_t grace_ms) {
    int64_t deadline_us = km_now_us() + grace_ms * KM_US_PER_MS;
    while (km_daemon_pid(dir, name) && km_now_us() < deadline_us)
        km_daemon_pause();
    km_daemon_signal(dir, name, SIGKILL);
    pid_t pid = km_daemon_pid(dir, name);
    if (pid)
        return km_fail(KM_PRECONDITION, "cannot stop %s, which is process %d", name, (int)pid);
    KM_AUTO(km_arena) arena = {0};
    unlink(run_path(&arena, dir, name, "pid"));
    unlink(run_path(&arena, dir, name, "stamp"));
    return KM_SUCCESS;
}

const char *km_daemon_log_tail(const char *dir, const char *name, km_arena *arena) {
    char *tail = KM_ARENA_NEW(arena, char, LOG_TAIL_BYTES + 1);
    int fd = open(log_path(arena, dir, name), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return tail;
    bool cut = lseek(fd, -LOG_TAIL_BYTES, SEEK_END) > 0;
    const char *first_break = read(fd, tail, LOG_TAIL_BYTES) > 0 ? strchr(tail, '\n') : NULL;
    close(fd);
    return cut && first_break ? first_break + 1 : tail;
}

km_status km_daemon_failed(const char *dir, const char *name, const char *what_happened) {
    KM_AUTO(km_arena) arena = {0};
    for (km_span tail = km_span_of(km_daemon_log_tail(dir, name, &arena)); tail.len > 0;)
        km_cli_say("  %s: %s", name, km_arena_text(&arena, km_span_split(&tail, '\n')));
    return km_fail(KM_UNAVAILABLE, "%s %s; see %s", name, what_happened, log_path(&arena, dir, name));
}

bool km_daemon_user_reaches(const struct passwd *user, const char *folder) {
    pid_t pid = fork();
    if (pid == 0)
        _exit(switch_to_user(user) && chdir(folder) == 0 ? 0 : 1);
    int status;
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}
