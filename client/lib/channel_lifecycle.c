// Opening a channel, starting it again in the child of a fork, and closing it.
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "client/lib/channel_state.h"
#include "client/lib/dialling.h"
#include "common/base/fallible.h"
#include "common/base/thread.h"

// ---- The threads

// It returns with the lock held.
static km_channel *begin_thread(km_channel *channel) {
    pthread_mutex_lock(&channel->lock.mutex);
    km_host_use_own_library();
    return channel;
}

// OpenSSL frees its state for a thread as the thread ends, which is outside the lock. So that is done here first. Once
// the process is exiting it is too late for either, and the thread must never end.
static void *end_thread(km_channel *channel) {
    bool uses_openssl = channel->subchannels.settings.tls != NULL, exiting = km_host_is_exiting();
    if (uses_openssl && !exiting)
        OPENSSL_thread_stop();
    channel->threads_at_work--;
    pthread_cond_signal(&channel->thread_ended);
    pthread_mutex_unlock(&channel->lock.mutex);
    if (uses_openssl && exiting)
        for (;;)
            pause();
    return NULL;
}

static void *run_own_thread(void *argument) {
    km_channel *channel = begin_thread(argument);
    return km_channel_serve(channel) ? end_thread(channel) : NULL;
}

static void look_up_names(km_channel *channel) {
    km_targets *targets = &channel->targets;
    for (km_target *target = targets->items; target < targets->items + targets->count; target++) {
        if (!target->url.has_name || channel->closing)
            continue;
        km_target_look_up(target, &channel->lock.mutex);
        km_status status = km_dialling_follow_targets(&channel->subchannels);
        if (status.code != KM_OK)
            target->failure = status;
        km_channel_wake_next(channel);
    }
    km_targets_end_lookup(targets);
}

static void *run_resolver(void *argument) {
    km_channel *channel = begin_thread(argument);
    while (!channel->closing) {
        if (channel->targets.lookup_began_us == KM_NEVER)
            pthread_cond_wait(&channel->targets.lookup_wanted, &channel->lock.mutex);
        else
            look_up_names(channel);
    }
    return end_thread(channel);
}

static void *run_token_keeper(void *argument) {
    km_channel *channel = begin_thread(argument);
    pthread_mutex_unlock(&channel->lock.mutex);
    channel->keep_token(channel, channel->keeper_context);
    pthread_mutex_lock(&channel->lock.mutex);
    return end_thread(channel);
}

static KM_RESULT start_threads(km_channel *channel) {
    const struct {
        const char *name;
        void *(*run)(void *channel);
        bool needed;
    } threads[KM_CHANNEL_THREADS] = {
        {.name = "km-client", .run = run_own_thread, .needed = true},
        {.name = "km-resolve", .run = run_resolver, .needed = channel->targets.has_names},
        {.name = "km-token", .run = run_token_keeper, .needed = channel->keep_token != NULL},
    };
    for (size_t i = 0; i < KM_CHANNEL_THREADS; i++) {
        if (!threads[i].needed || channel->threads[i].running)
            continue;
        KM_TRY(km_thread_start(threads[i].name, threads[i].run, channel, &channel->threads[i].id));
        channel->threads[i].running = true;
        channel->threads_at_work++;
    }
    return KM_SUCCESS;
}

// ---- Fork

