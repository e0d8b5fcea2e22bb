// The main thread handles only signals, the health port and a tick. Frames never pass through it.
#include "worker/serve.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/log_queue.h"
#include "common/base/name.h"
#include "common/system/exit.h"
#include "common/system/process.h"
#include "worker/link/coordinators.h"
#include "worker/process/fips.h"
#include "worker/process/health_port.h"
#include "worker/process/locked_memory.h"
#include "worker/process/openssl_heap.h"
#include "worker/process/sandbox.h"
#include "worker/process/supervisor.h"

#define DEFAULT_CARD_GROUP "default"
static const struct timeval TICK = {.tv_sec = 1}, DRAINING_TICK = {.tv_usec = 20000};
enum { ON_TERM, ON_INTERRUPT, ON_WAKE, ON_TICK, EVENT_COUNT };

typedef struct {
    km_serve_config config;
    struct event_base *base;
    struct event *events[EVENT_COUNT];
    int wake_fd;
    km_health_port health_port;
    km_tls *tls;
    km_membership *membership;
    km_backend_instance instance;
    bool engine_is_open;
    km_coordinators *coordinators; // NULL while the worker waits for another PIN.
    km_status refused_pin;
    int reported;              // The last byte that the supervisor was sent, or -1.
    int64_t drain_deadline_us; // 0 until a signal has come.
    km_status outcome;
} worker;

static void worker_free(worker *self) {
    km_exit_set_deadline();
    km_coordinators_free(&self->coordinators);
    if (self->engine_is_open)
        self->instance.backend->close(self->instance.state);
    km_membership_free(&self->membership);
    km_tls_free_last(&self->tls);
    km_health_port_free(&self->health_port);
    for (size_t i = 0; i < EVENT_COUNT; i++)
        if (self->events[i])
            event_free(self->events[i]);
    if (self->base)
        event_base_free(self->base);
    close(self->wake_fd);
}

static KM_RESULT readiness(void *context) {
    worker *self = context;
    return self->coordinators ? km_coordinators_readiness(self->coordinators) : self->refused_pin;
}

// Any thread may call it, to have on_wake run on the main thread.
static void wake(void *context) {
    const worker *self = context;
    eventfd_write(self->wake_fd, 1);
}

static KM_RESULT open_keys(worker *self) {
    const km_options *options = self->config.options;
    if (!self->membership)
        KM_TRY(km_membership_open(km_options_list(options, "root-key"), &self->membership));
    km_backend_config config = {
        .options = options, .group = self->instance.group, .root_keys = km_membership_root_keys(self->membership)};
    KM_TRY(self->instance.backend->open(&config, &self->instance.info, &self->instance.state));
    self->engine_is_open = true;
    return KM_SUCCESS;
}

static KM_RESULT try_to_start(worker *self) {
    const km_options *options = self->config.options;
    km_status opened = open_keys(self);
    // Exiting would have the service manager start it again, and each start would use up one of the PIN's tries.
    if (opened.code == KM_UNAUTHENTICATED) {
        if (strcmp(opened.message, self->refused_pin.message) != 0)
            km_log(KM_LOG_ERROR, "waiting for another PIN", "cause", opened.message);
        self->refused_pin = opened;
        return KM_SUCCESS;
    }
    KM_TRY(opened);

    const char *node = km_options_text(options, "node");
    km_coordinators_config config = {.urls = km_options_list(options, "coordinator"),
                                     .tls = self->tls,
                                     .server_name = km_options_text(options, "server-name"),
                                     .node = node ? node : km_process_host_name(),
                                     .cpu = self->config.cpu,
                                     .sandboxed = km_options_switch(options, "sandbox"),
                                     .membership = self->membership,
                                     .instance = &self->instance,
                                     .cache_bytes = (size_t)km_options_number(options, "key-cache"),
                                     .key_idle_us = km_options_number(options, "key-idle") * KM_US_PER_MS,
                                     .changed = wake,
                                     .context = self};
    KM_TRY(km_coordinators_open(&config, &self->coordinators));
    km_log(KM_LOG_INFO, "worker started", "version", KM_VERSION, "backend", self->instance.backend->name, "cpu",
           KM_LOG_NUMBER(self->config.cpu));
    wake(self);
    return KM_SUCCESS;
}

