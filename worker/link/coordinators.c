// A link's events run on nng's threads, the answers to frames on the thread pool's, and the rest on the main thread.
// `lock` guards the list of links and their fields. Every send holds it, so that the link's dialer cannot be removed
// meanwhile. A send never blocks.
#include "worker/link/coordinators.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/formats/encoding.h"
#include "common/protocol/link_frame.h"
#include "common/system/process.h"
#include "worker/operations/operation.h"

#define SILENCE_US (5 * KM_US_PER_SECOND)
// A draining worker exits once it has been idle for this long. By then a frame that was sent before its Health arrived
// has come in, and its last reply has left.
#define DRAIN_QUIET_US (200 * KM_US_PER_MS)
enum { WORKER_ID_BYTES = 8 };

typedef enum {
    DOWN,
    GREETED, // The Hello is sent, and no Welcome has come yet.
    SERVING,
    REFUSED, // All that still arrives is ignored.
} link_state;

typedef struct coordinator {
    km_coordinators *owner;
    km_dialer *dialer;
    char *url;
    uint64_t number; // Never used again, so a late answer cannot reach a newer link.
    uint32_t peer;
    link_state state;
    int64_t heard_us;
    km_status refusal; // The last one that was logged.
    struct coordinator *prev, *next;
} coordinator;

struct km_coordinators {
    km_coordinators_config config;
    char id[2 * WORKER_ID_BYTES + 1];
    km_thread_pool *threads;
    km_dialers *dialers;
    km_status dial_failure; // The last one that was logged. The main thread's.
    pthread_mutex_t lock;
    coordinator *links;
    uint64_t link_count;
    int64_t start_us, draining_since_us;
    km_status fault;   // Why the HSM cannot serve.
    km_status verdict; // See km_coordinators_verdict.
};

static void send_locked(coordinator *link, const Pb__ToCoordinator *message) {
    KM_AUTO(km_buffer) bytes = {0};
    km_pack(message, &bytes);
    km_dialer_send(link->dialer, link->peer, &(km_span){bytes.data, bytes.len}, 1);
}

