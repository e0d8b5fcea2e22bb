#include "coordinator/lifecycle.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/name.h"
#include "common/formats/encoding.h"
#include "common/system/process.h"
#include "common/system/usable_cpus.h"
#include "coordinator/front_threads.h"
#include "coordinator/memory/defaults.h"
#include "coordinator/pipeline/data_path.h"
#include "coordinator/pipeline/state.h"
#include "coordinator/pipeline/status.h"
#include "store/presence.h"

enum { MAX_KEY_LOOKUPS = 32768, MAX_TOKEN_LOOKUPS = 4096 };

const km_option km_pipeline_options[] = {
    {"database-url", KM_OPTION_TEXT, "URL", .help = "PostgreSQL, as libpq takes it", .required = true, .secret = true},
    {"database-connections", KM_OPTION_NUMBER, "N", "16", "The most connections to open to it", .min = 1, .max = 256},
    {"worker-listen", KM_OPTION_LIST, "URLS", .help = "Where workers connect: ipc:// or tls+tcp://", .required = true},
    {"node", KM_OPTION_TEXT, "NAME",
     .help = "This machine's name; its workers are preferred. The host name by default"},
    {"worker-timeout", KM_OPTION_DURATION, "TIME", "1500ms", "Drop a worker that is silent this long", .min = 500,
     .max = 600000},
    {"max-staleness", KM_OPTION_DURATION, "TIME", "5m", "Serve from the caches this long without the database",
     .min = 1000, .max = 86400000},
    {"max-calls", KM_OPTION_NUMBER, "N", "65536", "Calls in flight; one principal may have half", .min = 2,
     .max = 1 << 24},
    {"max-call-bytes", KM_OPTION_BYTES, "SIZE", KM_MIB_TEXT(KM_DEFAULT_CALLS_MIB),
     "Their size; one principal may have half", .min = KM_MAX_FRAME_BYTES},
    {"max-queue-wait", KM_OPTION_DURATION, "TIME", "5s", "Refuse a call that would wait longer for a worker", .min = 1,
     .max = KM_MAX_TIMEOUT_MS},
    {"key-cache-size", KM_OPTION_BYTES, "SIZE", KM_MIB_TEXT(KM_DEFAULT_KEY_CACHE_MIB), "Memory for wrapped keys",
     .min = 1 << 10},
    {"token-cache-size", KM_OPTION_BYTES, "SIZE", KM_MIB_TEXT(KM_DEFAULT_TOKEN_CACHE_MIB),
     "Memory for tokens and their policies", .min = 1 << 10},
    {0},
};

static void on_change(void *context, const km_change *change) {
    km_pipeline *pipeline = context;
    km_span namespace = km_span_of(change->namespace), name = km_span_of(change->name);
    KM_AUTO(km_buffer) hash = {0};
    km_cached_key_id room;

    km_jwks_path_note_change(pipeline->jwks, change);
    if (change->kind == KM_CHANGED_KEY && km_name_valid(namespace) && km_name_valid(name))
        km_cache_invalidate(pipeline->keys, km_cached_key_id_of(namespace, name, &room));
    else if (change->kind == KM_CHANGED_TOKEN && km_hex_decode(name, "hash", &hash).code == KM_OK &&
             hash.len == KM_TOKEN_HASH_BYTES)
        km_cache_invalidate(pipeline->principals, km_buffer_span(&hash));
    else if (change->kind == KM_CHANGED_POLICY)
        km_cache_invalidate_where(pipeline->principals, km_principal_is_in, change->namespace);
}

static void on_lost_track(void *context) {
    km_pipeline *pipeline = context;
    km_cache_flush(pipeline->keys);
    km_cache_flush(pipeline->principals);
    km_jwks_path_flush(pipeline->jwks);
}

static void on_cluster(void *context, const km_cluster_record *cluster, Pb__DrainRequest *const *drains,
                       size_t drain_count) {
    km_pipeline *pipeline = context;
    // A row that was forged with the old keys may be in a cache, and no longer in the database.
    if (km_cluster_keys_note_stored(&pipeline->database->keys, cluster))
        on_lost_track(pipeline);
    km_worker_registry_set_cluster(pipeline->registry, cluster, drains, drain_count);
    km_needed_pools_refresh(pipeline->needed_pools);
}

