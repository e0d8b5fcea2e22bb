// All of this runs on the loop's thread. A worker is freed only in on_left, which is an event of its own, so no
// function here loses a worker while it uses it: dismissing one only changes its stage.
#include "coordinator/dispatch/worker_registry.h"

#include "common/base/log.h"
#include "common/formats/wire.h"
#include "common/net/nng/link_url.h"
#include "common/protocol/link_frame.h"
#include "coordinator/dispatch/outcomes.h"
#include "coordinator/dispatch/pool_internal.h"
#include "coordinator/dispatch/worker_status.h"
#include "coordinator/loop/rate.h"
#include "coordinator/ports/inbox.h"
#include "store/revoked_certificates.h"

// A crafted notice would otherwise decode to forty times its size.
enum { MAX_NOTICE_BYTES = 64 * 1024, MAX_DECODED_NOTICE_BYTES = 128 * 1024 };
// Of peers that have not joined, which may come as fast as they like.
enum { MAX_LOGGED_DISMISSALS_PER_SECOND = 20 };
// A root key that was added a moment ago reaches every coordinator within a second.
enum { NEW_ROOT_KEY_WAIT_TICKS = 1000 / KM_TICK_MS + 1 };
enum { HANDSHAKE_TICKS = 10000 / KM_TICK_MS };
// More would only pile up among the 64 messages that nng holds for a peer.
enum { MAX_UNANSWERED_PINGS = 4 };

struct km_worker_registry {
    km_dispatcher *dispatcher;
    km_database *database;
    km_inbox *inbox;
    km_worker_registry_config config;
    unsigned silence_ticks;
    km_worker *by_peer;
    const km_cluster_record *cluster;
    Pb__DrainRequest *const *drains;
    size_t drain_count;
    km_rate logged_dismissals;
    km_timer tick;
};

// A worker, with its progress in proving that it has the cluster's keys. Only the registry needs that.
typedef struct {
    km_worker worker;
    unsigned unanswered_welcomes, ticks_with_old_keys;
    uint32_t shown_generation; // Of the keys in its last good Ready.
} registry_entry;

static registry_entry *entry_of(km_worker *worker) {
    return KM_CONTAINER(worker, registry_entry, worker);
}

static const char *name_of(const km_worker *worker) {
    return worker->hello ? worker->hello->id : worker->origin.address;
}

static void enter_stage(km_worker *worker, km_worker_stage stage) {
    worker->stage = stage;
    worker->ticks_in_stage = 0;
}

static void send_notice(km_worker_registry *registry, const km_worker *worker, Pb__ToWorker__BodyCase kind,
                        const void *body) {
    KM_AUTO(km_buffer) out = {0};
    size_t opened = km_wire_open(&out, kind);
    km_pack(body, &out);
    km_wire_close(&out, opened);
    km_span part = km_buffer_span(&out);
    km_listener_send(km_inbox_listener(registry->inbox), worker->peer, &part, 1);
}

// The worker's jobs go elsewhere at once. Its connection stays open for a tick, so that a refusal gets through.
static void dismiss(km_worker_registry *registry, km_worker *worker, const char *event, const char *why) {
    if (worker->pool || km_rate_allows(&registry->logged_dismissals, MAX_LOGGED_DISMISSALS_PER_SECOND,
                                       registry->database->loop->now_us))
        km_log(KM_LOG_WARNING, event, "worker", name_of(worker), "address", worker->origin.address, "cause", why);
    enter_stage(worker, KM_WORKER_DISMISSED);
    if (worker->pool)
        km_outcomes_lose_worker(worker);
}

static void report_decision(const km_worker_registry *registry, const km_worker *worker, km_status outcome) {
    registry->config.decided(registry->config.context, &worker->origin, worker->hello, &outcome);
}

