// The queue lasts as long as its process, so each test runs a child whose standard error is a pipe.
#include "common/base/log_queue.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/buffer.h"
#include "common/base/log.h"
#include "common/system/exit.h"
#include "tests/support/unit.h"

// These are more than a pipe and both halves of the queue hold.
enum { MANY_LINES = 30000, STUCK_SECONDS = 60 };

typedef struct {
    pid_t pid;
    int log_fd, gate_fd;
} child;

// The child reads this pipe to wait until its parent closes the other end.
static int gate_fd;

static child start(void (*body)(void), int log_flags) {
    int log[2] = {-1, -1}, gate[2] = {-1, -1};
    assert_true(pipe(log) == 0 && pipe(gate) == 0 && fcntl(log[1], F_SETFL, log_flags) == 0);
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0) {
        alarm(STUCK_SECONDS);
        signal(SIGPIPE, SIG_IGN);
        dup2(log[1], STDERR_FILENO);
        close(log[0]);
        close(gate[1]);
        gate_fd = gate[0];
        if (km_log_queue_start().code == KM_OK)
            body();
        _exit(EXIT_FAILURE);
    }
    close(log[1]);
    close(gate[0]);
    return (child){pid, log[0], gate[1]};
}

static int await(const child *running, int options) {
    int status = 0;
    assert_int_equal(waitpid(running->pid, &status, options), running->pid);
    return status;
}

// Reads until the text has come, or with NULL until the pipe is closed.
static const char *read_until(const child *running, const char *text, km_buffer *log) {
    while (!text || !strstr(km_buffer_text(log), text)) {
        ssize_t got = read(running->log_fd, km_buffer_reserve(log, KM_KIB(64)), KM_KIB(64));
        if (got <= 0)
            break;
        log->len += (size_t)got;
    }
    return km_buffer_text(log);
}

static long count_of(const char *part, km_span log) {
    long count = 0;
    while (log.len > 0) {
        km_span line = km_span_split(&log, '\n');
        assert_true(line.data[0] == '{' && line.data[line.len - 1] == '}');
        count += memmem(line.data, line.len, part, strlen(part)) != NULL;
    }
    return count;
}

static void flood(void) {
    for (int i = 0; i < MANY_LINES; i++)
        km_log(KM_LOG_INFO, "one of many", "number", KM_LOG_NUMBER(i));
}

static void flood_and_wait(void) {
    flood();
    raise(SIGSTOP);
    char nothing;
    km_exit_now((int)read(gate_fd, &nothing, 1));
}

static void check_flood_is_accounted_for(int log_flags) {
    static const char report[] = "\"dropped_in_total\":\"";
    KM_AUTO(km_buffer) log = {0};
    child running = start(flood_and_wait, log_flags);
    assert_true(WIFSTOPPED(await(&running, WUNTRACED)));
    kill(running.pid, SIGCONT);
    read_until(&running, report, &log);
    close(running.gate_fd);
    long dropped = 0;
    for (const char *at = read_until(&running, NULL, &log); (at = strstr(at, report)); at++)
        dropped = strtol(at + strlen(report), NULL, 10);
    assert_int_equal(await(&running, 0), 0);
    assert_true(dropped > 0);
    assert_int_equal(count_of("one of many", km_buffer_span(&log)) + dropped, MANY_LINES);
}

TEST(each_line_is_written_whole_or_counted) {
    check_flood_is_accounted_for(0);
}

TEST(so_it_is_when_the_pipe_does_not_block) {
    check_flood_is_accounted_for(O_NONBLOCK);
}

static void flood_and_exit(void) {
    flood();
    exit(EXIT_SUCCESS);
}

TEST(an_unread_log_does_not_prevent_the_exit) {
    child running = start(flood_and_exit, 0);
    assert_int_equal(await(&running, 0), 0);
}

static void log_once_nobody_listens(void) {
    char nothing;
    if (read(gate_fd, &nothing, 1) == 0)
        km_log(KM_LOG_INFO, "unheard");
    while (km_log_queue_dropped() == 0)
        km_log_queue_flush();
    km_log_queue_flush();
    _exit((int)km_log_queue_dropped());
}

TEST(a_line_for_a_closed_pipe_is_counted_once) {
    child running = start(log_once_nobody_listens, 0);
    close(running.log_fd);
    close(running.gate_fd);
    int status = await(&running, 0);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
}

static void log_and_panic(void) {
    km_log(KM_LOG_INFO, "before");
    km_panic("the reason");
}

TEST(a_panic_writes_the_last_lines) {
    KM_AUTO(km_buffer) log = {0};
    child running = start(log_and_panic, 0);
    assert_non_null(strstr(read_until(&running, NULL, &log), "\"before\"}\nkeymill: stopping at once: the reason\n"));
    assert_int_equal(WTERMSIG(await(&running, 0)), SIGABRT);
}

static void flood_and_panic(void) {
    // qemu-user reports a fatal signal on standard error, where it would wait for ever for room. So the abort is turned
    // into an exit, with the signal's number as its status.
    signal(SIGABRT, _exit);
    flood();
    km_panic("the reason");
}

TEST(an_unread_log_does_not_prevent_a_panic) {
    child running = start(flood_and_panic, 0);
    int status = await(&running, 0);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == SIGABRT);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_line_is_written_whole_or_counted),
                                       cmocka_unit_test(so_it_is_when_the_pipe_does_not_block),
                                       cmocka_unit_test(an_unread_log_does_not_prevent_the_exit),
                                       cmocka_unit_test(a_line_for_a_closed_pipe_is_counted_once),
                                       cmocka_unit_test(a_panic_writes_the_last_lines),
                                       cmocka_unit_test(an_unread_log_does_not_prevent_a_panic)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
