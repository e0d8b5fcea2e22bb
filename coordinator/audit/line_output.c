// The threads of both logs may write to standard output, and so does the server's own log if standard error leads to
// the same place. A lock keeps their lines apart.
#include "coordinator/audit/line_output.h"

#define SYSLOG_NAMES
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

#include "common/base/log_queue.h"
#include "common/base/memory.h"
#include "common/base/thread.h"

enum { STALL_SECONDS = 5 };

struct km_line_output {
    bool is_syslog;
    int fd; // -1 while syslog is not connected.
    pthread_mutex_t *stdout_lock;
    struct sockaddr_un address;
    int priority;
    const char *tag;
};

static pthread_mutex_t stdout_lock = PTHREAD_MUTEX_INITIALIZER;
static bool stdout_is_inside_line; // A write failed half way. The lock guards it.

const km_option km_line_output_options[] = {
    {"audit-log-to", KM_OPTION_TEXT, "CHOICE",
     .help = "Also send the audit log of changes and denials to 'stdout' or 'syslog', as JSON lines"},
    {"usage-log-to", KM_OPTION_TEXT, "CHOICE",
     .help = "Send a record of each operation on data to 'stdout' or 'syslog', in place of --audit-dir"},
    {"syslog-socket", KM_OPTION_TEXT, "PATH", "/dev/log", .help = "The Unix datagram socket that syslog reads"},
    {"syslog-facility", KM_OPTION_TEXT, "NAME", "authpriv", .help = "The facility of those lines, such as local0"},
    {0},
};

// -1 if there is none of that name.
static int facility_named(const char *name) {
    for (const CODE *facility = facilitynames; facility->c_name; facility++)
        if (strcmp(facility->c_name, name) == 0 && facility->c_val > LOG_KERN && facility->c_val <= LOG_LOCAL7)
            return facility->c_val;
    return -1;
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static KM_RESULT check_destination(const char *option, const char *destination) {
    if (!destination || strcmp(destination, "syslog") == 0)
        return KM_SUCCESS;
    if (strcmp(destination, "stdout") != 0)
        return km_fail(KM_INVALID, "%s is 'stdout' or 'syslog', not '%.32s'", option, destination);

    struct stat out, null;
    if (fstat(STDOUT_FILENO, &out) != 0 ||
        (S_ISCHR(out.st_mode) && stat("/dev/null", &null) == 0 && out.st_rdev == null.st_rdev))
        return km_fail(KM_INVALID, "%s is 'stdout', but standard output is closed or leads to /dev/null", option);
    return KM_SUCCESS;
}

km_status km_line_output_check_options(const km_options *options) {
    KM_TRY(check_destination("--audit-log-to", km_options_text(options, "audit-log-to")));
    KM_TRY(check_destination("--usage-log-to", km_options_text(options, "usage-log-to")));

    struct sockaddr_un address;
    size_t path_len = strlen(km_options_text(options, "syslog-socket"));
    if (path_len == 0 || path_len >= sizeof address.sun_path)
        return km_fail(KM_INVALID, "--syslog-socket must be a path of 1 to %zu bytes", sizeof address.sun_path - 1);
    const char *facility = km_options_text(options, "syslog-facility");
    if (facility_named(facility) < 0)
        return km_fail(KM_INVALID, "--syslog-facility is a name such as authpriv, daemon or local0, not '%.32s'",
                       facility);
    return KM_SUCCESS;
}

km_line_output *km_line_output_new(const km_options *options, const char *destination, const char *tag) {
    km_line_output *output = KM_NEW(km_line_output);
    output->is_syslog = strcmp(destination, "syslog") == 0;
    output->fd = output->is_syslog ? -1 : STDOUT_FILENO;
    output->tag = tag;
    output->priority = facility_named(km_options_text(options, "syslog-facility")) | LOG_INFO;
    output->address.sun_family = AF_UNIX;
    snprintf(output->address.sun_path, sizeof output->address.sun_path, "%s",
             km_options_text(options, "syslog-socket"));

    struct stat out, error;
    bool shared = fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &error) == 0 && is_same_file(&out, &error);
    output->stdout_lock = shared ? km_log_queue_write_lock() : &stdout_lock;
    signal(SIGXFSZ, SIG_IGN); // A limit on file size is one more way for a write to fail.
    return output;
}

