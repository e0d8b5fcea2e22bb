// What a test of libkeymill can see of the process that it runs in: its threads and its descriptors.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { TEST_MAX_FD = 256 };

typedef struct {
    size_t count;
    bool all_asleep, all_stopped;
    uint64_t context_switches; // Of them all.
    uint64_t blocked_signals;  // By every one of them. Signal n is bit n - 1.
} test_threads;

// Sums up the threads whose names start with the prefix.
test_threads test_threads_named(const char *prefix);
// The same for all the threads of another process.
test_threads test_threads_of(pid_t process);

// A set of descriptors below TEST_MAX_FD. Each socket has its inode, and whatever else is open has 1.
typedef struct {
    uint64_t inodes[TEST_MAX_FD];
} test_descriptors;

// Those that are open now, and were not in `before`, which may be NULL.
test_descriptors test_descriptors_since(const test_descriptors *before);
size_t test_descriptors_count(const test_descriptors *set);