static void refuse(km_worker_registry *registry, km_worker *worker, km_status why) {
    Pb__Refusal refusal = PB__REFUSAL__INIT;
    refusal.message = why.message;
    refusal.wrong_root_key = why.code == KM_UNAUTHENTICATED;
    send_notice(registry, worker, PB__TO_WORKER__BODY_REFUSAL, &refusal);
    dismiss(registry, worker, "worker refused", why.message);
    report_decision(registry, worker, why);
}

static bool holds_root_key(const Pb__Hello *hello, ProtobufCBinaryData id) {
    for (size_t i = 0; i < hello->n_root_key_ids; i++)
        if (km_span_equal(km_pb_span(hello->root_key_ids[i]), km_pb_span(id)))
            return true;
    return false;
}

static KM_RESULT welcome(km_worker_registry *registry, km_worker *worker) {
    const km_cluster_record *cluster = registry->cluster;
    km_span claimed = km_pb_span(worker->hello->cluster_id);
    if (claimed.len > 0 && !km_span_equal(claimed, KM_SPAN(cluster->id)))
        return km_fail(KM_PRECONDITION, "the worker already serves another cluster; check its --coordinator addresses");

    KM_AUTO(km_arena) arena = {0};
    Pb__Welcome message = PB__WELCOME__INIT;
    message.wrapping_keys = KM_ARENA_NEW(&arena, Pb__SealedWrappingKey *, cluster->wrapping_key_count);
    bool opens_current = false;
    for (size_t i = 0; i < cluster->wrapping_key_count; i++) {
        Pb__SealedWrappingKey *row = cluster->wrapping_keys[i];
        if (holds_root_key(worker->hello, row->root_key_id)) {
            message.wrapping_keys[message.n_wrapping_keys++] = row;
            if (km_span_equal(km_pb_span(row->id), KM_SPAN(cluster->current_wrapping_key_id)))
                opens_current = true;
        }
    }
    if (!opens_current)
        return km_fail(
            KM_UNAUTHENTICATED,
            "wrong root key: the worker holds none of this cluster's root keys; give it the right one with --root-key");

    message.cluster_id = km_pb_bytes(KM_SPAN(cluster->id));
    message.current_wrapping_key_id = km_pb_bytes(KM_SPAN(cluster->current_wrapping_key_id));
    message.row_mac_key = cluster->row_mac_key;
    message.audit_key = cluster->audit_key;

    // The gate hears of it first, because from the moment that the Welcome is sent it would take the peer for idle.
    if (worker->stage == KM_WORKER_INTRODUCED) {
        enter_stage(worker, KM_WORKER_WELCOMED);
        km_inbox_prefer(registry->inbox, &worker->origin);
    }
    send_notice(registry, worker, PB__TO_WORKER__BODY_WELCOME, &message);
    entry_of(worker)->unanswered_welcomes++;
    return KM_SUCCESS;
}

static void try_welcome(km_worker_registry *registry, km_worker *worker) {
    const km_cluster_record *cluster = registry->cluster;
    if (!cluster)
        return;
    // This comes before the Welcome, which carries sealed keys.
    if (km_fingerprints_include(cluster->revoked_fingerprints, cluster->revoked_count, worker->origin.fingerprint)) {
        worker->revoked = true;
        refuse(registry, worker,
               km_fail(KM_DENIED, "the worker's certificate is revoked; it needs a new one, with a new private key"));
        return;
    }

    km_status status = welcome(registry, worker);
    bool may_try_again = worker->stage == KM_WORKER_INTRODUCED && worker->ticks_in_stage < NEW_ROOT_KEY_WAIT_TICKS;
    if (status.code != KM_OK && !may_try_again)
        refuse(registry, worker, status);
}

static bool drain_applies(const Pb__DrainRequest *drain, const Pb__Hello *hello) {
    if (drain->worker_id[0] != '\0')
        return strcmp(drain->worker_id, hello->id) == 0;
    return strcmp(drain->node, hello->node) == 0;
}

static void apply_drains(const km_worker_registry *registry, km_worker *worker) {
    bool was_drained = worker->drained_by_operator;
    worker->drained_by_operator = false;
    for (size_t i = 0; i < registry->drain_count; i++)
        if (drain_applies(registry->drains[i], worker->hello))
            worker->drained_by_operator = true;
    if (worker->pool && was_drained != worker->drained_by_operator)
        km_pool_recount(worker->pool);
}

