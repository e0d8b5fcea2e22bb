// The dialers of link.h. nng's own dialers can stop for good without any error, so each connection gets a fresh socket,
// and a socket that does not connect is replaced.
//
// The km-dial thread does that, and is the only one that adds or frees a dialer, so a dialer stays valid while that
// thread drops the lock. The km-resolve thread looks names up, so that a slow resolver delays no reconnection. The
// events run on nng's threads. The set's lock guards its targets and dialers; no callback runs under it.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <utlist.h>

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/thread.h"
#include "common/net/nng/link_socket.h"
#include "common/net/nng/link_url.h"
#include "common/net/nng/tls_engine.h"

#define RESOLVE_EVERY_US (2 * KM_US_PER_SECOND)
#define REDIAL_PAUSE_US (100 * KM_US_PER_MS)
// Kubernetes takes a pod's address off its name while the pod still drains.
#define UNLISTED_GRACE_US (25 * KM_US_PER_SECOND)

typedef struct {
    km_link_url url;
    km_link_addresses addresses; // The last answer stands while the resolver fails.
    km_status failure;
} target;

struct km_dialer {
    km_dialers *set;
    const target *target;
    char url[sizeof((km_link_addresses){0}.urls[0])];
    km_link_events events;
    nng_tls_config *tls;
    km_link_socket *socket;
    uint32_t peer;       // 0 without a connection.
    int64_t redial_us;   // When its socket is next replaced.
    int64_t unlisted_us; // When its address left the resolver's answer, or KM_NEVER.
    unsigned attempts;
    km_status failure;
    km_dialer *next;
};

struct km_dialers {
    km_dialers_config config;
    char *server_name;
    target *targets;
    size_t target_count;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    km_dialer *dialers;
    pthread_t threads[2];
    size_t thread_count;
    bool closing;
};

static void on_joined(void *context, const km_peer *peer) {
    km_dialer *dialer = context;
    pthread_mutex_lock(&dialer->set->lock);
    // Without a socket, the km-dial thread is closing the one that has just connected.
    dialer->peer = dialer->socket ? peer->id : 0;
    dialer->redial_us = KM_NEVER;
    dialer->attempts = 0;
    pthread_mutex_unlock(&dialer->set->lock);
    dialer->events.joined(dialer->events.context, peer);
}

static void on_received(void *context, uint32_t peer, km_message *message) {
    km_dialer *dialer = context;
    dialer->events.received(dialer->events.context, peer, message);
}

static void on_left(void *context, uint32_t peer) {
    km_dialer *dialer = context;
    pthread_mutex_lock(&dialer->set->lock);
    dialer->peer = 0;
    dialer->redial_us = km_now_us() + REDIAL_PAUSE_US;
    pthread_cond_broadcast(&dialer->set->changed);
    pthread_mutex_unlock(&dialer->set->lock);
    dialer->events.left(dialer->events.context, peer);
}

void km_dialer_send(km_dialer *dialer, uint32_t peer, const km_span *parts, size_t part_count) {
    pthread_mutex_lock(&dialer->set->lock);
    if (peer != 0 && dialer->peer == peer)
        km_link_socket_send(dialer->socket, peer, parts, part_count);
    pthread_mutex_unlock(&dialer->set->lock);
}

void km_dialer_drop(km_dialer *dialer, uint32_t peer) {
    pthread_mutex_lock(&dialer->set->lock);
    if (peer != 0 && dialer->peer == peer) {
        km_link_socket_drop(dialer->socket, peer);
        // The socket is replaced even if nng never reports the hang-up.
        dialer->redial_us = KM_MIN(dialer->redial_us, km_now_us() + 2 * REDIAL_PAUSE_US);
        pthread_cond_broadcast(&dialer->set->changed);
    }
    pthread_mutex_unlock(&dialer->set->lock);
}

// The functions from here to `maintain_dialers` are called with the lock held, and may drop it meanwhile.
static void close_socket(km_dialer *dialer) {
    km_link_socket *socket = dialer->socket;
    dialer->socket = NULL;
    dialer->peer = 0;
    pthread_mutex_unlock(&dialer->set->lock);
    km_link_socket_free(&socket);
    pthread_mutex_lock(&dialer->set->lock);
}

