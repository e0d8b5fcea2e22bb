#include "coordinator/dispatch/worker_registry.h"

#include "common/base/log.h"
#include "common/formats/encoding.h"
#include "common/formats/wire.h"
#include "coordinator/dispatch/pool.h"
#include "coordinator/ports/inbox.h"
#include "store/revoked_certificates.h"

enum { MAX_NOTICE_BYTES = 64 * 1024, TO_COORDINATOR_DONE = 1 };
// A root key that was added a moment ago reaches every coordinator within a second.
enum { ROOT_KEY_PATIENCE_TICKS = 1000 / KM_TICK_MS + 1, HANDSHAKE_TICKS = 10000 / KM_TICK_MS };

struct km_worker_registry {
    km_dispatcher dispatcher;
    km_database *database;
    km_inbox *inbox;
    km_worker_registry_config config;
    unsigned silence_ticks;
    km_worker *by_peer;
    const km_cluster_record *cluster;
    Pb__DrainRequest *const *drains;
    size_t drain_count;
    km_timer tick;
};

// A worker, and how far it has proved that it has the cluster's keys. That is no concern of its pool.
typedef struct {
    km_worker worker;
    unsigned unanswered_welcomes, ticks_with_old_keys;
    uint32_t shown_generation; // Of the keys in its last good Ready.
} roster_entry;

static roster_entry *entry_of(km_worker *worker) {
    return KM_CONTAINER(worker, roster_entry, worker);
}

static const char *name_of(const km_worker *worker) {
    return worker->hello ? worker->hello->id : worker->origin.address;
}

static void enter(km_worker *worker, km_worker_stage stage) {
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
    km_listener_send(registry->dispatcher.listener, worker->peer, &part, 1);
}

// Its jobs go elsewhere now. The link stays for a tick, so that a refusal gets through.
static void dismiss(km_worker *worker, const char *event, const char *why) {
    km_log(KM_LOG_WARNING, event, "worker", name_of(worker), "address", worker->origin.address, "cause", why);
    enter(worker, KM_WORKER_DISMISSED);
    if (worker->pool)
        km_pool_remove(worker);
}

static void report_decision(const km_worker_registry *registry, const km_worker *worker, km_status outcome) {
    registry->config.decided(registry->config.context, &worker->origin, worker->hello, &outcome);
}

static void refuse(km_worker_registry *registry, km_worker *worker, km_status why) {
    Pb__Refusal refusal = PB__REFUSAL__INIT;
    refusal.message = why.message;
    refusal.wrong_root_key = why.code == KM_UNAUTHENTICATED;
    send_notice(registry, worker, PB__TO_WORKER__BODY_REFUSAL, &refusal);
    dismiss(worker, "worker refused", why.message);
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
            opens_current |= km_span_equal(km_pb_span(row->id), KM_SPAN(cluster->current_wrapping_key_id));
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
    send_notice(registry, worker, PB__TO_WORKER__BODY_WELCOME, &message);
    entry_of(worker)->unanswered_welcomes++;
    if (worker->stage == KM_WORKER_INTRODUCED) {
        enter(worker, KM_WORKER_WELCOMED);
        km_inbox_keep(registry->inbox, &worker->origin);
    }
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
    if (status.code != KM_OK &&
        (worker->stage != KM_WORKER_INTRODUCED || worker->ticks_in_stage >= ROOT_KEY_PATIENCE_TICKS))
        refuse(registry, worker, status);
}

static void apply_drains(const km_worker_registry *registry, km_worker *worker) {
    worker->drained_by_operator = false;
    for (size_t i = 0; i < registry->drain_count; i++) {
        const Pb__DrainRequest *drain = registry->drains[i];
        bool by_id = drain->worker_id[0] != '\0';
        worker->drained_by_operator |=
            by_id ? strcmp(drain->worker_id, worker->hello->id) == 0 : strcmp(drain->node, worker->hello->node) == 0;
    }
}

static KM_RESULT take_hello(km_worker_registry *registry, km_worker *worker, km_span bytes) {
    Pb__ToCoordinator *notice = NULL;
    KM_TRY(km_unpack(&pb__to_coordinator__descriptor, bytes, &worker->arena, &notice));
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
    enter(worker, KM_WORKER_INTRODUCED);
    try_welcome(registry, worker);
    return KM_SUCCESS;
}