static void on_worker_decided(void *context, const km_peer *peer, const Pb__Hello *hello, const km_status *outcome) {
    km_pipeline *pipeline = context;
    km_worker_joins_add(pipeline->worker_joins, peer, hello, outcome);
}

static void on_polled(void *context) {
    km_pipeline *pipeline = context;
    km_catch_up_review(&pipeline->catch_up);
    km_acknowledgements_review(pipeline->acknowledgements);
}

static void on_cannot_go_on(void *context, const km_status *why) {
    km_pipeline *pipeline = context;
    pipeline->failure = *why;
    event_base_loopbreak(pipeline->loop->base);
}

static Pb__GetClusterStatusResponse *describe(void *pipeline, km_arena *arena) {
    return km_pipeline_describe(pipeline, arena);
}

static KM_RESULT open_caches(km_pipeline *pipeline, const km_options *options, const km_memory_bounds *memory) {
    pipeline->key_builder.dispatcher = km_worker_registry_dispatcher(pipeline->registry);
    KM_TRY(km_leases_open(pipeline->database, km_options_number(options, "max-staleness"),
                          km_data_path_resume_with_lease, &pipeline->key_builder.leases));

    km_cache_config keys = {.read = km_cached_key_read,
                            .build = km_cached_key_build,
                            .resume = km_data_path_resume_with_key,
                            .context = &pipeline->key_builder,
                            .usual_bytes = KM_USUAL_KEY_BYTES,
                            .max_bytes = memory->bytes[KM_BOUND_KEY_CACHE],
                            .max_lookups = MAX_KEY_LOOKUPS};
    km_cache_config principals = {.read = km_principal_read,
                                  .build = km_principal_build,
                                  .resume = km_pipeline_resume_with_principal,
                                  .context = &pipeline->accounts,
                                  .max_bytes = memory->bytes[KM_BOUND_TOKEN_CACHE],
                                  .max_lookups = MAX_TOKEN_LOOKUPS};
    KM_TRY(km_jwks_path_open(pipeline->database, options, memory->bytes[KM_BOUND_JWKS_CACHE], &pipeline->jwks));
    KM_TRY(km_key_uses_start(pipeline->database, &pipeline->key_uses));
    KM_TRY(km_cache_open(pipeline->database, &keys, &pipeline->keys));
    return km_cache_open(pipeline->database, &principals, &pipeline->principals);
}

static KM_RESULT follow_database(km_pipeline *pipeline, const km_options *options) {
    km_watcher_config watching = {.coordinator_id = pipeline->id,
                                  .max_staleness_ms = km_options_number(options, "max-staleness"),
                                  .changed = on_change,
                                  .lost_track = on_lost_track,
                                  .cluster = on_cluster,
                                  .cannot_go_on = on_cannot_go_on,
                                  .polled = on_polled,
                                  .context = pipeline};
    KM_TRY(km_watcher_start(pipeline->database, &watching, &pipeline->watcher));
    km_catch_up_init(&pipeline->catch_up, pipeline->loop, pipeline->watcher, km_pipeline_resume_caught_up);

    pipeline->acknowledgements = km_acknowledgements_open(pipeline->loop, pipeline->watcher);
    km_handler_runner_config running = {.coordinator_id = pipeline->id,
                                        .database = pipeline->database,
                                        .acknowledgements = pipeline->acknowledgements,
                                        .watcher = pipeline->watcher,
                                        .dispatcher = km_worker_registry_dispatcher(pipeline->registry),
                                        .options = options,
                                        .viewer = {describe, pipeline}};
    KM_TRY(km_handler_runner_start(&running, &pipeline->runner));

    KM_TRY(km_denials_start(pipeline->database, &pipeline->denials));
    pipeline->worker_joins = km_worker_joins_open(pipeline->loop, pipeline->denials);
    KM_TRY(km_needed_pools_start(pipeline->database, running.dispatcher, pipeline->id, &pipeline->needed_pools));
    return km_announcer_start(pipeline->database, running.viewer);
}

