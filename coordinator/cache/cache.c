#include "coordinator/cache/cache.h"

#include <uthash.h>
#include <utlist.h>

#include "common/base/index.h"
#include "common/base/memory.h"
#include "coordinator/loop/fair_queue.h"

enum { THREADS = 2, LOOKUP_COST_NS = 100 * 1000, USUAL_ID_BYTES = 32 };

// An entry exists while it has a value or a look-up. The look-up keeps it alive for the database thread, which reads
// its id.
typedef struct entry {
    struct lookup *lookup;
    struct entry *prev, *next; // The ring of entries that have a value.
    km_indexed indexed;
    km_cached *value;
    size_t id_len;
    uint8_t id[];
} entry;

// The reading of one row. It is either in the cache's queue or running, and is freed only when it is in neither state:
// it goes on even if all its jobs have been abandoned.
typedef struct lookup {
    km_database_task task;
    km_job turn; // Its place in the queue.
    km_cache *cache;
    entry *entry;
    uintptr_t owner;
    void *row;
    // The jobs that asked before the read began, and after. cache.h explains the difference.
    km_job_list asked_before, asked_during;
    bool running;
    bool outdated; // The row changed while it was being read.
    struct lookup *prev, *next;
} lookup;

struct km_cache {
    km_cache_config config;
    km_database_threads *threads;
    km_index by_id;
    entry *ring;
    size_t bytes, count;
    lookup *lookups;
    km_fair_queue waiting;
    unsigned running;
    km_timer start, tick;
};

static km_span id_of(const entry *item) {
    return (km_span){item->id, item->id_len};
}

static uint32_t hash_of(km_span id) {
    unsigned hash;
    HASH_VALUE(id.data, id.len, hash);
    return hash;
}

static entry *find_hashed(const km_cache *cache, km_span id, uint32_t hash) {
    for (km_indexed *each = km_index_chain(&cache->by_id, hash); each; each = each->next) {
        entry *item = KM_CONTAINER(each, entry, indexed);
        if (each->hash == hash && km_span_equal(id_of(item), id))
            return item;
    }
    return NULL;
}

static entry *find(const km_cache *cache, km_span id) {
    return find_hashed(cache, id, hash_of(id));
}

static size_t weight(const entry *item) {
    return sizeof *item + item->id_len + item->value->bytes;
}

static void drop_value(km_cache *cache, entry *item) {
    if (!item->value)
        return;
    CDL_DELETE(cache->ring, item);
    cache->bytes -= weight(item);
    cache->count--;
    item->value->stale = true;
    km_cached_drop(item->value);
    item->value = NULL;
}

static void forget_if_empty(km_cache *cache, entry *item) {
    if (!item->value && !item->lookup) {
        km_index_remove(&cache->by_id, &item->indexed);
        free(item);
    }
}

// The clock algorithm: a value that was used since the hand last passed gets another round.
static void make_room(km_cache *cache, size_t bytes) {
    while (cache->ring && cache->bytes + bytes > cache->config.max_bytes) {
        entry *item = cache->ring;
        if (item->value->used) {
            item->value->used = false;
            cache->ring = item->next;
        } else {
            drop_value(cache, item);
            forget_if_empty(cache, item);
        }
    }
}

static void keep_value(km_cache *cache, entry *item, km_cached *value) {
    make_room(cache, value->bytes);
    km_cached_hold(value);
    value->used = true;
    item->value = value;
    CDL_APPEND(cache->ring, item);
    cache->bytes += weight(item);
    cache->count++;
}

static void enqueue(km_cache *cache, lookup *wanted) {
    wanted->running = false;
    wanted->outdated = false;
    km_fair_queue_push(&cache->waiting, wanted->owner, &wanted->turn);
    km_timer_soon(&cache->start);
}

static void end_lookup(km_cache *cache, lookup *ended) {
    ended->entry->lookup = NULL;
    forget_if_empty(cache, ended->entry);
    DL_DELETE(cache->lookups, ended);
    free(ended);
}

