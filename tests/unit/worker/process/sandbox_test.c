// Each check runs in a child of its own, since a filter is for good. All of them touch only that child.
#include "worker/process/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/unit.h"

static bool reads_a_file(void) {
    return open("/dev/null", O_RDONLY) >= 0;
}

static bool writes_a_file(void) {
    return open("/dev/null", O_WRONLY) >= 0;
}

static bool creates_a_file(void) {
    return open("/dev/null", O_WRONLY | O_CREAT, 0600) >= 0;
}

static bool looks_up_a_name(void) {
    struct addrinfo *found = NULL;
    return getaddrinfo("localhost", "1", NULL, &found) == 0;
}

static void *do_nothing(void *argument) {
    return argument;
}

static bool starts_a_thread(void) {
    pthread_t thread;
    return pthread_create(&thread, NULL, do_nothing, NULL) == 0 && pthread_join(thread, NULL) == 0;
}

static bool listens(void) {
    return listen(-1, 1) != 0 && errno == EBADF;
}

static bool executes(void) {
    return execv("", (char *[]){"none", NULL}) != 0 && errno == ENOENT;
}

static bool reads_memory_by_pid(void) {
    char byte = 0;
    struct iovec place = {&byte, 1};
    return process_vm_readv(getpid(), &place, 1, &place, 1, 0) == 1;
}

static bool sends_signals(void) {
    return kill(getpid(), 0) == 0;
}

static bool succeeds_under(const km_sandbox_needs *needs, bool (*check)(void)) {
    pid_t child = fork();
    if (child == 0)
        _exit(needs && km_sandbox_enter(*needs).code != KM_OK ? 2 : check());
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) < 2);
    return WEXITSTATUS(status);
}

TEST(each_filter_allows_what_its_worker_needs_and_no_more) {
    static const struct {
        bool (*check)(void);
        bool in_software, with_devices, with_vendor_code;
    } cases[] = {
        {reads_a_file, true, true, true},           {looks_up_a_name, true, true, true},
        {starts_a_thread, true, true, true},        {writes_a_file, false, true, true},
        {creates_a_file, false, false, true},       {listens, false, false, true},
        {sends_signals, false, false, true},        {executes, false, false, false},
        {reads_memory_by_pid, false, false, false},
    };
    for (size_t i = 0; i < KM_COUNT(cases); i++) {
        print_message("case %zu\n", i);
        assert_true(succeeds_under(NULL, cases[i].check));
        assert_int_equal(succeeds_under(&(km_sandbox_needs){0}, cases[i].check), cases[i].in_software);
        assert_int_equal(succeeds_under(&(km_sandbox_needs){.opens_devices = true}, cases[i].check),
                         cases[i].with_devices);
        assert_int_equal(succeeds_under(&(km_sandbox_needs){.loads_vendor_code = true}, cases[i].check),
                         cases[i].with_vendor_code);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_filter_allows_what_its_worker_needs_and_no_more)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
