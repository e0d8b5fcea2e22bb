#include "coordinator/cache/key_uses.h"

#include <uthash.h>

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/formats/encoding.h"
#include "store/key_uses.h"

// One batch a second bounds the load on the database. With more versions in use than that, their times are written
// later, and each row then stands for more calls.
enum { PERIOD_MS = 1000, BATCH = 1000, MAX_WAITING = 200000, FLUSHED_BATCHES = 50 };

typedef struct {
    uint8_t key_id[KM_ID_BYTES];
    uint32_t number;
} version_name;

typedef struct {
    version_name version;
    int64_t time;
    bool in_batch; // This very time is on its way to the database.
    UT_hash_handle hh;
} waiting_use;

struct km_key_uses {
    km_database_task task;
    km_database_threads *thread;
    km_timer tick;
    waiting_use *waiting; // Those that have waited longest come first.
    bool overflowed;

    km_key_use batch[BATCH];
    size_t batch_count; // The batch is a copy of this many of the first waiting uses. 0 when none is being written.
};

static void append(km_key_uses *uses, waiting_use *use) {
    HASH_ADD(hh, uses->waiting, version, sizeof use->version, use);
}

void km_key_uses_note(km_key_uses *uses, const uint8_t key_id[KM_ID_BYTES], uint32_t number, int64_t time) {
    version_name version = {.number = number};
    memcpy(version.key_id, key_id, KM_ID_BYTES);
    waiting_use *use = NULL;
    HASH_FIND(hh, uses->waiting, &version, sizeof version, use);
    if (!use && HASH_COUNT(uses->waiting) >= MAX_WAITING) {
        if (!uses->overflowed)
            km_log(KM_LOG_WARNING, "too many key versions are in use to record the last use of each");
        uses->overflowed = true;
        return;
    }

    if (!use) {
        use = KM_NEW(waiting_use);
        use->version = version;
        append(uses, use);
    }
    use->time = time;
    use->in_batch = false;
}

// Copies the uses from *next on, and moves *next past them.
static size_t fill_batch(waiting_use **next, km_key_use batch[BATCH]) {
    size_t count = 0;
    for (; *next && count < BATCH; *next = (*next)->hh.next, count++) {
        waiting_use *use = *next;
        batch[count] = (km_key_use){.number = use->version.number, .time = use->time};
        km_hex_format(KM_SPAN(use->version.key_id), batch[count].key_id);
        use->in_batch = true;
    }
    return count;
}

// A version that was used again meanwhile goes to the back, so that it cannot keep the others waiting.
static void drop_written(km_key_uses *uses, size_t count) {
    for (size_t i = 0; i < count && uses->waiting; i++) {
        waiting_use *use = uses->waiting;
        // NOLINTNEXTLINE(clang-analyzer-*): it does not know that the use is in the table.
        HASH_DEL(uses->waiting, use);
        if (use->in_batch)
            free(use);
        else
            append(uses, use);
    }
    if (!uses->waiting)
        uses->overflowed = false;
}

static KM_RESULT write_batch(km_database_task *task, km_store *store) {
    km_key_uses *uses = KM_CONTAINER(task, km_key_uses, task);
    return km_store_record_uses(store, uses->batch, uses->batch_count);
}

// After a failure the uses wait for the next tick. It is not logged here, because the watcher reports the database.
static void batch_is_done(km_database_task *task) {
    km_key_uses *uses = KM_CONTAINER(task, km_key_uses, task);
    if (task->status.code == KM_OK)
        drop_written(uses, uses->batch_count);
    uses->batch_count = 0;
}

static void tick(void *context) {
    km_key_uses *uses = context;
    if (uses->batch_count > 0 || !uses->waiting)
        return;
    waiting_use *next = uses->waiting;
    uses->batch_count = fill_batch(&next, uses->batch);
    km_database_threads_submit(uses->thread, &uses->task);
}

km_status km_key_uses_start(km_database *database, km_key_uses **out) {
    km_key_uses *uses = *out = KM_NEW(km_key_uses);
    uses->task = (km_database_task){.run = write_batch, .done = batch_is_done};
    km_timer_init(&uses->tick, database->loop, tick, uses);
    km_timer_repeat(&uses->tick, PERIOD_MS);
    return km_database_threads_start(database, 1, &uses->thread);
}

// The database thread may still have the last batch, so this has a batch of its own.
km_status km_key_uses_flush(km_key_uses *uses, km_store *store) {
    km_key_use batch[BATCH];
    waiting_use *next = uses->waiting;
    for (int i = 0; i < FLUSHED_BATCHES && next; i++)
        KM_TRY(km_store_record_uses(store, batch, fill_batch(&next, batch)));
    return KM_SUCCESS;
}
