#include "coordinator/cache/leases.h"

#include <uthash.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/memory.h"

// A crash forfeits what was leased, so the largest block is a sixteenth of what a version is rotated at.
#define SMALLEST_BLOCK (UINT64_C(1) << 22)
#define LARGEST_BLOCK (UINT64_C(1) << 27)
// After this many encryptions a lease measures its rate, and asks for more if it is running low.
#define REVIEW_EVERY (SMALLEST_BLOCK / 8)
// Long enough for a key that changed to be read again and keep its lease.
#define UNHELD_GRACE_US (5 * KM_US_PER_SECOND)
enum { BATCH = 256 };

struct km_lease {
    uint64_t remaining;
    uint64_t used; // Since reviewed_us.
    int64_t reviewed_us;
    uint64_t wanted;     // Not 0 while it is in `renewals` or in a batch of renewals. It is not freed meanwhile.
    km_job_list waiting; // Only while `wanted` is not 0.
    km_leases *leases;
    unsigned holders;
    int64_t dropped_us;
    uint8_t version_id[KM_ID_BYTES];
    km_lease *prev, *next;               // In `renewals`.
    km_lease *unheld_prev, *unheld_next; // In `unheld`.
    UT_hash_handle hh;
};

struct km_leases {
    km_database_task task;
    km_database_threads *threads;
    void (*resume)(km_job *job);
    int64_t outage_us;
    km_lease *by_version;
    km_lease *renewals; // Those that wait for a place in a batch.
    km_lease *unheld;   // Those without holders, oldest first.

    // One batch is at the database at a time.
    km_nonce_lease batch[BATCH];
    km_lease *renewing[BATCH]; // Only for a batch of renewals: the leases of a batch of returns are already freed.
    size_t batch_count;        // 0 when none is there.
    bool failing;              // The last renewal failed, so the next waits for the tick.
    km_status last_outcome;
    km_timer start, tick;
};

static void renew(km_lease *lease, uint64_t count) {
    if (lease->wanted)
        return;
    lease->wanted = count;
    DL_APPEND(lease->leases->renewals, lease);
    if (!lease->leases->failing)
        km_timer_soon(&lease->leases->start);
}

// A block is sized to last for two outages and is renewed when half is left, so what remains covers one. At a rate that
// needs more than LARGEST_BLOCK it covers less.
static void review(km_lease *lease) {
    int64_t now_us = lease->leases->start.loop->now_us;
    double per_us = (double)lease->used / (double)KM_MAX(now_us - lease->reviewed_us, 1);
    double needed = KM_MIN(per_us * (double)lease->leases->outage_us * 2, (double)LARGEST_BLOCK);
    uint64_t block = KM_MAX((uint64_t)needed, SMALLEST_BLOCK);

    if (lease->remaining <= block / 2)
        renew(lease, block);
    lease->used = 0;
    lease->reviewed_us = now_us;
}

static KM_RESULT lease_batch(km_database_task *task, km_store *store) {
    km_leases *leases = KM_CONTAINER(task, km_leases, task);
    return km_store_lease_nonces(store, leases->batch, leases->batch_count);
}

static void end_renewal(km_lease *lease, uint64_t granted, km_job_list *resumed, km_job_list *refused) {
    lease->wanted = 0;
    lease->remaining += granted;
    while (lease->waiting.head)
        km_job_list_push(granted > 0 ? resumed : refused, km_job_list_pop(&lease->waiting));
}

static KM_RESULT nonces_used_up(void) {
    return km_fail(KM_PRECONDITION,
                   "this key version has made the 2^32 encryptions that random nonces allow; rotate the key, "
                   "or if it is an object, which never rotates, replace it with a new one (Re-key)");
}

static void batch_was_leased(km_database_task *task) {
    km_leases *leases = KM_CONTAINER(task, km_leases, task);
    km_job_list resumed = {0}, refused = {0};
    leases->failing = task->status.code != KM_OK;
    leases->last_outcome = task->status;

    for (size_t i = 0; i < leases->batch_count; i++) {
        km_lease *lease = leases->renewing[i];
        uint64_t wanted = lease->wanted;
        end_renewal(lease, leases->failing ? 0 : leases->batch[i].count, &resumed, &refused);
        if (leases->failing && lease->holders > 0)
            renew(lease, wanted);
    }
    leases->batch_count = 0;
    if (!leases->failing)
        km_timer_soon(&leases->start);

    // The jobs come last, because one that goes on or ends may take, hold or drop a lease.
    while (resumed.head)
        leases->resume(km_job_list_pop(&resumed));
    km_job_list_fail(&refused, leases->failing ? task->status : nonces_used_up());
}

static void add_to_batch(km_leases *leases, km_lease *lease, uint64_t count) {
    km_nonce_lease *item = &leases->batch[leases->batch_count++];
    memcpy(item->version_id, lease->version_id, KM_ID_BYTES);
    item->count = count;
}

static void submit_batch(km_leases *leases, km_database_task task) {
    leases->task = task;
    if (leases->batch_count > 0)
        km_database_threads_submit(leases->threads, &leases->task);
}