static void resume_all(km_cache *cache, km_job_list jobs, const km_status *status, km_cached *value, bool fresh) {
    while (jobs.head)
        cache->config.resume(km_job_list_pop(&jobs), status, value, fresh);
}

// With the database out of reach, look-ups that wait would each time out in turn.
static void fail_waiting(km_cache *cache, const km_status *status) {
    km_job_list turns = {0};
    km_fair_queue_take_abandoned(&cache->waiting, INT64_MAX, &turns);
    while (turns.head) {
        km_job *turn = km_job_list_pop(&turns);
        lookup *failed = KM_CONTAINER(turn, lookup, turn);
        km_job_list jobs = failed->asked_before;
        end_lookup(cache, failed);
        resume_all(cache, jobs, status, NULL, true);
    }
}

static KM_RESULT read_row(km_database_task *task, km_store *store) {
    lookup *running = KM_CONTAINER(task, lookup, task);
    return running->cache->config.read(store, id_of(running->entry), &task->arena, &running->row);
}

static void row_was_read(km_database_task *task) {
    lookup *done = KM_CONTAINER(task, lookup, task);
    km_cache *cache = done->cache;
    km_cached *value = NULL;
    km_status status = task->status;
    if (status.code == KM_OK)
        status = cache->config.build(cache->config.context, id_of(done->entry), done->row, &value);
    km_arena_free(&task->arena);
    cache->running--;
    km_timer_soon(&cache->start);

    // While the database is out of reach, the old value goes on serving.
    if (status.code != KM_UNAVAILABLE)
        drop_value(cache, done->entry);
    if (value) {
        km_cached_hold(value); // Until the jobs are resumed: the cache may not keep it.
        value->stale = done->outdated;
        if (!done->outdated)
            keep_value(cache, done->entry, value);
    }

    km_job_list before = km_job_list_take(&done->asked_before);
    km_job_list during = km_job_list_take(&done->asked_during);
    bool read_again = status.code != KM_UNAVAILABLE && (done->outdated || (!value && during.head));
    if (read_again) {
        done->asked_before = km_job_list_take(&during);
        enqueue(cache, done);
    } else {
        end_lookup(cache, done);
    }

    // Jobs are resumed only from here on: one may submit another, which must not join the look-up that is ending.
    if (status.code == KM_UNAVAILABLE)
        fail_waiting(cache, &status);
    resume_all(cache, before, &status, value, true);
    resume_all(cache, during, &status, value, false);
    km_cached_drop(value);
}

static void start_lookups(void *context) {
    km_cache *cache = context;
    while (cache->running < THREADS && cache->waiting.count > 0) {
        km_job *turn = km_fair_queue_peek(&cache->waiting);
        km_fair_queue_pop(&cache->waiting);
        lookup *next = KM_CONTAINER(turn, lookup, turn);
        next->running = true;
        cache->running++;
        km_database_threads_submit(cache->threads, &next->task);
    }
}

static void add_lookup(km_cache *cache, entry *item, uintptr_t owner) {
    lookup *added = KM_NEW(lookup);
    added->task.run = read_row;
    added->task.done = row_was_read;
    added->turn.cost_ns = LOOKUP_COST_NS;
    added->cache = cache;
    added->entry = item;
    added->owner = owner;

    item->lookup = added;
    DL_APPEND(cache->lookups, added);
    enqueue(cache, added);
}

static void expire_jobs(void *context) {
    km_cache *cache = context;
    km_job_list abandoned = {0};
    for (lookup *each = cache->lookups; each; each = each->next) {
        km_job_list_take_abandoned(&each->asked_before, cache->tick.loop->now_us, &abandoned);
        km_job_list_take_abandoned(&each->asked_during, cache->tick.loop->now_us, &abandoned);
    }
    km_job_list_abandon(&abandoned, "the database");
}