static KM_RESULT unpack_notice(km_span bytes, km_arena *arena, Pb__ToCoordinator **out) {
    return km_unpack_within(&pb__to_coordinator__descriptor, bytes, MAX_DECODED_NOTICE_BYTES, arena, out);
}

static KM_RESULT take_hello(km_worker_registry *registry, km_worker *worker, km_span bytes) {
    Pb__ToCoordinator *notice = NULL;
    KM_TRY(unpack_notice(bytes, &worker->arena, &notice));
    if (notice->body_case != PB__TO_COORDINATOR__BODY_HELLO)
        return km_fail(KM_INVALID, "this address is for workers, and they start with a Hello");
    if (notice->hello->protocol != KM_PROTOCOL)
        return km_fail(KM_PRECONDITION,
                       "the worker speaks link protocol %u, and this coordinator %d; upgrade coordinators first",
                       notice->hello->protocol, KM_PROTOCOL);
    // Without a fingerprint, a revoked certificate would pass.
    if (!worker->origin.fingerprint[0] && strcmp(worker->origin.address, KM_LOCAL_PEER_ADDRESS) != 0)
        return km_fail(KM_DENIED, "the worker's certificate could not be read");

    worker->hello = notice->hello;
    worker->local = strcmp(worker->hello->node, registry->config.node) == 0;
    enter_stage(worker, KM_WORKER_INTRODUCED);
    try_welcome(registry, worker);
    return KM_SUCCESS;
}

static KM_RESULT take_ready(km_worker_registry *registry, km_worker *worker, const Pb__Ready *ready) {
    if (worker->stage == KM_WORKER_INTRODUCED)
        return km_fail(KM_INVALID, "it sent Ready before it was welcomed");

    registry_entry *entry = entry_of(worker);
    // Each Welcome gets one Ready. The answer to an earlier one may have keys that were replaced since.
    if (entry->unanswered_welcomes > 0)
        entry->unanswered_welcomes--;
    km_status shown = km_cluster_keys_take(&registry->database->keys, registry->cluster, ready);
    if (shown.code != KM_OK)
        return entry->unanswered_welcomes > 0 ? KM_SUCCESS : shown;

    atomic_store(&registry->database->has_keys, true);
    entry->shown_generation = registry->cluster->row_mac_key->number;
    entry->ticks_with_old_keys = 0;
    if (worker->stage == KM_WORKER_JOINED)
        return KM_SUCCESS;

    const Pb__Hello *hello = worker->hello;
    enter_stage(worker, KM_WORKER_JOINED);
    km_inbox_admit(registry->inbox, &worker->origin);
    apply_drains(registry, worker);
    km_pool_add(km_dispatcher_pool(registry->dispatcher, hello->backend, hello->group), worker);
    km_log(KM_LOG_INFO, "worker joined", "worker", hello->id, "node", hello->node, "worker_pid",
           KM_LOG_NUMBER(hello->pid), "backend", hello->backend, "group", hello->group, "address",
           worker->origin.address, "certificate", worker->origin.fingerprint);
    report_decision(registry, worker, KM_SUCCESS);
    return KM_SUCCESS;
}

static void take_health(km_worker *worker, const Pb__Health *health) {
    bool faulty = health->fault[0] != '\0';
    if (faulty != (worker->fault.code != KM_OK))
        km_log(KM_LOG_WARNING, faulty ? "worker is unhealthy" : "worker has recovered", "worker", name_of(worker),
               "cause", health->fault);

    bool was_usable = km_worker_usable(worker);
    worker->fault = faulty ? km_fail(KM_UNAVAILABLE, "%s", health->fault) : KM_SUCCESS;
    worker->draining = health->draining;
    worker->cpu_us = health->cpu_us;
    worker->uptime_us = health->uptime_us;
    worker->resident_bytes = health->resident_bytes;
    if (worker->pool && was_usable != km_worker_usable(worker))
        km_pool_recount(worker->pool);
}

