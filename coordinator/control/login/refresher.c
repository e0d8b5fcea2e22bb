// submit and finish run on the loop's thread, and refresh on one of the refresher's.
#include "coordinator/control/login/refresher.h"

#include "common/base/log.h"
#include "common/base/thread.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/login/discovery.h"
#include "coordinator/loop/rate.h"
#include "coordinator/ports/descriptors.h"
#include "store/issuers.h"

// With enough file descriptors each issuer can have a thread, so that a login's fetch never queues behind issuers that
// hang. Threads start when they are needed, and the schedule uses at most half of them.
_Static_assert((int)KM_MAX_KEY_FETCHES == (int)KM_MAX_ISSUERS, "each issuer must be able to have a thread");
enum { MAX_SCHEDULED_FETCHES = 16, SCAN_SECONDS = 5, RETRY_SECONDS = 30 };
// Logins can have an issuer's keys fetched DEMAND_BURST times in a row, and then once in DEMAND_SECONDS.
enum { DEMAND_BURST = 3, DEMAND_SECONDS = 10, LOGIN_WAIT_SECONDS = 3 };

// One issuer. Once it is idle and its budget is full, the slot may go to another.
typedef struct {
    km_refresher *refresher;
    char name[KM_MAX_NAME_BYTES + 1];
    km_rate budget;
    bool is_fetching, is_scheduled;
    atomic_uint fetches_ended;
    km_post post;
    km_database_task task;
} issuer_slot;

struct km_refresher {
    km_loop *loop;
    km_database_threads *threads;
    km_timer *fetched;
    unsigned max_scheduled_fetches;
    int64_t next_scan_us; // Only housekeeping uses it.
    _Atomic int64_t failing;

    pthread_mutex_t lock; // Guards the count, and each slot's name, budget and flags.
    unsigned scheduled_fetches;
    issuer_slot slots[2 * KM_MAX_ISSUERS]; // A deleted issuer keeps its slot for a while.
};

km_status km_refresher_start(km_database *database, km_timer *fetched, km_refresher **out) {
    km_refresher *refresher = KM_NEW(km_refresher);
    refresher->loop = database->loop;
    refresher->fetched = fetched;
    unsigned threads = km_descriptors_key_fetches();
    refresher->max_scheduled_fetches = KM_MIN(threads / 2, MAX_SCHEDULED_FETCHES);
    pthread_mutex_init(&refresher->lock, NULL);
    *out = refresher;
    return km_database_threads_start(database, threads, &refresher->threads);
}

static bool holds_keys(const km_stored_issuer *stored, const km_issuer_keys *keys) {
    KM_AUTO(km_issuer_keys) held = {0};
    return km_issuer_keys_parse_served(stored->fetched_keys, &held).code == KM_OK && km_issuer_keys_equal(&held, keys);
}

static KM_RESULT commit_new_keys(km_store *store, km_transaction *change, const char *name, const km_issuer_keys *keys,
                                 km_arena *arena) {
    KM_AUTO(km_buffer) detail = {0};
    km_buffer_printf(&detail, "keys=%zu ids=", keys->count);
    for (size_t i = 0; i < keys->count; i++)
        km_buffer_printf(&detail, "%s%s", i ? "," : "", keys->keys[i].id);
    km_handler_context context = {.store = store, .arena = arena, .namespace = KM_DEFAULT_NAMESPACE, .address = ""};
    return km_commit(&context, change, NULL,
                     (km_audit_note){.subject = name, .detail = km_buffer_text(&detail), .operation = "issuer.keys"});
}

static KM_RESULT refresh(km_database_task *task, km_store *store) {
    const char *name = KM_CONTAINER(task, issuer_slot, task)->name;
    km_stored_issuer before, stored;
    int64_t start_us = 0;
    KM_TRY(km_store_read_issuer(store, name, &task->arena, &before));
    if (*before.issuer->static_keys)
        return KM_SUCCESS;
    KM_TRY(km_store_read_clock(store, &start_us));

    KM_AUTO(km_issuer_keys) keys = {0};
    km_span jwks = {0};
    km_status fetched = km_discovery_fetch(before.issuer, &task->arena, &jwks, &keys);
    bool has_new_keys = fetched.code == KM_OK && !holds_keys(&before, &keys);
    if (fetched.code != KM_OK && !*before.fault)
        km_log(KM_LOG_WARNING, "cannot fetch an issuer's keys; logins use the last good ones", "issuer", name, "cause",
               fetched.message);
    if (fetched.code == KM_OK && *before.fault)
        km_log(KM_LOG_INFO, "an issuer answers again", "issuer", name);

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_store_read_issuer(store, name, &task->arena, &stored));
    // A slow answer must not bring back keys that a later fetch, or a new definition of the issuer, has replaced.
    if (!km_issuer_has_same_source(before.issuer, stored.issuer) ||
        km_issuer_was_fetched_between(&stored, start_us, change.now_us))
        return KM_SUCCESS;
    if (fetched.code == KM_OK) {
        if (!km_span_equal(stored.fetched_keys, before.fetched_keys))
            has_new_keys = !holds_keys(&stored, &keys);
        stored.fetched_keys = jwks;
        stored.key_count = (int64_t)keys.count;
        stored.fetch_time_us = start_us;
    }
    stored.attempt_time_us = start_us;
    stored.fault = fetched.message;
    KM_TRY(km_store_put_issuer(store, &stored));
    return has_new_keys ? commit_new_keys(store, &change, name, &keys, &task->arena) : km_transaction_commit(&change);
}

