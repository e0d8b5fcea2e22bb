#include "coordinator/database/threads.h"

#include <stdlib.h>

#include "common/memory.h"
#include "common/thread.h"

struct km_database_threads {
    km_database *database;
    pthread_cond_t has_work;
    pthread_mutex_t lock; // Guards the list.
    km_post *first, *last;
};

static km_errand *next_errand(km_database_threads *threads) {
    pthread_mutex_lock(&threads->lock);
    while (!threads->first)
        pthread_cond_wait(&threads->has_work, &threads->lock);
    km_post *post = threads->first;
    threads->first = post->next;
    pthread_mutex_unlock(&threads->lock);
    return KM_CONTAINER(post, km_errand, post);
}

static void finish_errand(km_post *post) {
    km_errand *errand = KM_CONTAINER(post, km_errand, post);
    errand->done(errand);
}

static void *serve(void *context) {
    km_database_threads *threads = context;
    km_store *store = NULL;
    if (km_store_open(threads->database->url, &store).code != KM_OK)
        km_panic("a database URL that was checked is no longer valid");
    for (bool has_keys = false;;) {
        km_errand *errand = next_errand(threads);
        if (!has_keys && atomic_load(&threads->database->has_keys)) {
            km_store_set_keys(store, &threads->database->keys);
            has_keys = true;
        }
        errand->status = errand->run(errand, store);
        km_loop_post(threads->database->loop, &errand->post);
    }
    return NULL;
}

km_status km_database_threads_start(km_database *database, unsigned count, km_database_threads **out) {
    KM_AUTO_PTR(km_store) checked = NULL;
    KM_TRY(km_store_open(database->url, &checked));
    km_database_threads *threads = *out = KM_NEW(km_database_threads);
    *threads = (km_database_threads){
        .database = database, .has_work = PTHREAD_COND_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (unsigned i = 0; i < count; i++) {
        pthread_t thread;
        KM_TRY(km_thread_start("km-database", serve, threads, &thread));
        pthread_detach(thread);
    }
    return KM_SUCCESS;
}

void km_database_threads_submit(km_database_threads *threads, km_errand *errand) {
    errand->post = (km_post){.run = finish_errand};
    pthread_mutex_lock(&threads->lock);
    *(threads->first ? &threads->last->next : &threads->first) = &errand->post;
    threads->last = &errand->post;
    pthread_cond_signal(&threads->has_work);
    pthread_mutex_unlock(&threads->lock);
}