static KM_RESULT take_message(km_worker_registry *registry, km_worker *worker, km_span bytes) {
    km_span done;
    if (worker->stage == KM_WORKER_JOINED && km_done_of_message(bytes, &done))
        return km_outcomes_take_done(worker, done);

    if (bytes.len > MAX_NOTICE_BYTES)
        return km_fail(KM_INVALID, "it sent a notice of over %d bytes", MAX_NOTICE_BYTES);
    if (worker->stage == KM_WORKER_CONNECTED)
        return take_hello(registry, worker, bytes);

    KM_AUTO(km_arena) arena = {0};
    Pb__ToCoordinator *notice = NULL;
    KM_TRY(unpack_notice(bytes, &arena, &notice));
    if (notice->body_case == PB__TO_COORDINATOR__BODY_READY)
        return take_ready(registry, worker, notice->ready);
    // A worker repeats a fault after each Ready, so a stranger's claims need never reach the log.
    if (notice->body_case == PB__TO_COORDINATOR__BODY_HEALTH && worker->stage == KM_WORKER_JOINED)
        take_health(worker, notice->health);
    else if (notice->body_case == PB__TO_COORDINATOR__BODY_REFUSAL)
        dismiss(registry, worker, "worker declined to serve", notice->refusal->message);
    return KM_SUCCESS;
}

static km_worker *find(const km_worker_registry *registry, uint32_t peer) {
    km_worker *worker;
    HASH_FIND(hh, registry->by_peer, &peer, sizeof peer, worker);
    return worker;
}

static void on_joined(void *context, const km_peer *peer) {
    km_worker_registry *registry = context;
    km_worker *worker = &KM_NEW(registry_entry)->worker;
    worker->peer = peer->id;
    worker->origin = *peer;
    HASH_ADD(hh, registry->by_peer, peer, sizeof worker->peer, worker);
}

static void on_received(void *context, uint32_t peer, km_message *received) {
    KM_AUTO_PTR(km_message) message = received;
    km_worker *worker = find(context, peer);
    if (!worker || worker->stage == KM_WORKER_DISMISSED)
        return;
    worker->silent_ticks = 0;
    km_status status = take_message(context, worker, km_message_span(message));
    if (status.code != KM_OK)
        refuse(context, worker, status);
}

static void on_left(void *context, uint32_t peer) {
    km_worker_registry *registry = context;
    km_worker *worker = find(registry, peer);
    if (!worker)
        return;
    if (worker->pool) {
        km_log(worker->draining ? KM_LOG_INFO : KM_LOG_WARNING, "worker left", "worker", name_of(worker));
        km_outcomes_lose_worker(worker);
    }
    HASH_DEL(registry->by_peer, worker);
    km_arena_free(&worker->arena);
    free(entry_of(worker));
}

static bool owes_new_keys(const km_worker_registry *registry, const registry_entry *entry) {
    return entry->worker.stage == KM_WORKER_JOINED && entry->shown_generation < registry->cluster->row_mac_key->number;
}

// Silence is counted in ticks, not time, so that a coordinator that was itself stalled blames no worker.
static void check_worker(km_worker_registry *registry, km_worker *worker) {
    static const Pb__Ping ping = PB__PING__INIT;
    worker->ticks_in_stage++;
    bool waits_for_worker = worker->stage == KM_WORKER_CONNECTED || worker->stage == KM_WORKER_WELCOMED;
    if (worker->stage == KM_WORKER_DISMISSED) {
        if (worker->ticks_in_stage > 1)
            km_listener_drop(km_inbox_listener(registry->inbox), worker->peer);
    } else if (waits_for_worker) {
        if (worker->ticks_in_stage > HANDSHAKE_TICKS)
            dismiss(registry, worker, "worker dropped", "it did not finish the handshake");
    } else if (owes_new_keys(registry, entry_of(worker)) &&
               entry_of(worker)->ticks_with_old_keys++ >= HANDSHAKE_TICKS) {
        dismiss(registry, worker, "worker dropped", "it did not show the cluster's new keys");
    } else if (worker->silent_ticks++ >= registry->silence_ticks) {
        dismiss(registry, worker, "worker dropped", "it stopped answering");
    } else {
        if (worker->silent_ticks <= MAX_UNANSWERED_PINGS)
            send_notice(registry, worker, PB__TO_WORKER__BODY_PING, &ping);
        if (worker->stage == KM_WORKER_INTRODUCED)
            try_welcome(registry, worker);
    }
}