static KM_RESULT take_ready(km_worker_registry *registry, km_worker *worker, const Pb__Ready *ready) {
    if (worker->stage == KM_WORKER_INTRODUCED)
        return km_fail(KM_INVALID, "it sent Ready before it was welcomed");
    roster_entry *entry = entry_of(worker);
    // Each Welcome gets one Ready. The answer to an earlier one may have keys that were replaced since.
    entry->unanswered_welcomes -= entry->unanswered_welcomes > 0;
    km_status shown = km_cluster_keys_take(&registry->database->keys, registry->cluster, ready);
    if (shown.code != KM_OK)
        return entry->unanswered_welcomes > 0 ? KM_SUCCESS : shown;
    atomic_store(&registry->database->has_keys, true);
    entry->shown_generation = registry->cluster->row_mac_key->number;
    entry->ticks_with_old_keys = 0;
    if (worker->stage == KM_WORKER_JOINED)
        return KM_SUCCESS;
    const Pb__Hello *hello = worker->hello;
    enter(worker, KM_WORKER_JOINED);
    apply_drains(registry, worker);
    km_pool_add(km_dispatcher_pool(&registry->dispatcher, hello->backend, hello->group), worker);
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
    worker->resident_bytes = health->resident_bytes;
    if (worker->pool && was_usable != km_worker_usable(worker))
        km_pool_recount(worker->pool);
}

static KM_RESULT take_message(km_worker_registry *registry, km_worker *worker, km_span bytes) {
    km_span rest = bytes;
    km_field body;
    if (worker->stage == KM_WORKER_JOINED && km_wire_take(&rest, &body) && body.number == TO_COORDINATOR_DONE)
        return km_worker_take_done(worker, body.bytes);
    if (bytes.len > MAX_NOTICE_BYTES)
        return km_fail(KM_INVALID, "it sent a notice of over %d bytes", MAX_NOTICE_BYTES);
    if (worker->stage == KM_WORKER_CONNECTED)
        return take_hello(registry, worker, bytes);
    KM_AUTO(km_arena) arena = {0};
    Pb__ToCoordinator *notice = NULL;
    KM_TRY(km_unpack(&pb__to_coordinator__descriptor, bytes, &arena, &notice));
    if (notice->body_case == PB__TO_COORDINATOR__BODY_READY)
        return take_ready(registry, worker, notice->ready);
    if (notice->body_case == PB__TO_COORDINATOR__BODY_HEALTH)
        take_health(worker, notice->health);
    else if (notice->body_case == PB__TO_COORDINATOR__BODY_REFUSAL)
        dismiss(worker, "worker declined to serve", notice->refusal->message);
    return KM_SUCCESS;
}

static km_worker *find(const km_worker_registry *registry, uint32_t peer) {
    km_worker *worker;
    HASH_FIND(hh, registry->by_peer, &peer, sizeof peer, worker);
    return worker;
}

static void on_joined(void *context, const km_peer *peer) {
    km_worker_registry *registry = context;
    km_worker *worker = &KM_NEW(roster_entry)->worker;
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
        km_pool_remove(worker);
    }
    HASH_DEL(registry->by_peer, worker);
    km_arena_free(&worker->arena);
    free(entry_of(worker));
}

static bool owes_new_keys(const km_worker_registry *registry, const roster_entry *entry) {
    return entry->worker.stage == KM_WORKER_JOINED && entry->shown_generation < registry->cluster->row_mac_key->number;
}

// Silence is counted in ticks, not time, so that a coordinator that was itself stalled blames no worker.
static void look_after(km_worker_registry *registry, km_worker *worker) {
    static const Pb__Ping ping = PB__PING__INIT;
    worker->ticks_in_stage++;
    bool waits_for_worker = worker->stage == KM_WORKER_CONNECTED || worker->stage == KM_WORKER_WELCOMED;
    if (worker->stage == KM_WORKER_DISMISSED) {
        if (worker->ticks_in_stage > 1)
            km_listener_drop(registry->dispatcher.listener, worker->peer);
    } else if (waits_for_worker) {
        if (worker->ticks_in_stage > HANDSHAKE_TICKS)
            dismiss(worker, "worker dropped", "it did not finish the handshake");
    } else if (owes_new_keys(registry, entry_of(worker)) &&
               entry_of(worker)->ticks_with_old_keys++ >= HANDSHAKE_TICKS) {
        dismiss(worker, "worker dropped", "it did not show the cluster's new keys");
    } else if (worker->silent_ticks++ >= registry->silence_ticks) {
        dismiss(worker, "worker dropped", "it stopped answering");
    } else {
        if (worker->silent_ticks <= 4)
            send_notice(registry, worker, PB__TO_WORKER__BODY_PING, &ping);
        if (worker->stage == KM_WORKER_INTRODUCED)
            try_welcome(registry, worker);
    }
}

static void tick(void *context) {
    km_worker_registry *registry = context;
    for (km_worker *worker = registry->by_peer; worker; worker = worker->hh.next)
        look_after(registry, worker);
}

