// keymill-coordinator: starts the pipeline and the fronts, runs the main loop, and drains on a signal.
#include <signal.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/log_queue.h"
#include "common/net/nng/nng_workarounds.h"
#include "common/net/tls/certificate.h"
#include "common/system/exit.h"
#include "common/system/file_stamp.h"
#include "common/system/process.h"
#include "coordinator/audit/line_output.h"
#include "coordinator/audit/usage_log.h"
#include "coordinator/control/options.h"
#include "coordinator/dispatch/worker_registry.h"
#include "coordinator/front_threads.h"
#include "coordinator/lifecycle.h"
#include "coordinator/memory/heap_trimmer.h"
#include "coordinator/pipeline/readiness.h"
#include "coordinator/ports/descriptors.h"

// For DRAIN_GRACE_MS after a signal, new calls are still served: they may have been on their way. The loop stops once
// QUIET_CHECKS in a row find nothing pending. That gives the last results one check to reach their front threads, and
// those threads another to say whether they have sent them.
enum { DRAIN_GRACE_MS = 250, DRAIN_CHECK_MS = 50, QUIET_CHECKS = 3 };

static const km_option server_options[] = {
    {"tls-cert", KM_OPTION_TEXT, "FILE", .help = "This coordinator's certificate, for every link off loopback"},
    {"tls-key", KM_OPTION_TEXT, "FILE", .help = "Its private key"},
    {"tls-min-version", KM_OPTION_TEXT, "VERSION", "1.3", .help = "The oldest TLS that clients may use: 1.2 or 1.3"},
    {"client-ca", KM_OPTION_TEXT, "FILE", .help = "The authority of client certificates, for logins"},
    {"worker-ca", KM_OPTION_TEXT, "FILE", .help = "The authority of worker certificates"},
    {"drain-timeout", KM_OPTION_DURATION, "TIME", "20s", "How long calls may take to finish after SIGTERM",
     .max = 3600000},
    {"log-level", KM_OPTION_TEXT, "LEVEL", "info", .help = "debug, info, warning or error"},
    {0},
};

typedef struct {
    km_loop loop;
    const km_options *options;
    km_memory_bounds memory;
    km_heap_trimmer trimmer;
    km_pipeline *pipeline;
    km_front_threads *fronts;
    km_timer drain_check;
    int64_t drain_began_us;
    unsigned quiet_checks;
} coordinator;

static void check_drain(void *context) {
    coordinator *self = context;
    int64_t elapsed_ms = (self->loop.now_us - self->drain_began_us) / KM_US_PER_MS;
    if (elapsed_ms < DRAIN_GRACE_MS)
        return;

    km_pipeline_refuse(self->pipeline);
    bool quiet = km_front_threads_check_quiet(self->fronts) && km_pipeline_is_quiet(self->pipeline);
    self->quiet_checks = quiet ? self->quiet_checks + 1 : 0;
    if (self->quiet_checks == QUIET_CHECKS || elapsed_ms >= km_options_number(self->options, "drain-timeout"))
        event_base_loopbreak(self->loop.base);
}

static void on_signal(evutil_socket_t signal, short what, void *context) {
    (void)what;
    coordinator *self = context;
    if (self->drain_began_us)
        return;

    km_log(KM_LOG_INFO, "draining", "signal", KM_LOG_NUMBER(signal));
    self->drain_began_us = km_now_us();
    km_pipeline_drain(self->pipeline);
    km_front_threads_drain(self->fronts);
    km_timer_init(&self->drain_check, &self->loop, check_drain, self);
    km_timer_repeat(&self->drain_check, DRAIN_CHECK_MS);
}

static void on_sighup(evutil_socket_t signal, short what, void *context) {
    (void)signal;
    (void)what;
    coordinator *self = context;
    km_file_stamps_expire();
    km_pipeline_reopen_files(self->pipeline);
    km_log(KM_LOG_INFO, "reopening files");
}

static km_tls_config tls_config(const km_options *options, km_tls_role role, const char *authority) {
    return (km_tls_config){.role = role,
                           .cert_file = km_options_text(options, "tls-cert"),
                           .key_file = km_options_text(options, "tls-key"),
                           .ca_file = km_options_text(options, authority)};
}

static KM_RESULT check_authorities_differ(const km_options *options, const char *name) {
    const char *client_ca = km_options_text(options, name), *worker_ca = km_options_text(options, "worker-ca");
    if (!client_ca || !worker_ca)
        return KM_SUCCESS;
    KM_AUTO_PTR(km_certificates) clients = NULL;
    KM_AUTO_PTR(km_certificates) workers = NULL;
    KM_TRY(km_certificates_read(client_ca, &clients));
    KM_TRY(km_certificates_read(worker_ca, &workers));
    if (km_certificates_cover_any(workers, clients))
        return km_fail(KM_INVALID,
                       "--worker-ca trusts an authority of --%s, so any client could join as a "
                       "worker; give each role its own, as 'kmsctl pki init' does",
                       name);
    return KM_SUCCESS;
}

// The workers' port comes first, and then each front's.
static KM_RESULT share_descriptors(const km_options *options, const km_memory_bounds *memory, unsigned more_threads,
                                   km_port_share ports[1 + KM_MAX_FRONTS]) {
    size_t count = 0;
    ports[count++] = (km_port_share){.name = "workers", .wanted = KM_MAX_WORKERS};
    for (size_t i = 0; km_fronts[i]; i++)
        ports[count++] =
            (km_port_share){.name = km_fronts[i]->name, .wanted = km_fronts[i]->wanted_connections(options, memory)};
    unsigned for_threads = more_threads * KM_LOOP_DESCRIPTORS;
    return km_descriptors_share(ports, count,
                                for_threads + (unsigned)km_options_number(options, "database-connections"));
}