static void tick(void *context) {
    km_worker_registry *registry = context;
    km_inbox_drop_overdue(registry->inbox);
    for (km_worker *worker = registry->by_peer; worker; worker = worker->hh.next)
        check_worker(registry, worker);
}

static KM_RESULT check_urls(const char *const *urls) {
    for (const char *const *text = urls; *text; text++) {
        km_link_url url;
        KM_TRY(km_link_url_parse(*text, &url));
        if (url.scheme == KM_LINK_TCP)
            return km_fail(KM_INVALID, "%.128s would let any local user in; use ipc:// or tls+tcp://", url.text);
    }
    return KM_SUCCESS;
}

km_status km_worker_registry_open(km_database *database, const km_worker_registry_config *config,
                                  km_worker_registry **out) {
    KM_TRY(check_urls(config->urls));
    km_worker_registry *registry = *out = KM_NEW(km_worker_registry);
    registry->database = database;
    registry->config = *config;
    registry->silence_ticks = (unsigned)(config->silence_ms / KM_TICK_MS);
    km_timer_init(&registry->tick, database->loop, tick, registry);
    km_timer_repeat(&registry->tick, KM_TICK_MS);

    km_listener_config listening = {.urls = config->urls, .tls = config->tls};
    km_link_events events = {.joined = on_joined, .received = on_received, .left = on_left, .context = registry};
    KM_TRY(km_inbox_open(database->loop, &listening, config->max_connections, &events, &registry->inbox));
    registry->dispatcher = km_dispatcher_new(database->loop, km_inbox_listener(registry->inbox));
    return KM_SUCCESS;
}

km_dispatcher *km_worker_registry_dispatcher(km_worker_registry *registry) {
    return registry->dispatcher;
}

void km_worker_registry_set_cluster(km_worker_registry *registry, const km_cluster_record *cluster,
                                    Pb__DrainRequest *const *drains, size_t drain_count) {
    registry->cluster = cluster;
    registry->drains = drains;
    registry->drain_count = drain_count;
    for (km_worker *worker = registry->by_peer; worker; worker = worker->hh.next) {
        if (worker->stage == KM_WORKER_CONNECTED || worker->stage == KM_WORKER_DISMISSED)
            continue;
        apply_drains(registry, worker);
        try_welcome(registry, worker);
    }
}

void km_worker_registry_describe(const km_worker_registry *registry, km_arena *arena,
                                 Pb__GetClusterStatusResponse *view) {
    view->workers = KM_ARENA_NEW(arena, Pb__WorkerStatus *, HASH_COUNT(registry->by_peer));
    for (const km_worker *worker = registry->by_peer; worker; worker = worker->hh.next)
        if (worker->pool)
            view->workers[view->n_workers++] = km_worker_describe(worker, arena);

    km_dispatcher_stats stats = km_dispatcher_get_stats(registry->dispatcher);
    Pb__CoordinatorStatus *own = view->coordinators[0];
    own->queued += (uint32_t)stats.queued;
    own->dispatched = stats.dispatched;
    own->queue_wait_us = stats.queue_wait_us;
}

uint64_t km_worker_registry_retries(const km_worker_registry *registry) {
    return km_dispatcher_get_stats(registry->dispatcher).retried;
}

void km_worker_registry_close(km_worker_registry *registry) {
    km_inbox_close(registry->inbox);
}