// Syslog is connected anew next time, since its daemon makes a new socket when it restarts.
static KM_RESULT fail_syslog(km_line_output *output) {
    km_status status =
        errno == EPROTOTYPE
            ? km_fail(KM_UNAVAILABLE, "cannot send to syslog: %s is not a datagram socket", output->address.sun_path)
            : km_fail(KM_UNAVAILABLE, "cannot send to syslog at %s: %m", output->address.sun_path);
    if (output->fd >= 0)
        close(output->fd);
    output->fd = -1;
    return status;
}

static KM_RESULT connect_syslog(km_line_output *output) {
    output->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (output->fd < 0 || connect(output->fd, (const struct sockaddr *)&output->address, sizeof output->address) != 0)
        return fail_syslog(output);
    return KM_SUCCESS;
}

km_status km_line_output_wait(km_line_output *output) {
    if (output->fd < 0)
        KM_TRY(connect_syslog(output));
    struct pollfd state = {.fd = output->fd, .events = POLLOUT};
    if (poll(&state, 1, STALL_SECONDS * 1000) == 0)
        return km_fail(KM_UNAVAILABLE, "the reader of %s has taken nothing for %d seconds",
                       output->is_syslog ? "syslog's socket" : "standard output", STALL_SECONDS);
    if (!output->is_syslog && state.revents & (POLLERR | POLLHUP | POLLNVAL))
        return km_fail(KM_UNAVAILABLE, "the reader of standard output has closed it");
    return KM_SUCCESS;
}

// The header is that of syslog(3), which cannot be used here: it hides failures, blocks, and knows only /dev/log.
static KM_RESULT send_datagram(km_line_output *output, km_span *lines) {
    time_t now = time(NULL);
    char when[32] = "", header[128];
    strftime(when, sizeof when, "%b %e %T", localtime_r(&now, &(struct tm){0}));
    snprintf(header, sizeof header, "<%d>%s %s[%d]: ", output->priority, when, output->tag, (int)getpid());

    km_span rest = *lines, line = km_span_split(&rest, '\n');
    struct iovec parts[] = {{header, strlen(header)}, {(void *)line.data, line.len}};
    if (sendmsg(output->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = KM_COUNT(parts)}, MSG_NOSIGNAL) >= 0)
        *lines = rest;
    else if (errno != EAGAIN && errno != EINTR)
        return fail_syslog(output);
    return KM_SUCCESS;
}

// A pipe keeps up to PIPE_BUF bytes together, also among the writes of other processes. A longer line goes alone.
static km_span lines_for_one_write(km_span lines) {
    const uint8_t *end = memrchr(lines.data, '\n', KM_MIN(lines.len, PIPE_BUF));
    if (!end)
        end = memchr(lines.data, '\n', lines.len);
    return (km_span){lines.data, (size_t)(end - lines.data) + 1};
}

// Takes what was written off *bytes.
static KM_RESULT write_stdout(km_span *bytes) {
    while (bytes->len > 0) {
        ssize_t written = write(STDOUT_FILENO, bytes->data, bytes->len);
        if (written > 0) {
            stdout_is_inside_line = bytes->data[written - 1] != '\n';
            *bytes = km_span_from(*bytes, (size_t)written);
        } else if (errno == EAGAIN) { // Whoever shares the descriptor may have made it non-blocking.
            poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return km_fail(KM_UNAVAILABLE, "cannot write standard output: %m");
        }
    }
    return KM_SUCCESS;
}

// A line that a full disk has cut is ended, and sent again whole.
static KM_RESULT write_lines(km_span *lines) {
    km_span newline = km_span_of(stdout_is_inside_line ? "\n" : "");
    KM_TRY(write_stdout(&newline));

    km_span chosen = lines_for_one_write(*lines), unwritten = chosen;
    km_status status = write_stdout(&unwritten);
    const uint8_t *last_end = memrchr(chosen.data, '\n', chosen.len - unwritten.len);
    if (last_end)
        *lines = km_span_from(*lines, (size_t)(last_end - chosen.data) + 1);
    return status;
}

km_status km_line_output_send(km_line_output *output, km_span *lines) {
    KM_TRY(km_line_output_wait(output));
    if (!output->is_syslog) {
        pthread_mutex_lock(output->stdout_lock);
        km_status status = write_lines(lines);
        pthread_mutex_unlock(output->stdout_lock);
        return status;
    }

    // A daemon that has restarted since the last line is no failure.
    if (send_datagram(output, lines).code == KM_OK)
        return KM_SUCCESS;
    KM_TRY(km_line_output_wait(output));
    return send_datagram(output, lines);
}