static KM_RESULT check_tls_files(const km_tls_config *for_clients, const km_tls_config *for_workers) {
    bool uses_tls = for_clients->cert_file || for_clients->key_file || for_clients->ca_file || for_workers->ca_file;
    if (uses_tls && !(for_clients->cert_file && for_clients->key_file))
        return km_fail(KM_INVALID, "TLS needs both --tls-cert and --tls-key");
    return KM_SUCCESS;
}

static KM_RESULT start(coordinator *self, unsigned front_threads) {
    km_tls_config for_clients = tls_config(self->options, KM_TLS_SERVER, "client-ca");
    km_tls_config for_workers = tls_config(self->options, KM_TLS_MUTUAL_SERVER, "worker-ca");
    KM_TRY(km_front_read_tls_version(self->options, "tls-min-version", &for_clients));
    KM_TRY(check_tls_files(&for_clients, &for_workers));
    KM_TRY(check_authorities_differ(self->options, "client-ca"));
    KM_TRY(check_authorities_differ(self->options, "kmip-client-ca"));
    KM_TRY(km_control_check_options(self->options));
    for (size_t i = 0; km_fronts[i]; i++)
        if (km_fronts[i]->check_options)
            KM_TRY(km_fronts[i]->check_options(self->options));

    KM_TRY(km_memory_bounds_choose(self->options, &self->memory));
    unsigned more_threads = front_threads > 1 ? front_threads : 0;
    km_nng_add_malloc_arenas(more_threads);
    km_port_share ports[1 + KM_MAX_FRONTS] = {0};
    KM_TRY(share_descriptors(self->options, &self->memory, more_threads, ports));
    km_tls *worker_tls = NULL;
    if (for_workers.ca_file)
        KM_TRY(km_tls_open(&for_workers, &worker_tls));

    KM_TRY(km_loop_open(&self->loop));
    evsignal_add(evsignal_new(self->loop.base, SIGTERM, on_signal, self), NULL);
    evsignal_add(evsignal_new(self->loop.base, SIGINT, on_signal, self), NULL);
    evsignal_add(evsignal_new(self->loop.base, SIGHUP, on_sighup, self), NULL);

    KM_TRY(km_pipeline_open(&self->loop, self->options, &self->memory, worker_tls, ports[0].granted, &self->pipeline));
    km_heap_trimmer_start(&self->trimmer, &self->loop, self->memory.limit_bytes);
    const km_front_threads_config fronts = {.count = front_threads,
                                            .main_loop = &self->loop,
                                            .pipeline = self->pipeline,
                                            .options = self->options,
                                            .memory = &self->memory,
                                            .tls = for_clients,
                                            .ports = ports + 1};
    return km_front_threads_start(&fronts, &self->fronts);
}

static KM_RESULT serve(coordinator *self) {
    KM_TRY(km_log_start("keymill-coordinator", km_options_text(self->options, "log-level")));
    KM_TRY(km_log_queue_start());
    KM_TRY(km_line_output_check_options(self->options));
    unsigned front_threads = km_front_threads_count(self->options);
    KM_TRY(start(self, front_threads));
    km_log(KM_LOG_INFO, "started", "version", KM_VERSION, "front_threads", KM_LOG_NUMBER(front_threads));
    event_base_dispatch(self->loop.base);

    // Closing sockets, the disk or the database may hang, and nothing that was acknowledged depends on it.
    km_exit_set_deadline();
    km_front_threads_join(self->fronts);
    bool quiet = km_pipeline_is_quiet(self->pipeline);
    km_pipeline_close(self->pipeline);
    if (quiet)
        km_front_threads_stop_fronts(self->fronts);
    return km_pipeline_failure(self->pipeline);
}

int main(int argc, char **argv) {
    const km_option *tables[9 + KM_MAX_FRONTS] = {km_pipeline_options};
    size_t count = 1;
    for (size_t i = 0; km_fronts[i]; i++)
        tables[count++] = km_fronts[i]->options;
    tables[count++] = km_front_threads_options;
    tables[count++] = km_memory_options;
    tables[count++] = server_options;
    tables[count++] = km_readiness_options;
    tables[count++] = km_control_options;
    tables[count++] = km_line_output_options;
    tables[count] = km_usage_log_options;
    const km_command_line command = {
        .name = "keymill-coordinator",
        .summary = "Takes Keymill's calls, checks them, and routes them to workers.",
        .example = "keymill-coordinator --database-url-file db.url --listen tcp://127.0.0.1:7100 --worker-listen "
                   "ipc:///run/keymill/workers.sock",
        .tables = tables,
        .is_server = true,
    };

    km_process_protect();
    km_process_reread_files_on_sighup(); // Until the loop has a handler that does more.
    km_nng_prefer_throughput();
    static coordinator self;
    self.options = km_options_parse_or_exit(&command, argc, argv);

    km_status status = serve(&self);
    if (status.code == KM_OK)
        km_log(KM_LOG_INFO, "stopped");
    else
        km_log(KM_LOG_ERROR, "cannot serve", "cause", status.message);
    // Database threads may still be inside libpq or OpenSSL.
    km_exit_now(status.code == KM_OK ? EXIT_SUCCESS : EXIT_FAILURE);
}