km_status km_pipeline_open(km_loop *loop, const km_options *options, const km_memory_bounds *memory, km_tls *worker_tls,
                           unsigned max_workers, km_pipeline **out) {
    km_pipeline *pipeline = KM_NEW(km_pipeline);
    *out = pipeline;
    uint8_t id[(sizeof pipeline->id - 1) / 2];
    km_random(id, sizeof id);
    km_hex_format(KM_SPAN(id), pipeline->id);
    pipeline->node = km_options_text(options, "node") ?: km_process_host_name();
    pipeline->start_time = km_unix_us() / KM_US_PER_SECOND;
    pipeline->start_us = km_now_us();
    pipeline->front_threads = km_front_threads_count(options);
    pipeline->usable_cpus = km_usable_cpus();
    pipeline->loop = loop;

    pipeline->database = KM_NEW(km_database);
    pipeline->database->loop = loop;
    km_cluster_keys_init(&pipeline->database->keys);
    KM_TRY(km_connection_pool_open(km_options_text(options, "database-url"), km_options_file(options, "database-url"),
                                   (unsigned)km_options_number(options, "database-connections"),
                                   &pipeline->database->connections));

    pipeline->anonymous = km_account_hold(&pipeline->accounts, "", "");
    pipeline->jwks_readers = km_account_hold(&pipeline->accounts, "", "jwks");
    pipeline->max_calls = (size_t)km_options_number(options, "max-calls");
    pipeline->max_bytes = memory->bytes[KM_BOUND_CALLS];
    pipeline->max_queue_wait_us = km_options_number(options, "max-queue-wait") * KM_US_PER_MS;

    km_worker_registry_config workers = {.urls = km_options_list(options, "worker-listen"),
                                         .tls = worker_tls,
                                         .node = pipeline->node,
                                         .silence_ms = km_options_number(options, "worker-timeout"),
                                         .max_connections = max_workers,
                                         .decided = on_worker_decided,
                                         .context = pipeline};
    KM_TRY(km_worker_registry_open(pipeline->database, &workers, &pipeline->registry));
    pipeline->software = km_dispatcher_pool(km_worker_registry_dispatcher(pipeline->registry), KM_SOFTWARE_BACKEND, "");

    KM_TRY(km_usage_log_start(pipeline->database, options, pipeline->id, &pipeline->usage_log));
    KM_TRY(km_shipper_start(pipeline->database, options, pipeline->id, &pipeline->shipper));
    KM_TRY(open_caches(pipeline, options, memory));
    KM_TRY(km_readiness_start(pipeline, options));
    return follow_database(pipeline, options);
}

void km_pipeline_reopen_files(km_pipeline *pipeline) {
    if (pipeline->usage_log)
        km_usage_log_reopen(pipeline->usage_log);
}

void km_pipeline_drain(km_pipeline *pipeline) {
    pipeline->draining = true;
    km_denials_drain(pipeline->denials);
}

void km_pipeline_refuse(km_pipeline *pipeline) {
    pipeline->closed = true;
}

bool km_pipeline_is_quiet(const km_pipeline *pipeline) {
    if (pipeline->calls > 0)
        return false;
    // Records that cannot be written are not waited for.
    bool can_write = km_watcher_describe(pipeline->watcher).reachable && atomic_load(&pipeline->database->has_keys);
    return !(can_write && km_denials_pending(pipeline->denials));
}

km_status km_pipeline_failure(const km_pipeline *pipeline) {
    return pipeline->failure;
}

static KM_RESULT leave_database(km_pipeline *pipeline) {
    KM_AUTO_PTR(km_store) store = km_store_open_in_pool(pipeline->database->connections, false);
    km_cluster_keys_give(&pipeline->database->keys, store);
    KM_TRY(km_store_withdraw(store, pipeline->id));
    KM_TRY(km_leases_return_all(pipeline->key_builder.leases, store));
    return km_key_uses_flush(pipeline->key_uses, store);
}

void km_pipeline_close(km_pipeline *pipeline) {
    if (pipeline->usage_log)
        km_usage_log_close(pipeline->usage_log);
    if (pipeline->shipper)
        km_shipper_close(pipeline->shipper);
    km_worker_registry_close(pipeline->registry);
    if (pipeline->failure.code != KM_OK || !km_watcher_describe(pipeline->watcher).reachable)
        return;

    km_status status = leave_database(pipeline);
    if (status.code != KM_OK)
        km_log(KM_LOG_WARNING, "could not sign off in the database", "cause", status.message);
}