static void stop_with(worker *self, km_status outcome) {
    self->outcome = outcome;
    event_base_loopbreak(self->base);
}

static void on_wake(evutil_socket_t fd, short what, void *context) {
    (void)what;
    worker *self = context;
    eventfd_t count = 0;
    if (eventfd_read(fd, &count) != 0 || !self->coordinators)
        return;
    km_status verdict = km_coordinators_verdict(self->coordinators);
    if (verdict.code != KM_OK)
        stop_with(self, verdict);

    uint8_t ready = readiness(self).code == KM_OK;
    if (!self->config.supervised || ready == self->reported)
        return;
    if (write(KM_SUPERVISOR_FD, &ready, 1) == 1)
        self->reported = ready;
}

static void check_drain(worker *self) {
    if (km_coordinators_drained(self->coordinators)) {
        stop_with(self, KM_SUCCESS);
    } else if (km_now_us() > self->drain_deadline_us) {
        // A thread is stuck in an HSM or a key generation, and cannot be joined. Coordinators retry its jobs elsewhere.
        km_log(KM_LOG_WARNING, "the drain timed out; leaving work unanswered");
        km_exit_now(EXIT_SUCCESS);
    }
}

static void on_tick(evutil_socket_t fd, short what, void *context) {
    (void)fd;
    (void)what;
    worker *self = context;
    if (self->drain_deadline_us) {
        check_drain(self);
    } else if (self->coordinators) {
        km_coordinators_tick(self->coordinators);
        wake(self);
    } else {
        km_status status = try_to_start(self);
        if (status.code != KM_OK)
            stop_with(self, status);
    }
}

static void on_signal(evutil_socket_t number, short what, void *context) {
    (void)number;
    (void)what;
    worker *self = context;
    if (!self->coordinators) {
        stop_with(self, KM_SUCCESS);
    } else if (!self->drain_deadline_us) {
        km_log(KM_LOG_INFO, "draining");
        self->drain_deadline_us = km_now_us() + km_options_number(self->config.options, "drain-timeout") * KM_US_PER_MS;
        km_coordinators_drain(self->coordinators);
        event_add(self->events[ON_TICK], &DRAINING_TICK);
    }
}

static KM_RESULT open_loop(worker *self) {
    self->base = event_base_new();
    if (!self->base || self->wake_fd < 0)
        return km_fail(KM_INTERNAL, "cannot make an event loop: %m");

    self->events[ON_TERM] = evsignal_new(self->base, SIGTERM, on_signal, self);
    self->events[ON_INTERRUPT] = evsignal_new(self->base, SIGINT, on_signal, self);
    self->events[ON_WAKE] = event_new(self->base, self->wake_fd, EV_READ | EV_PERSIST, on_wake, self);
    self->events[ON_TICK] = event_new(self->base, -1, EV_PERSIST, on_tick, self);
    for (size_t i = 0; i < EVENT_COUNT; i++)
        if (!self->events[i] || event_add(self->events[i], i == ON_TICK ? &TICK : NULL) != 0)
            return km_fail(KM_INTERNAL, "cannot set up the event loop");

    self->health_port = (km_health_port){.readiness = readiness, .context = self};
    const char *address = self->config.supervised ? NULL : km_options_text(self->config.options, "health-listen");
    return km_health_port_open(&self->health_port, self->base, address);
}

