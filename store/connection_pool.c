// Borrowers wait in one queue, and only the first of them takes a connection or asks for a new one. New connections
// are opened one at a time, by a short-lived connector thread. That can take seconds if the URL's first host is silent,
// and meanwhile the borrower takes any connection that another returns.
#include "store/connection_pool.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <utlist.h>

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/thread.h"
#include "common/system/file.h"
#include "store/database_url.h"

enum {
    // Most statements end sooner than a new connection is made, so a quiet process needs only one.
    GROW_AFTER_MS = 2,
    // Other processes may need the idle connections, if the server limits their number.
    CLOSE_IDLE_AFTER_MS = 5000,
    // A failure to connect stands for a moment, so that a queue of calls does not wait out a timeout each.
    RECONNECT_PAUSE_MS = 200,
    GROW_PAUSE_MS = 1000,
    MAX_WAIT_MS = 3000,
};

typedef struct borrower {
    bool priority;
    int64_t since_us;
    struct borrower *prev, *next;
} borrower;

typedef struct {
    PGconn *connection;
    int64_t since_us;
} idle_connection;

struct km_connection_pool {
    char *url_file;
    unsigned size;
    atomic_bool doubts_commits;
    pthread_mutex_t lock; // Guards the rest.
    pthread_cond_t changed;
    km_database_url url; // Only the thread that is connecting replaces it, so that thread may read it with no lock.
    borrower *queue;
    idle_connection *idle; // The one that was returned last is at the end.
    unsigned open_count, idle_count, lent_without_priority;
    bool connecting, has_connector;
    // The next new connection may lead to another server, so it takes the place of all the others. Otherwise a cache
    // could be filled from a server that lacks the changes which the watcher has already seen.
    bool replacing;
    unsigned generation; // Counts those replacements.
    pthread_t connector;
    km_status connect_failure; // Of the last attempt.
    int64_t connect_ended_us;
};

km_status km_connection_pool_open(const char *url, const char *url_file, unsigned size, km_connection_pool **out) {
    km_database_url parsed = {0};
    KM_TRY(km_database_url_parse(km_span_of(url), &parsed));
    km_connection_pool *pool = KM_NEW(km_connection_pool);
    *pool = (km_connection_pool){.url_file = url_file ? km_text_copy(km_span_of(url_file)) : NULL,
                                 .size = size,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .changed = PTHREAD_COND_INITIALIZER,
                                 .url = parsed,
                                 .idle = km_alloc(size, sizeof(idle_connection))};
    *out = pool;
    return KM_SUCCESS;
}

// Closes the connections that were already idle at that time. KM_NEVER closes all idle ones.
static void close_idle_since(km_connection_pool *pool, int64_t time_us) {
    unsigned closed = 0;
    while (closed < pool->idle_count && pool->idle[closed].since_us <= time_us)
        PQfinish(pool->idle[closed++].connection);
    pool->open_count -= closed;
    pool->idle_count -= closed;
    memmove(pool->idle, pool->idle + closed, pool->idle_count * sizeof *pool->idle);
}

// Whether the file now holds another valid URL. A pipe, such as a shell's <(...), can be read only once.
static bool take_new_url(km_connection_pool *pool) {
    struct stat file;
    KM_AUTO(km_secret) text = {0};
    km_database_url url = {0};
    if (!pool->url_file || stat(pool->url_file, &file) != 0 || !S_ISREG(file.st_mode) ||
        km_file_read_secret(pool->url_file, &text).code != KM_OK ||
        km_span_equal(km_secret_span(&text), km_secret_span(&pool->url.text)) ||
        km_database_url_parse(km_secret_span(&text), &url).code != KM_OK)
        return false;

    pthread_mutex_lock(&pool->lock);
    km_database_url_free(&pool->url);
    pool->url = url;
    pool->replacing = true;
    pthread_mutex_unlock(&pool->lock);
    km_log_debug("took a new database URL", "file", pool->url_file);
    return true;
}

static void end_connecting(km_connection_pool *pool, km_status status) {
    pool->connecting = false;
    pool->connect_failure = status;
    pool->connect_ended_us = km_now_us();
    pthread_cond_broadcast(&pool->changed);
}

