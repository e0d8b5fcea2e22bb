#include "coordinator/pipeline/readiness.h"

#include "common/base/log.h"
#include "coordinator/pipeline/state.h"
#include "coordinator/ports/descriptors.h"

enum { REVIEW_PERIOD_MS = 1000 };

const km_option km_readiness_options[] = {
    {"ready-without-software-workers", KM_OPTION_SWITCH,
     .help = "Stay ready for keys on HSMs while software keys have no worker"},
    {0},
};

struct km_readiness_monitor {
    km_pipeline *pipeline;
    bool software_is_optional;
    km_tls *tls, *kmip_tls; // NULL without --tls-cert, and unless the KMIP port has a certificate of its own.
    km_status certificate, kmip_certificate;
    const char *logged_state;
    km_timer review;
};

km_status km_readiness_no_first_worker(const km_pipeline *pipeline) {
    const char *refusal = km_worker_joins_recent_refusal(pipeline->worker_joins);
    if (refusal)
        return km_fail(KM_UNAVAILABLE, "no worker has joined this coordinator yet; the last was refused: %s", refusal);
    return km_fail(KM_UNAVAILABLE, "no worker has joined this coordinator yet; start keymill-worker, and see its log");
}

static KM_RESULT check_not_draining(const km_pipeline *pipeline) {
    return pipeline->draining ? km_fail(KM_UNAVAILABLE, "this coordinator is shutting down") : KM_SUCCESS;
}

static KM_RESULT check_descriptors(const km_pipeline *pipeline) {
    return km_descriptors_check(pipeline->loop->wake_fd);
}

static KM_RESULT check_certificate(const km_pipeline *pipeline) {
    return pipeline->readiness->certificate;
}

static KM_RESULT check_kmip_certificate(const km_pipeline *pipeline) {
    return pipeline->readiness->kmip_certificate;
}

static KM_RESULT check_caches_are_fresh(const km_pipeline *pipeline) {
    return km_watcher_check(pipeline->watcher);
}

static KM_RESULT check_first_worker(const km_pipeline *pipeline) {
    return atomic_load(&pipeline->database->has_keys) ? KM_SUCCESS : km_readiness_no_first_worker(pipeline);
}

static KM_RESULT check_cluster_keys(const km_pipeline *pipeline) {
    return km_cluster_keys_check(&pipeline->database->keys);
}

static KM_RESULT check_audit_log(const km_pipeline *pipeline) {
    return pipeline->usage_log ? km_usage_log_admit(pipeline->usage_log) : KM_SUCCESS;
}

static KM_RESULT check_caches_can_serve(const km_pipeline *pipeline) {
    if (km_watcher_describe(pipeline->watcher).reachable ||
        (km_cache_count(pipeline->principals) > 0 && km_cache_count(pipeline->keys) > 0))
        return KM_SUCCESS;
    return km_fail(KM_UNAVAILABLE, "the database is out of reach, and this coordinator has cached no %s to serve with",
                   km_cache_count(pipeline->keys) > 0 ? "token" : "key");
}

static KM_RESULT check_pool(const km_pipeline *pipeline, const km_pool *pool) {
    km_status status = km_pool_check(pool);
    const char *refusal = km_worker_joins_recent_refusal(pipeline->worker_joins);
    if (status.code != KM_OK && refusal)
        return km_fail(KM_UNAVAILABLE, "%s; the last to dial was refused: %s", status.message, refusal);
    return status;
}

// With no worker at all, the message names a pool that once had some, if there is one.
static KM_RESULT check_any_worker(const km_pipeline *pipeline) {
    const km_pool *to_name = pipeline->software;
    for (const km_pool *pool = km_pipeline_next_pool(pipeline, NULL); pool;
         pool = km_pipeline_next_pool(pipeline, pool)) {
        if (km_pool_describe(pool).usable > 0)
            return KM_SUCCESS;
        if (!km_pool_describe(to_name).had_workers && km_pool_describe(pool).had_workers)
            to_name = pool;
    }
    return check_pool(pipeline, to_name);
}

static KM_RESULT check_pools_arrived(const km_pipeline *pipeline) {
    return km_needed_pools_check_arrived(pipeline->needed_pools);
}

static KM_RESULT check_software_worker(const km_pipeline *pipeline) {
    if (pipeline->readiness->software_is_optional || !km_needed_pools_include_software(pipeline->needed_pools))
        return KM_SUCCESS;
    return check_pool(pipeline, pipeline->software);
}