static KM_RESULT open_tls(worker *self) {
    const km_options *options = self->config.options;
    km_tls_config config = {.role = KM_TLS_CLIENT,
                            .cert_file = km_options_text(options, "tls-cert"),
                            .key_file = km_options_text(options, "tls-key"),
                            .ca_file = km_options_text(options, "tls-ca")};
    bool needed = false;
    for (const char *const *url = km_options_list(options, "coordinator"); *url; url++) {
        if (km_span_starts_with(km_span_of(*url), "tcp"))
            return km_fail(KM_INVALID, "a worker joins over ipc:// or tls+tcp://, not %.100s", *url);
        if (km_span_starts_with(km_span_of(*url), "tls+"))
            needed = true;
    }

    // The system's authorities will not do: whoever can pose as a coordinator can use every key.
    if (needed && !(config.cert_file && config.key_file && config.ca_file))
        return km_fail(KM_INVALID, "a tls+tcp:// coordinator needs --tls-cert, --tls-key and --tls-ca");
    return needed ? km_tls_open(&config, &self->tls) : KM_SUCCESS;
}

static void protect_memory(void) {
    km_status wiping = km_openssl_wipe_on_free();
    if (wiping.code != KM_OK)
        km_log(KM_LOG_WARNING, "copies of keys may stay in freed memory", "cause", wiping.message);
    km_status locked = km_lock_all_memory();
    if (locked.code == KM_OK)
        return;

    const char *remedy =
        "turn the machine's swap off, or forbid it to this container or service (cgroup v2: the kubelet's "
        "NoSwap, or MemorySwapMax=0); or allow the lock (LimitMEMLOCK=infinity, or --ulimit memlock=-1)";
    const char *never_swapped = km_why_never_swapped();
    if (never_swapped)
        km_log(KM_LOG_INFO, "keys in use cannot reach swap, so they need no lock", "cause", never_swapped);
    else
        km_log(KM_LOG_WARNING, "keys in use are not locked in memory, and could reach swap", "cause", locked.message,
               "remedy", remedy);
}

static KM_RESULT enter_sandbox(const km_serve_config *config) {
    if (!km_options_switch(config->options, "sandbox")) {
        km_log(KM_LOG_WARNING, "running without the sandbox");
        return KM_SUCCESS;
    }
    km_sandbox_needs needs = {.loads_vendor_code = config->backend->loads_vendor_code,
                              .opens_devices = config->backend->opens_devices};
    for (const char *const *location = km_options_list(config->options, "root-key"); *location; location++)
        if (km_root_key_is_in_token(*location))
            needs.loads_vendor_code = true;
    return km_sandbox_enter(needs);
}

static KM_RESULT read_group(const km_serve_config *config, const char **out) {
    const char *group = km_options_text(config->options, "group");
    if (!group || !group[0]) {
        *out = config->backend->is_hsm ? DEFAULT_CARD_GROUP : "";
        return KM_SUCCESS;
    }
    if (!config->backend->is_hsm)
        return km_fail(KM_INVALID, "--group is for cards: any software worker serves every software key");
    *out = group;
    return km_name_check(km_span_of(group), "group");
}

km_status km_serve(const km_serve_config *config) {
    KM_AUTO(worker)
    self = {.config = *config,
            .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
            .instance = {.backend = config->backend, .fips = km_options_switch(config->options, "fips")},
            .reported = -1};
    KM_TRY(read_group(config, &self.instance.group));

    // Before the first thread starts, so that all of them inherit it.
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return km_fail(KM_PRECONDITION, "cannot give up new privileges: %m");
    KM_TRY(km_log_queue_start());
    protect_memory();
    if (self.instance.fips)
        KM_TRY(km_fips_enter());
    KM_TRY(open_tls(&self));
    KM_TRY(open_loop(&self));

    // Before a root key is read, a vendor's module is loaded or a byte comes from a coordinator.
    KM_TRY(enter_sandbox(config));
    KM_TRY(try_to_start(&self));
    event_base_dispatch(self.base);
    return self.outcome;
}
