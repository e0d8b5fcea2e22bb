#include "common/system/process.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <openssl/rand.h>

#include "common/base/clock.h"
#include "common/base/span.h"
#include "common/system/file_stamp.h"

static void end_by_signal(int number) {
    enum { SHELL_STATUS_OF_SIGNAL_0 = 128 };
    _exit(SHELL_STATUS_OF_SIGNAL_0 + number);
}

void km_process_protect(void) {
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) != 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0)
        km_panic("cannot keep this process's memory out of core dumps");
    signal(SIGPIPE, SIG_IGN);
    // The kernel drops a signal for process 1 unless it has a handler: see pid_namespaces(7).
    if (getpid() == 1) {
        signal(SIGTERM, end_by_signal);
        signal(SIGINT, end_by_signal);
    }
}

static void expire_file_stamps(int number) {
    (void)number;
    km_file_stamps_expire();
}

void km_process_reread_files_on_sighup(void) {
    sigaction(SIGHUP, &(struct sigaction){.sa_handler = expire_file_stamps, .sa_flags = SA_RESTART}, NULL);
}

uint64_t km_process_cpu_us(void) {
    return (uint64_t)km_clock_us(CLOCK_PROCESS_CPUTIME_ID);
}

// Opened once and kept: a sandboxed process can no longer open files. A child of fork opens its own.
static int statm_fd(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pid_t opener;
    static int fd = -1;
    pthread_mutex_lock(&lock);
    if (opener != getpid()) {
        opener = getpid();
        fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    }
    int result = fd;
    pthread_mutex_unlock(&lock);
    return result;
}

uint64_t km_process_resident_bytes(void) {
    uint8_t line[128];
    int fd = statm_fd();
    ssize_t len = fd < 0 ? 0 : pread(fd, line, sizeof line, 0);
    km_span fields = {line, (size_t)KM_MAX(len, 0)};

    // The second field is the resident size, in pages.
    km_span_split(&fields, ' ');
    uint64_t pages = 0;
    if (!km_span_to_u64(km_span_split(&fields, ' '), &pages))
        return 0;
    return pages * (uint64_t)sysconf(_SC_PAGESIZE);
}

static char host_name[HOST_NAME_MAX + 1];

static void read_host_name(void) {
    if (gethostname(host_name, sizeof host_name - 1) != 0)
        host_name[0] = '\0';
}

const char *km_process_host_name(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_host_name);
    return host_name[0] ? host_name : "localhost";
}

void km_random(uint8_t *out, size_t len) {
    if (RAND_bytes_ex(NULL, out, len, 0) != 1)
        km_panic("OpenSSL's random generator failed");
}

// `entry` is "NAME=VALUE". Returns whether it was removed.
static bool unset_if_ours(const char *entry) {
    km_span text = km_span_of(entry);
    if (!km_span_starts_with(text, "KEYMILL_") || !strchr(entry, '='))
        return false;
    char name[128];
    return km_span_to_text(km_span_split(&text, '='), name, sizeof name) && unsetenv(name) == 0;
}

void km_process_forget_variables(void) {
    // unsetenv moves the later entries down, so after a removal the same slot holds the next one.
    for (char **entry = environ; *entry;)
        if (!unset_if_ours(*entry))
            entry++;
}
