// Running other programs. The bench has threads, so between fork and exec a child makes only system calls.
#include "bench/process/child.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/clock.h"

enum { CANNOT_RUN = 127, QUOTED_BYTES = 190, MAX_OUTPUT_MIB = 512, RUN_LIMIT_SECONDS = 600 };

static char **make_environment(const char *const *more) {
    size_t inherited = 0, added = 0, count = 0;
    while (environ[inherited])
        inherited++;
    while (more && more[added])
        added++;

    char **variables = km_alloc(inherited + added + 1, sizeof *variables);
    for (size_t i = 0; i < added; i++)
        variables[count++] = (char *)more[i];
    for (size_t i = 0; i < inherited; i++) {
        km_span variable = km_span_of(environ[i]);
        if (!km_span_starts_with(variable, "KEYMILL_") && !km_span_starts_with(variable, "VAULT_"))
            variables[count++] = environ[i];
    }
    return variables;
}

static KM_RESULT spawn(const km_child_spec *spec, int output, int errors, km_child *out) {
    char **variables = make_environment(spec->variables);
    pid_t pid = fork();
    if (pid == 0) {
        setpgid(0, 0);
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        signal(SIGPIPE, SIG_DFL);
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        dup2(output, STDOUT_FILENO);
        dup2(errors, STDERR_FILENO);
        execvpe(spec->words[0], (char *const *)spec->words, variables);
        _exit(CANNOT_RUN);
    }
    free(variables);
    if (pid < 0)
        return km_fail(KM_INTERNAL, "cannot start %s: %s", spec->words[0], strerror(errno));
    out->pid = pid;
    return KM_SUCCESS;
}

km_status km_child_start(const km_child_spec *spec, km_child *out) {
    const char *path = spec->log_path ? spec->log_path : "/dev/null";
    int log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0)
        return km_fail(KM_INTERNAL, "cannot write %s: %s", path, strerror(errno));
    km_status status = spawn(spec, log, log, out);
    close(log);
    return status;
}

// False if the child still runs when the time is up.
static bool reap(km_child *child, int64_t timeout_us, int *wait_status) {
    int64_t end_us = km_now_us() + timeout_us;
    while (child->pid > 0) {
        if (waitpid(child->pid, wait_status, WNOHANG) != 0)
            child->pid = 0;
        else if (km_now_us() >= end_us)
            return false;
        else
            usleep(10000);
    }
    return true;
}

bool km_child_running(km_child *child) {
    return !reap(child, 0, NULL);
}

void km_child_stop(km_child *child, int signal_number, int64_t timeout_us) {
    if (child->pid <= 0)
        return;
    kill(child->pid, signal_number);
    // A child that is killed cannot stop its own children, however soon it ends.
    if (signal_number == SIGKILL || !reap(child, timeout_us, NULL)) {
        kill(-child->pid, SIGKILL);
        reap(child, 10 * KM_US_PER_SECOND, NULL);
    }
}

void km_child_free(km_child *child) {
    km_child_stop(child, SIGTERM, 5 * KM_US_PER_SECOND);
}

static KM_RESULT quote_end(const char *what, int fd) {
    char text[QUOTED_BYTES];
    off_t size = lseek(fd, 0, SEEK_END);
    ssize_t len = pread(fd, text, sizeof text, KM_MAX(size - (off_t)sizeof text, 0));
    for (ssize_t i = 0; i < len; i++)
        if (text[i] == '\n' || text[i] == '\t')
            text[i] = ' ';
    km_span words = km_span_trim((km_span){(const uint8_t *)text, (size_t)KM_MAX(len, 0)});
    return km_fail(KM_UNAVAILABLE, "%.50s failed: %.*s", what, (int)words.len,
                   words.len ? (const char *)words.data : "");
}

km_status km_child_failure(const char *what, const char *log_path) {
    int log = open(log_path, O_RDONLY | O_CLOEXEC);
    if (log < 0)
        return km_fail(KM_UNAVAILABLE, "%s failed", what);
    km_status status = quote_end(what, log);
    close(log);
    return status;
}

// Output goes to files in memory rather than to pipes, which a daemon that the child starts could hold open.
static KM_RESULT run_into(const km_child_spec *spec, int output_file, int error_file, km_buffer *output) {
    KM_AUTO(km_child) child = {0};
    KM_TRY(spawn(spec, output_file, error_file, &child));
    const char *name = basename(spec->words[0]);
    int wait_status = 0;
    if (!reap(&child, RUN_LIMIT_SECONDS * KM_US_PER_SECOND, &wait_status))
        return km_fail(KM_DEADLINE, "%s did not end within %d s", name, RUN_LIMIT_SECONDS);
    if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == CANNOT_RUN && lseek(error_file, 0, SEEK_END) == 0)
        return km_fail(KM_UNAVAILABLE, "cannot run %s; is it on PATH?", name);
    if (wait_status != 0)
        return quote_end(name, error_file);

    off_t size = lseek(output_file, 0, SEEK_END);
    if (!output || size <= 0)
        return KM_SUCCESS;
    if ((size_t)size > KM_MIB(MAX_OUTPUT_MIB))
        return km_fail(KM_OUT_OF_RANGE, "%s wrote over %d MiB", name, MAX_OUTPUT_MIB);
    if (pread(output_file, km_buffer_reserve(output, (size_t)size), (size_t)size, 0) != size)
        return km_fail(KM_INTERNAL, "cannot read the output of %s", name);
    output->len += (size_t)size;
    return KM_SUCCESS;
}

km_status km_child_run(const char *const *words, km_buffer *output) {
    return km_child_run_with(words, NULL, output);
}

km_status km_child_run_with(const char *const *words, const char *const *variables, km_buffer *output) {
    const km_child_spec spec = {.words = words, .variables = variables};
    int output_file = memfd_create("output", MFD_CLOEXEC), error_file = memfd_create("errors", MFD_CLOEXEC);
    km_status status = output_file >= 0 && error_file >= 0
                           ? run_into(&spec, output_file, error_file, output)
                           : km_fail(KM_INTERNAL, "cannot start %s: %s", words[0], strerror(errno));
    close(output_file);
    close(error_file);
    return status;
}

km_status km_program_require(const char *name, const char *package) {
    for (km_span folders = km_span_of(getenv("PATH")); folders.len > 0;) {
        km_span folder = km_span_split(&folders, ':');
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/%s", (int)folder.len, folder.len ? (const char *)folder.data : "", name);
        if (access(path, X_OK) == 0)
            return KM_SUCCESS;
    }
    return km_fail(KM_UNSUPPORTED, "%s is not on PATH; install %s", name, package);
}

const char *km_program_sibling(const char *name, km_buffer *path) {
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) <= 0)
        return name;
    const char *slash = strrchr(self, '/');
    if (!slash)
        return name;

    km_buffer_truncate(path, 0);
    km_buffer_printf(path, "%.*s/%s", (int)(slash - self), self, name);
    return access(km_buffer_text(path), X_OK) == 0 ? km_buffer_text(path) : name;
}
