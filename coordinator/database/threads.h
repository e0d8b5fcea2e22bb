// Threads that use the database, so that the loop never waits for it. They share one pool of connections.
#pragma once

#include <stdatomic.h>

#include "common/base/arena.h"
#include "common/net/loop/loop.h"
#include "coordinator/database/cluster_keys.h"
#include "store/store.h"

// What all such threads share.
typedef struct {
    km_loop *loop;
    km_connection_pool *connections;
    km_cluster_keys keys;
    atomic_bool has_keys; // Whether a worker has ever handed them over.
} km_database;

// A database task. Embed it in the state that it works on. From submission until `done` runs, that state belongs to
// the database thread: the loop's thread must not free it, or touch what `run` uses. A task cannot be cancelled.
typedef struct km_database_task km_database_task;
struct km_database_task {
    KM_RESULT (*run)(km_database_task *task, km_store *store); // On one of the threads.
    void (*done)(km_database_task *task);                      // Then on the loop's.
    km_status status;
    km_arena arena; // For results. Freeing it is up to `done`.
    km_post post;
};

typedef struct km_database_threads km_database_threads;

// Up to `count` threads. All but the first start when they are needed, and all run until the process ends.
KM_RESULT km_database_threads_start(km_database *database, unsigned count, km_database_threads **out);
// One thread, which does not wait for a connection behind the others.
KM_RESULT km_database_priority_thread_start(km_database *database, km_database_threads **out);
// Tasks start in order. Callers bound how many they submit.
void km_database_threads_submit(km_database_threads *threads, km_database_task *task);
