// The CPU time of each thread of local processes. One full thread limits a process, however idle its others are.
#pragma once

#include <stddef.h>
#include <sys/types.h>

typedef enum {
    KM_THREAD_FRONT,      // A coordinator with one front thread has none of these: its loop runs the fronts.
    KM_THREAD_LOOP,       // A coordinator's main thread.
    KM_THREAD_LINK,       // nng's threads in a coordinator.
    KM_THREAD_BACKGROUND, // A coordinator's others, which write the audit files and the log, and use the database.
    KM_THREAD_GENERATOR,  // Any of the bench's own.
    KM_THREAD_KIND_COUNT,
} km_thread_kind;

enum { KM_MAX_MEASURED_THREADS = 1024 };

typedef struct {
    struct {
        pid_t id;
        km_thread_kind kind;
        double cpu_seconds;
    } threads[KM_MAX_MEASURED_THREADS];
    size_t count;
} km_thread_usage;

// CPU seconds. Both are NAN if there is no thread of the kind.
typedef struct {
    double busiest, total;
} km_thread_times;

// Adds the threads of a coordinator, or of the bench itself. It adds none if the kernel keeps no such figures.
void km_thread_usage_add(km_thread_usage *usage, pid_t process);
km_thread_times km_thread_usage_between(const km_thread_usage *before, const km_thread_usage *after,
                                        km_thread_kind kind);