km_status km_worker_registry_open(km_database *database, const km_worker_registry_config *config,
                                  km_worker_registry **out) {
    km_worker_registry *registry = *out = KM_NEW(km_worker_registry);
    registry->database = database;
    registry->config = *config;
    registry->silence_ticks = (unsigned)(config->silence_ms / KM_TICK_MS);
    km_dispatcher_init(&registry->dispatcher, database->loop);
    km_timer_init(&registry->tick, database->loop, tick, registry);
    km_timer_repeat(&registry->tick, KM_TICK_MS);
    km_listener_config listening = {.urls = config->urls, .tls = config->tls, .refuse_plain_tcp = true};
    km_link_events events = {.joined = on_joined, .received = on_received, .left = on_left, .context = registry};
    KM_TRY(km_inbox_open(database->loop, &listening, config->max_connections, &events, &registry->inbox));
    registry->dispatcher.listener = km_inbox_listener(registry->inbox);
    return KM_SUCCESS;
}

km_dispatcher *km_worker_registry_dispatcher(km_worker_registry *registry) {
    return &registry->dispatcher;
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
    for (km_pool *pool = registry->dispatcher.pools; pool; pool = pool->next)
        km_pool_recount(pool);
}

bool km_worker_registry_has_usable_worker(const km_worker_registry *registry) {
    for (const km_pool *pool = registry->dispatcher.pools; pool; pool = pool->next)
        if (pool->usable > 0)
            return true;
    return false;
}

static const char *copy(km_arena *arena, const char *text) {
    return km_arena_text(arena, km_span_of(text));
}

static Pb__WorkerStatus *describe_worker(const km_worker *worker, km_arena *arena) {
    const Pb__Hello *hello = worker->hello;
    Pb__WorkerStatus *status = km_pb_new(arena, &pb__worker_status__descriptor);
    status->id = copy(arena, hello->id);
    status->node = copy(arena, hello->node);
    status->address = copy(arena, worker->origin.address);
    status->certificate_fingerprint = copy(arena, worker->origin.fingerprint);
    status->pid = hello->pid;
    status->cpu = hello->cpu;
    status->backend = copy(arena, hello->backend);
    status->group = copy(arena, hello->group);
    status->card = copy(arena, hello->card);
    status->state = km_worker_usable(worker) ? "ready" : worker->fault.code != KM_OK ? "unhealthy" : "draining";
    status->detail = copy(arena, worker->fault.message);
    status->version = copy(arena, hello->version);
    status->fips = hello->fips;
    status->sandboxed = hello->sandboxed;
    status->capabilities = KM_ARENA_NEW(arena, const char *, hello->n_capabilities);
    for (size_t i = 0; i < hello->n_capabilities; i++)
        status->capabilities[status->n_capabilities++] = copy(arena, hello->capabilities[i]);
    status->root_key_ids = KM_ARENA_NEW(arena, const char *, hello->n_root_key_ids);
    for (size_t i = 0; i < hello->n_root_key_ids; i++) {
        char *hex = km_arena_alloc(arena, hello->root_key_ids[i].len + 1, 2);
        km_hex_format(km_pb_span(hello->root_key_ids[i]), hex);
        status->root_key_ids[status->n_root_key_ids++] = hex;
    }
    status->in_flight = (uint32_t)worker->jobs_in_flight;
    status->queued = (uint32_t)km_pool_queued(worker->pool);
    status->calls = worker->jobs_done;
    status->frames = worker->frames_done;
    status->frame_time_us = worker->frame_time_us;
    status->cpu_us = worker->cpu_us;
    status->resident_bytes = worker->resident_bytes;
    status->coordinators = 1;
    return status;
}

void km_worker_registry_describe(const km_worker_registry *registry, km_arena *arena,
                                 Pb__GetClusterStatusResponse *view) {
    view->workers = KM_ARENA_NEW(arena, Pb__WorkerStatus *, HASH_COUNT(registry->by_peer));
    for (const km_worker *worker = registry->by_peer; worker; worker = worker->hh.next)
        if (worker->pool)
            view->workers[view->n_workers++] = describe_worker(worker, arena);
    Pb__CoordinatorStatus *own = view->coordinators[0];
    for (const km_pool *pool = registry->dispatcher.pools; pool; pool = pool->next)
        own->queued += (uint32_t)km_pool_queued(pool);
    own->dispatched = registry->dispatcher.dispatched;
    own->queue_wait_us = registry->dispatcher.queue_wait_us;
}

uint64_t km_worker_registry_retries(const km_worker_registry *registry) {
    return registry->dispatcher.retried;
}

void km_worker_registry_close(km_worker_registry *registry) {
    km_inbox_close(registry->inbox);
}