static void finish(km_database_task *task) {
    issuer_slot *slot = KM_CONTAINER(task, issuer_slot, task);
    km_refresher *refresher = slot->refresher;
    if (task->status.code != KM_OK && task->status.code != KM_NOT_FOUND)
        km_log(KM_LOG_WARNING, "cannot refresh an issuer", "issuer", slot->name, "cause", task->status.message);
    km_arena_free(&task->arena);

    pthread_mutex_lock(&refresher->lock);
    if (slot->is_scheduled)
        refresher->scheduled_fetches--;
    slot->is_fetching = slot->is_scheduled = false;
    slot->fetches_ended++;
    pthread_mutex_unlock(&refresher->lock);
    km_timer_soon(refresher->fetched);
}

static void submit(km_post *post) {
    issuer_slot *slot = KM_CONTAINER(post, issuer_slot, post);
    slot->task = (km_database_task){.run = refresh, .done = finish};
    km_database_threads_submit(slot->refresher->threads, &slot->task);
}

// Under the lock. NULL if there is no room, or the name cannot be an issuer's.
static issuer_slot *slot_of(km_refresher *refresher, const char *name) {
    issuer_slot *spare = NULL;
    int64_t now_us = km_now_us();
    for (issuer_slot *slot = refresher->slots; slot < refresher->slots + KM_COUNT(refresher->slots); slot++) {
        if (*slot->name && strcmp(slot->name, name) == 0)
            return slot;
        if (!spare && !slot->is_fetching && km_rate_is_full(&slot->budget, now_us))
            spare = slot;
    }
    if (!spare || !km_span_to_text(km_span_of(name), spare->name, sizeof spare->name))
        return NULL;
    spare->refresher = refresher;
    return spare;
}

// Under the lock.
static void begin_fetch(issuer_slot *slot) {
    slot->is_fetching = true;
    slot->post = (km_post){.run = submit};
    km_loop_post(slot->refresher->loop, &slot->post);
}

km_status km_refresher_begin_due(km_handler_context *context) {
    km_refresher *refresher = context->shared->refresher;
    int64_t period_us = km_options_number(context->options, "issuer-refresh") * KM_US_PER_MS;
    if (km_now_us() < refresher->next_scan_us)
        return KM_SUCCESS;
    refresher->next_scan_us = km_now_us() + KM_MIN(period_us / 2, SCAN_SECONDS * KM_US_PER_SECOND);

    const char **names = NULL;
    size_t count = 0;
    int64_t failing = 0;
    KM_TRY(km_store_count_failing_issuers(context->store, &failing));
    refresher->failing = failing;
    KM_TRY(km_store_list_due_issuers(context->store, period_us, KM_MIN(period_us, RETRY_SECONDS * KM_US_PER_SECOND),
                                     context->arena, &names, &count));

    // The longest overdue come first, so those that are left out get their turn in a later scan.
    pthread_mutex_lock(&refresher->lock);
    for (size_t i = 0; i < count && refresher->scheduled_fetches < refresher->max_scheduled_fetches; i++) {
        issuer_slot *slot = slot_of(refresher, names[i]);
        if (!slot || slot->is_fetching)
            continue;
        slot->is_scheduled = true;
        refresher->scheduled_fetches++;
        begin_fetch(slot);
    }
    pthread_mutex_unlock(&refresher->lock);
    return KM_SUCCESS;
}

void km_refresher_demand(km_handler_context *context, const char *issuer) {
    const int64_t cost_ns = DEMAND_SECONDS * KM_US_PER_SECOND * 1000;
    km_refresher *refresher = context->shared->refresher;
    int64_t now_us = km_now_us();
    pthread_mutex_lock(&refresher->lock);
    issuer_slot *slot = slot_of(refresher, issuer);
    if (slot && !slot->is_fetching && km_rate_take(&slot->budget, cost_ns, DEMAND_BURST * cost_ns, now_us))
        begin_fetch(slot);
    if (slot && slot->is_fetching)
        context->pause = (km_handler_pause){.counter = &slot->fetches_ended,
                                            .seen = slot->fetches_ended,
                                            .until_us = now_us + LOGIN_WAIT_SECONDS * KM_US_PER_SECOND};
    pthread_mutex_unlock(&refresher->lock);
}

int64_t km_refresher_failing(const km_refresher *refresher) {
    return refresher->failing;
}