static KM_RESULT dial(km_dialer *dialer) {
    const km_dialers *set = dialer->set;
    const km_link_url *url = &dialer->target->url;
    if (url->scheme == KM_LINK_TLS && !dialer->tls)
        KM_TRY(km_tls_engine_config(set->config.tls, *set->server_name ? set->server_name : url->host, &dialer->tls));
    km_link_socket_config config = {
        .events = {.joined = on_joined, .received = on_received, .left = on_left, .context = dialer}};
    KM_TRY(km_link_socket_open(&config, &dialer->socket));
    return km_link_socket_dial(dialer->socket, dialer->url, dialer->tls);
}

static void redial(km_dialer *dialer) {
    close_socket(dialer);
    // 1, 2 and 4 seconds in turn: a dead dialer is soon replaced, and a slow handshake still gets through.
    dialer->redial_us = km_now_us() + (KM_US_PER_SECOND << (dialer->attempts % 3));
    dialer->attempts++;
    km_log_debug("dialling", "address", dialer->url, "attempt", KM_LOG_NUMBER(dialer->attempts));
    dialer->failure = dial(dialer);
}

static void add_dialer(km_dialers *set, const target *source, const char *url) {
    km_dialer *dialer = KM_NEW(km_dialer);
    *dialer = (km_dialer){.set = set, .target = source, .unlisted_us = KM_NEVER};
    snprintf(dialer->url, sizeof dialer->url, "%s", url);
    pthread_mutex_unlock(&set->lock);
    dialer->events = set->config.added(set->config.context, dialer, dialer->url);
    pthread_mutex_lock(&set->lock);
    LL_APPEND(set->dialers, dialer);
}

static void remove_dialer(km_dialers *set, km_dialer *dialer) {
    LL_DELETE(set->dialers, dialer);
    close_socket(dialer);
    pthread_mutex_unlock(&set->lock);
    set->config.removed(set->config.context, dialer->events.context);
    if (dialer->tls)
        nng_tls_config_free(dialer->tls);
    free(dialer);
    pthread_mutex_lock(&set->lock);
}

static bool add_one_missing(km_dialers *set) {
    for (const target *source = set->targets; source < set->targets + set->target_count; source++)
        for (size_t i = 0; i < source->addresses.count; i++) {
            const km_dialer *dialer = set->dialers;
            while (dialer && strcmp(dialer->url, source->addresses.urls[i]) != 0)
                dialer = dialer->next;
            if (!dialer) {
                add_dialer(set, source, source->addresses.urls[i]);
                return true;
            }
        }
    return false;
}

static bool is_listed(const km_dialer *dialer) {
    for (size_t i = 0; i < dialer->target->addresses.count; i++)
        if (strcmp(dialer->url, dialer->target->addresses.urls[i]) == 0)
            return true;
    return false;
}

// Does one thing that is due and returns 0, since the list may have changed. Otherwise returns when the next is due.
static int64_t do_next_due(km_dialers *set) {
    int64_t now = km_now_us();
    int64_t next = KM_NEVER;
    if (add_one_missing(set))
        return 0;
    for (km_dialer *dialer = set->dialers; dialer; dialer = dialer->next) {
        bool listed = is_listed(dialer);
        dialer->unlisted_us = listed ? KM_NEVER : KM_MIN(dialer->unlisted_us, now);
        if (!listed && (!dialer->peer || now - dialer->unlisted_us > UNLISTED_GRACE_US)) {
            remove_dialer(set, dialer);
            return 0;
        }
        if (dialer->redial_us <= now) {
            redial(dialer);
            return 0;
        }
        next = KM_MIN(next, dialer->redial_us);
    }
    return next;
}

static void *maintain_dialers(void *argument) {
    km_dialers *set = argument;
    pthread_mutex_lock(&set->lock);
    while (!set->closing) {
        int64_t next = do_next_due(set);
        if (next > 0)
            km_thread_wait_until(&set->changed, &set->lock, next);
    }
    while (set->dialers)
        remove_dialer(set, set->dialers);
    pthread_mutex_unlock(&set->lock);
    return NULL;
}