#define TO_COORDINATOR(name, member, value)                                         \
    (&(Pb__ToCoordinator){PROTOBUF_C_MESSAGE_INIT(&pb__to_coordinator__descriptor), \
                          .body_case = PB__TO_COORDINATOR__BODY_##name, .member = (value)})

static void send_health_locked(coordinator *link) {
    Pb__Health health = PB__HEALTH__INIT;
    health.draining = link->owner->draining_since_us != 0;
    health.fault = link->owner->fault.message;
    health.cpu_us = km_process_cpu_us();
    health.uptime_us = (uint64_t)(km_now_us() - link->owner->start_us);
    health.resident_bytes = km_process_resident_bytes();
    send_locked(link, TO_COORDINATOR(HEALTH, health, &health));
}

static void announce_health_locked(km_coordinators *all) {
    for (coordinator *link = all->links; link; link = link->next)
        if (link->state == SERVING)
            send_health_locked(link);
    all->config.changed(all->config.context);
}

static void check_hsm_locked(km_coordinators *all) {
    const km_backend_instance *instance = all->config.instance;
    if (!instance->backend->health)
        return;
    km_status fault = instance->backend->health(instance->state);
    if (strcmp(fault.message, all->fault.message) == 0)
        return;

    all->fault = fault;
    if (fault.code == KM_OK)
        km_log(KM_LOG_INFO, "the card serves again", "card", instance->info.card);
    else
        km_log(KM_LOG_ERROR, "the card cannot serve", "card", instance->info.card, "cause", fault.message);
    announce_health_locked(all);
}

static void on_probed(void *context) {
    km_coordinators *all = context;
    pthread_mutex_lock(&all->lock);
    check_hsm_locked(all);
    pthread_mutex_unlock(&all->lock);
}

// Ignores the link from now on. The tick hangs up once it has been silent for long, which paces the next attempt.
static void end_link_locked(coordinator *link, const char *event, const km_status *why, bool wrong_root_key) {
    km_coordinators *all = link->owner;
    link->state = REFUSED;
    if (strcmp(why->message, link->refusal.message) != 0)
        km_log(KM_LOG_ERROR, event, "coordinator", link->url, "cause", why->message);
    link->refusal = *why;
    if (wrong_root_key && !km_membership_keyring(all->config.membership))
        all->verdict = *why;
    all->config.changed(all->config.context);
}

static void refuse_locked(coordinator *link, const km_status *why) {
    Pb__Refusal refusal = PB__REFUSAL__INIT;
    refusal.message = why->message;
    refusal.wrong_root_key = why->code == KM_DATA_LOSS;
    send_locked(link, TO_COORDINATOR(REFUSAL, refusal, &refusal));
    end_link_locked(link, "cannot serve a coordinator", why, refusal.wrong_root_key);
}

static void on_answer(void *context, km_frame_origin origin, const km_status *status, km_span reply) {
    km_coordinators *all = context;
    pthread_mutex_lock(&all->lock);
    // A fault is announced before the answer, so that the jobs which the HSM failed are not sent here again.
    check_hsm_locked(all);

    // The link may have gone, or have connected anew, while the frame ran. The coordinator has then retried its jobs.
    coordinator *link = NULL;
    DL_SEARCH_SCALAR(all->links, link, number, origin.link);
    if (link && link->peer == origin.peer) {
        if (status->code == KM_OK)
            km_dialer_send(link->dialer, origin.peer, &reply, 1);
        else
            refuse_locked(link, status);
    }
    pthread_mutex_unlock(&all->lock);
}

static Pb__Hello *make_hello(const km_coordinators *all, km_arena *arena) {
    const km_backend_instance *instance = all->config.instance;
    Pb__Hello *hello = km_pb_new(arena, &pb__hello__descriptor);
    hello->protocol = KM_PROTOCOL;
    hello->id = all->id;
    hello->node = all->config.node;
    hello->pid = (uint32_t)getpid();
    hello->cpu = all->config.cpu;
    hello->version = KM_VERSION;
    hello->backend = instance->backend->name;
    hello->group = instance->group;
    hello->card = instance->info.card;
    hello->fips = instance->fips;
    hello->sandboxed = all->config.sandboxed;
    km_membership_describe(all->config.membership, arena, hello);
    km_backend_instance_list_capabilities(instance, arena, hello);

    hello->concurrent_frames = instance->info.threads;
    hello->n_windows = KM_COST_CLASSES;
    hello->windows = KM_ARENA_NEW(arena, Pb__Window *, KM_COST_CLASSES);
    for (size_t i = 0; i < KM_COST_CLASSES; i++) {
        hello->windows[i] = km_pb_new(arena, &pb__window__descriptor);
        hello->windows[i]->frames = instance->info.windows[i].frames;
        hello->windows[i]->jobs_per_frame = instance->info.windows[i].jobs_per_frame;
    }
    return hello;
}

static void on_joined(void *context, const km_peer *peer) {
    coordinator *link = context;
    KM_AUTO(km_arena) arena = {0};
    Pb__Hello *hello = make_hello(link->owner, &arena);
    km_log_debug("connected to a coordinator", "coordinator", link->url);
    pthread_mutex_lock(&link->owner->lock);
    link->peer = peer->id;
    link->state = GREETED;
    link->heard_us = km_now_us();
    send_locked(link, TO_COORDINATOR(HELLO, hello, hello));
    pthread_mutex_unlock(&link->owner->lock);
}

static void on_left(void *context, uint32_t peer) {
    (void)peer;
    coordinator *link = context;
    km_coordinators *all = link->owner;
    pthread_mutex_lock(&all->lock);
    if (link->state == SERVING && !all->draining_since_us)
        km_log(KM_LOG_WARNING, "lost a coordinator", "coordinator", link->url);
    link->state = DOWN;
    link->peer = 0;
    pthread_mutex_unlock(&all->lock);
    all->config.changed(all->config.context);
}

static KM_RESULT on_welcome(coordinator *link, const Pb__Welcome *welcome, km_arena *arena) {
    km_coordinators *all = link->owner;
    Pb__Ready ready = PB__READY__INIT;
    // This runs outside the lock, because a root key in an HSM may be slow.
    KM_TRY(km_membership_accept(all->config.membership, welcome, arena, &ready));
    km_log_debug("took the cluster's keys", "coordinator", link->url, "generation",
                 KM_LOG_NUMBER(welcome->row_mac_key->number), "wrapping_key_rows",
                 KM_LOG_NUMBER(welcome->n_wrapping_keys));

    pthread_mutex_lock(&all->lock);
    if (link->state != SERVING)
        km_log(KM_LOG_INFO, "serving a coordinator", "coordinator", link->url, "worker", all->id);
    link->state = SERVING;
    link->refusal = KM_SUCCESS;
    send_locked(link, TO_COORDINATOR(READY, ready, &ready));
    if (all->draining_since_us || all->fault.code != KM_OK)
        send_health_locked(link);
    pthread_mutex_unlock(&all->lock);
    all->config.changed(all->config.context);
    return KM_SUCCESS;
}

static KM_RESULT on_control(coordinator *link, km_span bytes) {
    KM_AUTO(km_arena) arena = {0};
    Pb__ToWorker *message = NULL;
    KM_TRY(km_unpack(&pb__to_worker__descriptor, bytes, &arena, &message));
    if (message->body_case == PB__TO_WORKER__BODY_WELCOME)
        return on_welcome(link, message->welcome, &arena);
    if (message->body_case == PB__TO_WORKER__BODY_WORK)
        return km_fail(KM_INVALID, "Work must come after a Welcome, and alone in its message");

    pthread_mutex_lock(&link->owner->lock);
    if (message->body_case == PB__TO_WORKER__BODY_PING) {
        check_hsm_locked(link->owner);
        send_health_locked(link);
    } else if (message->body_case == PB__TO_WORKER__BODY_REFUSAL) {
        km_status why = km_fail(KM_PRECONDITION, "%s", message->refusal->message);
        end_link_locked(link, "a coordinator refused this worker", &why, message->refusal->wrong_root_key);
    }
    pthread_mutex_unlock(&link->owner->lock);
    return KM_SUCCESS;
}

static void on_received(void *context, uint32_t peer, km_message *message) {
    coordinator *link = context;
    km_coordinators *all = link->owner;
    pthread_mutex_lock(&all->lock);
    link_state state = link->state;
    if (state != REFUSED)
        link->heard_us = km_now_us();
    pthread_mutex_unlock(&all->lock);

    km_span work;
    if (state == SERVING && km_work_of_message(km_message_span(message), &work)) {
        km_thread_pool_submit(all->threads, km_membership_keyring(all->config.membership),
                              (km_frame_origin){.link = link->number, .peer = peer}, message, work);
        return;
    }

    km_status status = state == REFUSED ? KM_SUCCESS : on_control(link, km_message_span(message));
    km_message_free(&message);
    if (status.code != KM_OK) {
        pthread_mutex_lock(&all->lock);
        refuse_locked(link, &status);
        pthread_mutex_unlock(&all->lock);
    }
}

static km_link_events on_added(void *context, km_dialer *dialer, const char *url) {
    km_coordinators *all = context;
    coordinator *link = KM_NEW(coordinator);
    *link = (coordinator){.owner = all, .dialer = dialer, .url = km_text_copy(km_span_of(url))};
    pthread_mutex_lock(&all->lock);
    link->number = ++all->link_count;
    DL_APPEND(all->links, link);
    pthread_mutex_unlock(&all->lock);
    return (km_link_events){.joined = on_joined, .received = on_received, .left = on_left, .context = link};
}

static void on_removed(void *context, void *events_context) {
    km_coordinators *all = context;
    coordinator *link = events_context;
    pthread_mutex_lock(&all->lock);
    DL_DELETE(all->links, link);
    pthread_mutex_unlock(&all->lock);
    free(link->url);
    free(link);
}

km_status km_coordinators_open(const km_coordinators_config *config, km_coordinators **out) {
    KM_AUTO_PTR(km_coordinators) all = KM_NEW(km_coordinators);
    all->start_us = km_now_us();
    all->config = *config;
    pthread_mutex_init(&all->lock, NULL);
    uint8_t id[WORKER_ID_BYTES];
    km_random(id, sizeof id);
    km_hex_format(KM_SPAN(id), all->id);

    KM_TRY(km_thread_pool_start(&(km_thread_pool_config){.instance = config->instance,
                                                         .cache_bytes = config->cache_bytes,
                                                         .key_idle_us = config->key_idle_us,
                                                         .answer = on_answer,
                                                         .probed = on_probed,
                                                         .context = all},
                                &all->threads));
    KM_TRY(km_dialers_open(&(km_dialers_config){.urls = config->urls,
                                                .tls = config->tls,
                                                .server_name = config->server_name,
                                                .added = on_added,
                                                .removed = on_removed,
                                                .context = all},
                           &all->dialers));

    *out = all;
    all = NULL;
    return KM_SUCCESS;
}

void km_coordinators_free(km_coordinators **handle) {
    km_coordinators *all = *handle;
    if (!all)
        return;
    km_dialers_free(&all->dialers);
    km_thread_pool_free(&all->threads);
    pthread_mutex_destroy(&all->lock);
    free(all);
    *handle = NULL;
}

void km_coordinators_tick(km_coordinators *all) {
    bool connected = false;
    pthread_mutex_lock(&all->lock);
    for (coordinator *link = all->links; link; link = link->next) {
        if (link->state == DOWN)
            continue;
        connected = true;
        if (km_now_us() - link->heard_us < SILENCE_US)
            continue;
        if (link->state == SERVING)
            km_log(KM_LOG_WARNING, "a coordinator has gone silent; dialling again", "coordinator", link->url);
        link->state = REFUSED;
        km_dialer_drop(link->dialer, link->peer);
    }
    pthread_mutex_unlock(&all->lock);

    km_status failure = connected ? KM_SUCCESS : km_dialers_last_failure(all->dialers);
    if (failure.code != KM_OK && strcmp(failure.message, all->dial_failure.message) != 0)
        km_log(KM_LOG_WARNING, "no coordinator can be reached; still trying", "cause", failure.message);
    all->dial_failure = failure;
    km_thread_pool_sweep(all->threads);
}

km_status km_coordinators_readiness(km_coordinators *all) {
    pthread_mutex_lock(&all->lock);
    const coordinator *serving = NULL;
    DL_SEARCH_SCALAR(all->links, serving, state, SERVING);
    km_status status = all->fault;
    if (all->draining_since_us)
        status = km_fail(KM_UNAVAILABLE, "the worker is draining");
    else if (!serving)
        status = km_fail(KM_UNAVAILABLE, "no coordinator has accepted this worker");
    pthread_mutex_unlock(&all->lock);
    return status;
}

km_status km_coordinators_verdict(km_coordinators *all) {
    pthread_mutex_lock(&all->lock);
    km_status verdict = km_membership_keyring(all->config.membership) ? KM_SUCCESS : all->verdict;
    pthread_mutex_unlock(&all->lock);
    return verdict;
}

void km_coordinators_drain(km_coordinators *all) {
    pthread_mutex_lock(&all->lock);
    all->draining_since_us = km_now_us();
    announce_health_locked(all);
    pthread_mutex_unlock(&all->lock);
}

bool km_coordinators_drained(km_coordinators *all) {
    int64_t quiet_since_us = km_now_us() - DRAIN_QUIET_US;
    return all->draining_since_us < quiet_since_us && !km_thread_pool_busy_since(all->threads, quiet_since_us);
}