static void close_epoll_set(km_channel *channel) {
    int *fd = &channel->subchannels.settings.epoll_fd;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

// The descriptors are closed at once: a copy would keep a connection open after the parent has closed it, and a child
// that closes all it has inherited may reuse their numbers. The rest waits until the child uses the channel, if ever.
static void note_fork(km_host_lock *lock) {
    km_channel *channel = KM_CONTAINER(lock, km_channel, lock);
    km_dialling_close_sockets(&channel->subchannels);
    close_epoll_set(channel);
    km_channel_leave_callback();
    channel->inherited = true;
    channel->started = false;
}

// The conditions are made anew, because they still count the parent's threads among their waiters.
static void forget_parent(km_channel *channel) {
    if (!channel->inherited)
        return;
    km_call_table_forget_calls(&channel->calls);
    km_dialling_remove_all(&channel->subchannels);
    km_targets_forget_lookup(&channel->targets);
    channel->has_poller = false;
    channel->calls.waiters = (km_waiters){0};
    channel->wake_own_thread = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    channel->thread_ended = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    memset(channel->threads, 0, sizeof channel->threads);
    channel->threads_at_work = 0;
    channel->inherited = false;
}

// ---- Opening and closing

km_status km_channel_start(km_channel *channel) {
    forget_parent(channel);
    int *epoll_fd = &channel->subchannels.settings.epoll_fd;
    if (*epoll_fd < 0)
        *epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (*epoll_fd < 0)
        return km_fail(KM_BUSY, "cannot make an epoll set: %m");

    KM_TRY(km_dialling_follow_targets(&channel->subchannels));
    km_targets_refresh(&channel->targets, km_now_us());
    KM_TRY(start_threads(channel));
    channel->started = true;
    return KM_SUCCESS;
}

static KM_RESULT set_up(km_channel *channel, const km_channel_config *config) {
    km_subchannels *subchannels = &channel->subchannels;
    KM_TRY(km_targets_parse(&channel->targets, config->address));
    KM_TRY(km_call_table_init(&channel->calls, config->timeout_ms * KM_US_PER_MS, config->token,
                              config->token_can_change));
    KM_TRY(km_secret_try_copy(config->namespace, &subchannels->namespace));
    KM_TRY(km_text_try_copy(config->server_name, &subchannels->server_name));
    if (channel->targets.needs_tls) {
        KM_TRY(km_host_start_openssl());
        KM_TRY(km_tls_open(&config->tls, &subchannels->settings.tls));
    }
    return km_channel_start(channel);
}

km_status km_channel_open(const km_channel_config *config, km_channel **out) {
    KM_AUTO_PTR(km_channel) channel = malloc(sizeof *channel);
    if (!channel)
        return KM_OUT_OF_MEMORY;
    *channel = (km_channel){
        .lock = {.mutex = PTHREAD_MUTEX_INITIALIZER, .in_child = note_fork},
        .subchannels = {.calls = &channel->calls, .targets = &channel->targets, .settings = {.epoll_fd = -1}},
        .wake_own_thread = PTHREAD_COND_INITIALIZER,
        .thread_ended = PTHREAD_COND_INITIALIZER,
        .keep_token = config->keep_token,
        .keeper_context = config->keeper_context};
    KM_TRY(km_host_lock_register(&channel->lock));

    pthread_mutex_lock(&channel->lock.mutex);
    km_status status = set_up(channel, config);
    // A thread that did start must not try to start the others.
    channel->closing = status.code != KM_OK;
    pthread_mutex_unlock(&channel->lock.mutex);
    KM_TRY(status);

    *out = channel;
    channel = NULL;
    return KM_SUCCESS;
}

static void stop(km_channel *channel) {
    km_call_table *calls = &channel->calls;
    km_status cancelled = km_fail(KM_CANCELLED, "the client was closed");
    pthread_mutex_lock(&channel->lock.mutex);
    forget_parent(channel);
    channel->closing = true;
    while (calls->oldest) {
        calls->oldest->status = cancelled;
        km_call_table_finish(calls, calls->oldest);
    }
    km_waiters_wake_marked(&calls->waiters);
    pthread_cond_signal(&channel->wake_own_thread);
    pthread_cond_signal(&channel->targets.lookup_wanted);
    pthread_cond_signal(&calls->needs_token);
    while (channel->threads_at_work > 0)
        pthread_cond_wait(&channel->thread_ended, &channel->lock.mutex);
    pthread_mutex_unlock(&channel->lock.mutex);

    for (size_t i = 0; i < KM_CHANNEL_THREADS && !km_host_is_exiting(); i++)
        if (channel->threads[i].running)
            pthread_join(channel->threads[i].id, NULL);
}

void km_channel_free(km_channel **channel) {
    km_channel *self = *channel;
    if (!self)
        return;
    stop(self);

    pthread_mutex_lock(&self->lock.mutex);
    km_dialling_remove_all(&self->subchannels);
    close_epoll_set(self);
    if (!km_host_is_exiting())
        km_tls_free(&self->subchannels.settings.tls);
    pthread_mutex_unlock(&self->lock.mutex);
    km_host_lock_unregister(&self->lock);

    free(self->subchannels.server_name);
    km_secret_free(&self->subchannels.namespace);
    km_targets_free(&self->targets);
    km_call_table_free(&self->calls);
    pthread_cond_destroy(&self->wake_own_thread);
    pthread_cond_destroy(&self->thread_ended);
    pthread_mutex_destroy(&self->lock.mutex);
    free(self);
    *channel = NULL;
}