// The connector thread.
static void *add_connection(void *context) {
    km_connection_pool *pool = context;
    PGconn *connection = NULL;
    km_status status = km_database_url_connect(&pool->url, &connection);
    if (status.code != KM_OK && take_new_url(pool))
        status = km_database_url_connect(&pool->url, &connection);
    if (status.code == KM_OK)
        km_log_debug("connected to the database", "host", PQhost(connection), "port", PQport(connection));
    else
        km_log_debug("could not connect to the database", "cause", status.message);

    pthread_mutex_lock(&pool->lock);
    if (status.code == KM_OK && pool->replacing) {
        close_idle_since(pool, KM_NEVER);
        pool->generation++;
        pool->replacing = false;
    }
    if (status.code == KM_OK && pool->open_count < pool->size) {
        pool->idle[pool->idle_count++] = (idle_connection){connection, km_now_us()};
        pool->open_count++;
    } else {
        PQfinish(connection);
    }
    end_connecting(pool, status);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

// A caller that holds the lock must know that `connecting` is false. Only then will the thread not need the lock again.
static void join_connector(km_connection_pool *pool) {
    if (pool->has_connector)
        pthread_join(pool->connector, NULL);
    pool->has_connector = false;
}

static void start_connecting(km_connection_pool *pool) {
    join_connector(pool);
    km_status status = km_thread_start("km-connect", add_connection, pool, &pool->connector);
    if (status.code != KM_OK) {
        end_connecting(pool, km_status_as(KM_UNAVAILABLE, status));
        return;
    }
    // The thread cannot end its attempt before these are set, because that takes the lock, which the caller holds.
    pool->connecting = true;
    pool->has_connector = true;
}

static bool may_take_idle(const km_connection_pool *pool, const borrower *self) {
    // While the server refuses more, for whatever reason, the pool is as large as it can be.
    unsigned most = pool->connect_failure.code == KM_OK ? pool->size : pool->open_count;
    return pool->idle_count > 0 && (self->priority || most == 1 || pool->lent_without_priority + 1 < most);
}

// When the first borrower should ask for a new connection, or KM_NEVER.
static int64_t time_to_connect_us(const km_connection_pool *pool, const borrower *self) {
    bool failed = pool->connect_failure.code != KM_OK;
    if (pool->connecting || pool->open_count == pool->size || (pool->idle_count > 0 && !failed))
        return KM_NEVER;
    if (failed)
        return pool->connect_ended_us + (pool->open_count > 0 ? GROW_PAUSE_MS : RECONNECT_PAUSE_MS) * KM_US_PER_MS;
    return pool->open_count > 0 ? self->since_us + GROW_AFTER_MS * KM_US_PER_MS : 0;
}

static KM_RESULT none_came_free(const km_connection_pool *pool) {
    if (pool->connect_failure.code != KM_OK)
        return pool->connect_failure;
    if (pool->connecting)
        return km_fail(KM_UNAVAILABLE, "the database is out of reach: it answers no connection, old or new");
    return km_fail(KM_UNAVAILABLE, "all connections to the database stayed busy for %d s; see --database-connections",
                   MAX_WAIT_MS / 1000);
}

// On success an idle connection is there for this borrower.
static KM_RESULT wait_for_connection(km_connection_pool *pool, borrower *self) {
    int64_t deadline_us = self->since_us + MAX_WAIT_MS * KM_US_PER_MS;
    for (;;) {
        bool first = pool->queue == self;
        if (first && may_take_idle(pool, self))
            return KM_SUCCESS;

        int64_t now_us = km_now_us();
        int64_t connect_us = first ? time_to_connect_us(pool, self) : KM_NEVER;
        bool none_will_come = first && pool->open_count == 0 && !pool->connecting && connect_us > now_us;
        // With no connection at all, the URL's own timeouts bound the wait: it may list several silent hosts.
        bool awaits_only_one = pool->open_count == 0 && pool->connecting && pool->connect_ended_us < self->since_us;
        if (none_will_come || (now_us >= deadline_us && !awaits_only_one))
            return none_came_free(pool);

        if (connect_us <= now_us)
            start_connecting(pool);
        else
            km_thread_wait_until(&pool->changed, &pool->lock,
                                 awaits_only_one ? KM_NEVER : KM_MIN(connect_us, deadline_us));
    }
}

km_status km_connection_pool_borrow(km_connection_pool *pool, bool priority, PGconn **out, unsigned *generation) {
    borrower self = {.priority = priority, .since_us = km_now_us()};
    pthread_mutex_lock(&pool->lock);
    if (priority)
        DL_PREPEND(pool->queue, &self);
    else
        DL_APPEND(pool->queue, &self);
    km_status status = wait_for_connection(pool, &self);
    DL_DELETE(pool->queue, &self);
    if (status.code == KM_OK) {
        *out = pool->idle[--pool->idle_count].connection;
        *generation = pool->generation;
        if (!priority)
            pool->lent_without_priority++;
        close_idle_since(pool, self.since_us - CLOSE_IDLE_AFTER_MS * KM_US_PER_MS);
    }
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    return status;
}

void km_connection_pool_return(km_connection_pool *pool, bool priority, PGconn *connection, unsigned generation,
                               bool sound) {
    pthread_mutex_lock(&pool->lock);
    if (!priority)
        pool->lent_without_priority--;
    if (generation == pool->generation) {
        pool->idle[pool->idle_count++] = (idle_connection){connection, km_now_us()};
        if (!sound)
            close_idle_since(pool, KM_NEVER);
    } else {
        PQfinish(connection);
        pool->open_count--;
    }
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

void km_connection_pool_seek_writable(km_connection_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->replacing = true;
    if (!pool->connecting && km_now_us() >= pool->connect_ended_us + GROW_PAUSE_MS * KM_US_PER_MS)
        start_connecting(pool);
    pthread_mutex_unlock(&pool->lock);
}

km_status km_connection_pool_fail(km_connection_pool *pool, km_code code, const char *what, const char *reason) {
    pthread_mutex_lock(&pool->lock);
    km_status status = km_database_url_fail(&pool->url, code, what, reason);
    pthread_mutex_unlock(&pool->lock);
    return status;
}

bool km_connection_pool_doubts_commits(const km_connection_pool *pool) {
    return atomic_load(&pool->doubts_commits);
}

void km_connection_pool_doubt_commits(km_connection_pool *pool, bool doubt) {
    atomic_store(&pool->doubts_commits, doubt);
}

void km_connection_pool_free(km_connection_pool **pool) {
    if (!*pool)
        return;
    join_connector(*pool);
    close_idle_since(*pool, KM_NEVER);
    km_database_url_free(&(*pool)->url);
    free((*pool)->url_file);
    free((*pool)->idle);
    free(*pool);
    *pool = NULL;
}
