#include "coordinator/database/threads.h"

#include <stdlib.h>

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/thread.h"

struct km_database_threads {
    km_database *database;
    bool priority;
    unsigned started, max_threads; // Only the loop's thread uses these.
    pthread_cond_t has_work;
    pthread_mutex_t lock; // Guards the rest.
    km_post *first, *last;
    unsigned unfinished;
};

static km_database_task *next_task(km_database_threads *threads) {
    pthread_mutex_lock(&threads->lock);
    while (!threads->first)
        pthread_cond_wait(&threads->has_work, &threads->lock);
    km_post *post = threads->first;
    threads->first = post->next;
    pthread_mutex_unlock(&threads->lock);
    return KM_CONTAINER(post, km_database_task, post);
}

static void finish_task(km_post *post) {
    km_database_task *task = KM_CONTAINER(post, km_database_task, post);
    task->done(task);
}

static void *serve(void *context) {
    km_database_threads *threads = context;
    km_store *store = km_store_open_in_pool(threads->database->connections, threads->priority);
    for (;;) {
        km_database_task *task = next_task(threads);
        km_cluster_keys_give(&threads->database->keys, store);
        task->status = task->run(task, store);

        pthread_mutex_lock(&threads->lock);
        threads->unfinished--;
        pthread_mutex_unlock(&threads->lock);
        // The loop's thread owns the task from here on, and may free it.
        km_loop_post(threads->database->loop, &task->post);
    }
    return NULL;
}

static KM_RESULT add_thread(km_database_threads *threads) {
    pthread_t thread;
    KM_TRY(km_thread_start("km-database", serve, threads, &thread));
    pthread_detach(thread);
    threads->started++;
    return KM_SUCCESS;
}

static KM_RESULT start(km_database *database, unsigned count, bool priority, km_database_threads **out) {
    *out = KM_NEW(km_database_threads);
    **out = (km_database_threads){.database = database,
                                  .priority = priority,
                                  .max_threads = count,
                                  .has_work = PTHREAD_COND_INITIALIZER,
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    return add_thread(*out);
}

km_status km_database_threads_start(km_database *database, unsigned count, km_database_threads **out) {
    return start(database, count, false, out);
}

km_status km_database_priority_thread_start(km_database *database, km_database_threads **out) {
    return start(database, 1, true, out);
}

void km_database_threads_submit(km_database_threads *threads, km_database_task *task) {
    task->post = (km_post){.run = finish_task};
    pthread_mutex_lock(&threads->lock);
    if (threads->first)
        threads->last->next = &task->post;
    else
        threads->first = &task->post;
    threads->last = &task->post;
    threads->unfinished++;
    bool all_busy = threads->unfinished > threads->started;
    pthread_cond_signal(&threads->has_work);
    pthread_mutex_unlock(&threads->lock);

    if (!all_busy || threads->started >= threads->max_threads)
        return;
    km_status status = add_thread(threads);
    if (status.code != KM_OK) {
        km_log(KM_LOG_WARNING, "going on with fewer database threads", "cause", status.message);
        threads->max_threads = threads->started;
    }
}
