#include "tests/support/own_process.h"

#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/system/file.h"
#include "tests/support/unit.h"

static const char *field_of(const char *status, const char *name) {
    const char *line = strstr(status, name);
    if (!line)
        FAIL("a thread's status has no field %s", name);
    return line + strlen(name);
}

static test_threads sum_up_threads(const char *process, const char *prefix) {
    char pattern[64];
    snprintf(pattern, sizeof pattern, "/proc/%s/task/*/status", process);
    test_threads threads = {.all_asleep = true, .all_stopped = true, .blocked_signals = UINT64_MAX};
    glob_t paths;
    assert_int_equal(glob(pattern, 0, NULL, &paths), 0);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        KM_AUTO(km_buffer) file = {0};
        if (km_file_read(paths.gl_pathv[i], KM_KIB(64), &file).code != KM_OK)
            continue; // The thread has ended.
        const char *status = km_buffer_text(&file);
        if (!km_span_starts_with(km_span_of(field_of(status, "Name:\t")), prefix))
            continue;
        threads.count++;
        threads.all_asleep &= *field_of(status, "State:\t") == 'S';
        threads.all_stopped &= *field_of(status, "State:\t") == 'T';
        threads.context_switches += strtoull(field_of(status, "\nvoluntary_ctxt_switches:"), NULL, 10);
        threads.blocked_signals &= strtoull(field_of(status, "SigBlk:"), NULL, 16);
    }
    globfree(&paths);
    return threads;
}

test_threads test_threads_named(const char *prefix) {
    return sum_up_threads("self", prefix);
}

test_threads test_threads_of(pid_t process) {
    char number[16];
    snprintf(number, sizeof number, "%d", process);
    return sum_up_threads(number, "");
}

test_descriptors test_descriptors_since(const test_descriptors *before) {
    test_descriptors set = {0};
    for (int fd = 0; fd < TEST_MAX_FD; fd++) {
        struct stat file;
        if (fstat(fd, &file) == 0 && !(before && before->inodes[fd]))
            set.inodes[fd] = S_ISSOCK(file.st_mode) ? file.st_ino : 1;
    }
    return set;
}

size_t test_descriptors_count(const test_descriptors *set) {
    size_t count = 0;
    for (int fd = 0; fd < TEST_MAX_FD; fd++)
        count += set->inodes[fd] != 0;
    return count;
}