static void *resolve_names(void *argument) {
    km_dialers *set = argument;
    pthread_mutex_lock(&set->lock);
    while (!set->closing) {
        for (target *source = set->targets; source < set->targets + set->target_count && !set->closing; source++) {
            km_link_addresses addresses;
            pthread_mutex_unlock(&set->lock);
            km_status status = km_link_url_resolve(&source->url, &addresses);
            pthread_mutex_lock(&set->lock);
            source->failure = status;
            if (status.code == KM_OK)
                source->addresses = addresses;
            pthread_cond_broadcast(&set->changed);
        }
        for (int64_t due = km_now_us() + RESOLVE_EVERY_US; !set->closing && km_now_us() < due;)
            km_thread_wait_until(&set->changed, &set->lock, due);
    }
    pthread_mutex_unlock(&set->lock);
    return NULL;
}

static KM_RESULT start(km_dialers *set, const char *const *urls) {
    bool has_names = false;
    for (size_t i = 0; i < set->target_count; i++) {
        target *source = &set->targets[i];
        KM_TRY(km_link_url_parse(urls[i], &source->url));
        if (source->url.scheme == KM_LINK_TLS && !set->config.tls)
            return km_fail(KM_INVALID, "%.128s needs TLS files; 'kmsctl pki' makes them", urls[i]);
        if (source->url.has_name)
            source->failure = km_fail(KM_UNAVAILABLE, "the name in %.128s has not resolved yet", urls[i]);
        else
            KM_TRY(km_link_url_resolve(&source->url, &source->addresses));
        has_names |= source->url.has_name;
    }

    km_link_start_nng();
    KM_TRY(km_thread_start("km-dial", maintain_dialers, set, &set->threads[0]));
    set->thread_count++;
    if (has_names) {
        KM_TRY(km_thread_start("km-resolve", resolve_names, set, &set->threads[1]));
        set->thread_count++;
    }
    return KM_SUCCESS;
}

km_status km_dialers_open(const km_dialers_config *config, km_dialers **out) {
    size_t count = 0;
    while (config->urls[count])
        count++;
    if (count == 0 || count > KM_LINK_MAX_URLS)
        return km_fail(KM_INVALID, "give 1 to %d addresses to dial, not %zu", KM_LINK_MAX_URLS, count);
    km_dialers *set = KM_NEW(km_dialers);
    *set = (km_dialers){.config = *config,
                        .server_name = km_text_copy(km_span_of(config->server_name)),
                        .targets = km_alloc(count, sizeof(target)),
                        .target_count = count,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .changed = PTHREAD_COND_INITIALIZER};
    km_status status = start(set, config->urls);
    if (status.code != KM_OK)
        km_dialers_free(&set);
    else
        *out = set;
    return status;
}

// nng does not say why a dialer fails, so this tells what can be known from outside.
static KM_RESULT why_unconnected(const km_dialer *dialer) {
    const km_link_url *url = &dialer->target->url;
    km_status tls = dialer->tls ? km_tls_engine_failure(dialer->tls) : KM_SUCCESS;
    if (dialer->failure.code != KM_OK)
        return dialer->failure;
    if (url->scheme == KM_LINK_IPC && access(url->host, W_OK) != 0)
        return km_fail(KM_UNAVAILABLE, "cannot connect to %s: %m", url->text);

    const char *reason = "nothing answers there";
    if (tls.code != KM_OK)
        reason = tls.message;
    else if (url->scheme == KM_LINK_TCP)
        reason = "nothing answers there, or it wants tls+tcp://";
    return km_fail(KM_UNAVAILABLE, "cannot connect to %s: %s", url->text, reason);
}

km_status km_dialers_last_failure(km_dialers *dialers) {
    km_status failure = KM_SUCCESS;
    pthread_mutex_lock(&dialers->lock);
    for (const km_dialer *dialer = dialers->dialers; dialer && failure.code == KM_OK; dialer = dialer->next)
        if (!dialer->peer)
            failure = why_unconnected(dialer);
    for (size_t i = 0; i < dialers->target_count && failure.code == KM_OK; i++)
        failure = dialers->targets[i].failure;
    pthread_mutex_unlock(&dialers->lock);
    return failure;
}

void km_dialers_free(km_dialers **dialers) {
    km_dialers *set = *dialers;
    if (!set)
        return;
    pthread_mutex_lock(&set->lock);
    set->closing = true;
    pthread_cond_broadcast(&set->changed);
    pthread_mutex_unlock(&set->lock);
    for (size_t i = 0; i < set->thread_count; i++)
        pthread_join(set->threads[i], NULL);
    pthread_cond_destroy(&set->changed);
    pthread_mutex_destroy(&set->lock);
    free(set->targets);
    free(set->server_name);
    free(set);
    *dialers = NULL;
}