static KM_RESULT check_database(const km_pipeline *pipeline) {
    if (km_watcher_describe(pipeline->watcher).reachable)
        return KM_SUCCESS;
    return km_fail(KM_UNAVAILABLE,
                   "the database is out of reach: only cached keys and tokens serve, until --max-staleness has passed");
}

static KM_RESULT check_commits(const km_pipeline *pipeline) {
    km_status status = km_watcher_check_commits(pipeline->watcher);
    if (status.code == KM_OK)
        status = km_leases_check(pipeline->key_builder.leases);
    if (status.code == KM_OK)
        return KM_SUCCESS;
    return km_fail(KM_UNAVAILABLE, "encryption fails with keys whose nonces are not leased already: %s",
                   status.message);
}

static KM_RESULT check_every_pool(const km_pipeline *pipeline) {
    for (const km_pool *pool = km_pipeline_next_pool(pipeline, NULL); pool;
         pool = km_pipeline_next_pool(pipeline, pool))
        if (km_needed_pools_expect(pipeline->needed_pools, pool))
            KM_TRY(check_pool(pipeline, pool));
    return KM_SUCCESS;
}

// The first that fails gives the state and the cause.
static const struct {
    KM_RESULT (*check)(const km_pipeline *pipeline);
    const char *state;
    bool serving;
} checks[] = {
    {.check = check_not_draining, .state = "draining"},
    {.check = check_descriptors, .state = "unready"},
    {.check = check_certificate, .state = "unready"},
    {.check = check_caches_are_fresh, .state = "unready"},
    {.check = check_first_worker, .state = "unready"},
    {.check = check_audit_log, .state = "unready"},
    {.check = check_caches_can_serve, .state = "unready"},
    {.check = check_any_worker, .state = "unready"},
    {.check = check_cluster_keys, .state = "unready"},
    {.check = check_pools_arrived, .state = "starting"},
    {.check = check_software_worker, .state = "unready"},
    {.check = check_database, .state = "degraded", .serving = true},
    {.check = check_commits, .state = "degraded", .serving = true},
    {.check = check_every_pool, .state = "degraded", .serving = true},
    {.check = check_kmip_certificate, .state = "degraded", .serving = true},
};

km_readiness km_pipeline_readiness(const km_pipeline *pipeline) {
    for (size_t i = 0; i < KM_COUNT(checks); i++) {
        km_status status = checks[i].check(pipeline);
        if (status.code != KM_OK)
            return (km_readiness){.serving = checks[i].serving, .state = checks[i].state, .cause = status};
    }
    return (km_readiness){.serving = true, .state = "ready"};
}

static void review(void *context) {
    km_readiness_monitor *monitor = context;
    if (monitor->tls)
        monitor->certificate = km_tls_check_dates(monitor->tls, "client or worker", "--tls-cert");
    if (monitor->kmip_tls)
        monitor->kmip_certificate = km_tls_check_dates(monitor->kmip_tls, "KMIP client", "--kmip-tls-cert");
    km_readiness now = km_pipeline_readiness(monitor->pipeline);
    if (strcmp(now.state, monitor->logged_state) != 0)
        km_log(now.cause.code == KM_OK ? KM_LOG_INFO : KM_LOG_WARNING, "readiness changed", "state", now.state, "cause",
               now.cause.message);
    monitor->logged_state = now.state;
}

// Whoever opens the port refuses a certificate without its key.
static KM_RESULT watch_certificate(const char *cert_file, const char *key_file, km_tls **out) {
    km_tls_config own = {.role = KM_TLS_SERVER, .cert_file = cert_file, .key_file = key_file, .quiet = true};
    return cert_file && key_file ? km_tls_open(&own, out) : KM_SUCCESS;
}

km_status km_readiness_start(km_pipeline *pipeline, const km_options *options) {
    km_readiness_monitor *monitor = KM_NEW(km_readiness_monitor);
    pipeline->readiness = monitor;
    monitor->pipeline = pipeline;
    monitor->software_is_optional = km_options_switch(options, "ready-without-software-workers");
    monitor->logged_state = "";
    km_timer_init(&monitor->review, pipeline->loop, review, monitor);
    km_timer_repeat(&monitor->review, REVIEW_PERIOD_MS);

    KM_TRY(watch_certificate(km_options_text(options, "tls-cert"), km_options_text(options, "tls-key"), &monitor->tls));
    if (!km_options_text(options, "kmip-listen"))
        return KM_SUCCESS;
    return watch_certificate(km_options_text(options, "kmip-tls-cert"), km_options_text(options, "kmip-tls-key"),
                             &monitor->kmip_tls);
}