static void start_renewals(void *context) {
    km_leases *leases = context;
    if (leases->batch_count > 0)
        return;
    while (leases->batch_count < BATCH && leases->renewals) {
        km_lease *lease = leases->renewals;
        // NOLINTNEXTLINE(clang-analyzer-*): it does not know that the lease is in the list.
        DL_DELETE(leases->renewals, lease);
        leases->renewing[leases->batch_count] = lease;
        add_to_batch(leases, lease, lease->wanted);
    }
    submit_batch(leases, (km_database_task){.run = lease_batch, .done = batch_was_leased});
}

static KM_RESULT return_batch(km_database_task *task, km_store *store) {
    km_leases *leases = KM_CONTAINER(task, km_leases, task);
    return km_store_return_nonces(store, leases->batch, leases->batch_count);
}

static void start_returns(km_leases *leases);

// A return that failed is forfeited, which errs on the safe side.
static void batch_was_returned(km_database_task *task) {
    km_leases *leases = KM_CONTAINER(task, km_leases, task);
    leases->batch_count = 0;
    start_renewals(leases);
    start_returns(leases);
}

static void start_returns(km_leases *leases) {
    if (leases->batch_count > 0)
        return;
    km_lease *lease, *following;
    DL_FOREACH_SAFE2(leases->unheld, lease, following, unheld_next) {
        if (leases->batch_count == BATCH || lease->dropped_us + UNHELD_GRACE_US > leases->tick.loop->now_us)
            break;
        if (lease->wanted)
            continue;
        if (lease->remaining > 0)
            add_to_batch(leases, lease, lease->remaining);
        DL_DELETE2(leases->unheld, lease, unheld_prev, unheld_next);
        // NOLINTNEXTLINE(clang-analyzer-*): it does not know that the lease is in the table.
        HASH_DEL(leases->by_version, lease);
        free(lease);
    }
    submit_batch(leases, (km_database_task){.run = return_batch, .done = batch_was_returned});
}

static void tick(void *context) {
    km_leases *leases = context;
    km_job_list abandoned = {0};
    for (km_lease *lease = leases->renewals; lease; lease = lease->next)
        km_job_list_take_abandoned(&lease->waiting, leases->tick.loop->now_us, &abandoned);
    bool is_renewing = leases->task.run == lease_batch;
    for (size_t i = 0; is_renewing && i < leases->batch_count; i++)
        km_job_list_take_abandoned(&leases->renewing[i]->waiting, leases->tick.loop->now_us, &abandoned);
    km_job_list_abandon(&abandoned, "the database");

    if (!leases->failing)
        start_returns(leases);
    start_renewals(leases);
}

km_status km_leases_open(km_database *database, int64_t outage_ms, void (*resume)(km_job *job), km_leases **out) {
    km_leases *leases = *out = KM_NEW(km_leases);
    leases->resume = resume;
    leases->outage_us = outage_ms * KM_US_PER_MS;
    km_timer_init(&leases->start, database->loop, start_renewals, leases);
    km_timer_init(&leases->tick, database->loop, tick, leases);
    km_timer_repeat(&leases->tick, KM_TICK_MS);
    return km_database_threads_start(database, 1, &leases->threads);
}

km_lease *km_lease_hold(km_leases *leases, const uint8_t version_id[KM_ID_BYTES]) {
    km_lease *lease;
    HASH_FIND(hh, leases->by_version, version_id, KM_ID_BYTES, lease);
    if (!lease) {
        lease = KM_NEW(km_lease);
        lease->leases = leases;
        lease->reviewed_us = leases->start.loop->now_us;
        memcpy(lease->version_id, version_id, KM_ID_BYTES);
        HASH_ADD(hh, leases->by_version, version_id, KM_ID_BYTES, lease);
        renew(lease, SMALLEST_BLOCK);
    } else if (lease->holders == 0) {
        DL_DELETE2(leases->unheld, lease, unheld_prev, unheld_next);
    }
    lease->holders++;
    return lease;
}

void km_lease_drop(km_lease *lease) {
    if (!lease)
        return;
    lease->holders--;
    if (lease->holders > 0)
        return;
    lease->dropped_us = lease->leases->start.loop->now_us;
    DL_APPEND2(lease->leases->unheld, lease, unheld_prev, unheld_next);
}

bool km_lease_take(km_lease *lease, km_job *job) {
    if (lease->remaining == 0) {
        km_job_list_push(&lease->waiting, job);
        renew(lease, SMALLEST_BLOCK);
        return false;
    }
    lease->remaining--;
    lease->used++;
    if (lease->used >= REVIEW_EVERY)
        review(lease);
    return true;
}

km_status km_leases_check(const km_leases *leases) {
    bool is_busy = leases->renewals || leases->batch_count > 0;
    return is_busy ? leases->last_outcome : KM_SUCCESS;
}

km_status km_leases_return_all(km_leases *leases, km_store *store) {
    km_nonce_lease batch[BATCH];
    size_t count = 0;
    for (km_lease *lease = leases->by_version; lease; lease = lease->hh.next) {
        memcpy(batch[count].version_id, lease->version_id, KM_ID_BYTES);
        batch[count++].count = lease->remaining;
        lease->remaining = 0;
        if (count == BATCH || !lease->hh.next) {
            KM_TRY(km_store_return_nonces(store, batch, count));
            count = 0;
        }
    }
    return KM_SUCCESS;
}