km_status km_cache_open(km_database *database, const km_cache_config *config, km_cache **out) {
    km_cache *cache = *out = KM_NEW(km_cache);
    cache->config = *config;
    km_timer_init(&cache->start, database->loop, start_lookups, cache);
    km_timer_init(&cache->tick, database->loop, expire_jobs, cache);
    km_timer_repeat(&cache->tick, KM_TICK_MS);
    return km_database_threads_start(database, THREADS, &cache->threads);
}

km_cached *km_cache_get(km_cache *cache, km_span id) {
    entry *item = find(cache, id);
    return item ? item->value : NULL;
}

// Each of the three loops prefetches the memory that the next one, or the caller, will read.
void km_cache_get_many(km_cache *cache, const km_span *ids, size_t count, km_cached **values) {
    uint32_t hashes[KM_CACHE_MANY];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_of(ids[i]);
        km_index_prefetch(&cache->by_id, hashes[i]);
    }
    for (size_t i = 0; i < count; i++)
        km_prefetch(km_index_chain(&cache->by_id, hashes[i]),
                    sizeof(entry) - offsetof(entry, indexed) + USUAL_ID_BYTES);
    for (size_t i = 0; i < count; i++) {
        const entry *item = find_hashed(cache, ids[i], hashes[i]);
        values[i] = item ? item->value : NULL;
        km_prefetch(values[i], cache->config.usual_bytes);
    }
}

km_status km_cache_look_up(km_cache *cache, km_span id, uintptr_t owner, km_job *job) {
    entry *item = find(cache, id);
    if (!item || !item->lookup) {
        // An owner may take half of the room that the others have left.
        size_t own = km_fair_queue_owner_cost_ns(&cache->waiting, owner) / LOOKUP_COST_NS;
        if (cache->waiting.count + own >= cache->config.max_lookups)
            return km_fail(KM_BUSY, "too many look-ups are waiting for the database; try again shortly");
        if (!item) {
            item = km_alloc(1, sizeof *item + id.len);
            item->id_len = id.len;
            memcpy(item->id, id.data, id.len);
            km_index_add(&cache->by_id, &item->indexed, hash_of(id));
        }
        add_lookup(cache, item, owner);
    }

    km_job_list_push(item->lookup->running ? &item->lookup->asked_during : &item->lookup->asked_before, job);
    return KM_SUCCESS;
}

static void invalidate(km_cache *cache, entry *item, bool may_read_again) {
    bool in_use = item->value && item->value->used;
    drop_value(cache, item);
    if (item->lookup)
        item->lookup->outdated = item->lookup->running;
    else if (in_use && may_read_again && cache->waiting.count < cache->config.max_lookups / 2)
        add_lookup(cache, item, (uintptr_t)cache);
    else
        forget_if_empty(cache, item);
}

void km_cache_invalidate(km_cache *cache, km_span id) {
    entry *item = find(cache, id);
    if (item)
        invalidate(cache, item, true);
}

// With NULL for `matches` it drops every value, and reads none again. An entry that has only a look-up cannot be
// matched, so it is always invalidated.
static void invalidate_all(km_cache *cache, km_cache_filter *matches, const void *argument) {
    for (size_t i = 0; i < cache->by_id.bucket_count; i++) {
        km_indexed *each = cache->by_id.buckets[i];
        while (each) {
            entry *item = KM_CONTAINER(each, entry, indexed);
            each = each->next; // Invalidating may free the entry.
            if (!matches || !item->value || matches(item->value, argument))
                invalidate(cache, item, matches != NULL);
        }
    }
}

void km_cache_invalidate_where(km_cache *cache, km_cache_filter *matches, const void *argument) {
    invalidate_all(cache, matches, argument);
}

void km_cache_flush(km_cache *cache) {
    invalidate_all(cache, NULL, NULL);
}

size_t km_cache_count(const km_cache *cache) {
    return cache->count;
}
