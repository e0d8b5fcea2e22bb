#include "coordinator/pipeline/metrics.h"

#include "common/base/log_queue.h"
#include "common/base/utf8.h"
#include "coordinator/pipeline/state.h"
#include "coordinator/pipeline/status.h"

#define SECONDS(us) ((double)(us) / 1e6)

static void put_family(km_buffer *out, const char *name, const char *type, const char *help) {
    km_buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

// By Prometheus's convention a name that ends in _total is a counter.
static const char *type_of(const char *name) {
    return strstr(name, "_total") ? "counter" : "gauge";
}

static void put_value(km_buffer *out, const char *name, const char *help, double value) {
    put_family(out, name, type_of(name), help);
    km_buffer_printf(out, "%s %.15g\n", name, value);
}

// The text format has no escape for control characters but the newline, and one malformed byte fails a whole scrape.
static void put_label(km_buffer *out, char separator, const char *name, const char *value) {
    km_buffer_printf(out, "%c%s=\"", separator, name);
    size_t start = out->len;
    for (; *value; value++) {
        if (*value == '"' || *value == '\\' || *value == '\n')
            km_buffer_append_byte(out, '\\');
        km_buffer_append_byte(out, *value == '\n' ? 'n' : (uint8_t)*value);
    }
    km_utf8_make_printable((char *)km_buffer_text(out) + start);
    km_buffer_append_byte(out, '"');
}

static void put_calls(km_buffer *out, const km_call_stats *stats) {
    put_family(out, "keymill_calls_total", "counter", "Calls answered, by method and status code.");
    for (size_t id = 0; id < KM_METHOD_ID_LIMIT; id++) {
        const km_method *method = km_method_by_id(id);
        if (!method)
            continue;
        for (km_code code = KM_OK; code <= KM_UNAUTHENTICATED; code++) {
            unsigned long long count = stats->methods[id].by_code[code];
            if (code == KM_OK || count > 0)
                km_buffer_printf(out, "keymill_calls_total{method=\"%s\",code=\"%s\"} %llu\n", method->name,
                                 km_code_name(code), count);
        }
    }
}

static void put_latency(km_buffer *out, const char *method, const km_method_stats *counts) {
    const char *name = "keymill_call_duration_seconds";
    unsigned long long count = 0;
    for (int i = 0; i < KM_LATENCY_BUCKETS - 1; i++) {
        count += counts->by_latency[i];
        km_buffer_printf(out, "%s_bucket{method=\"%s\",le=\"%.9g\"} %llu\n", name, method,
                         SECONDS(1L << (i + KM_FIRST_BUCKET_BITS)), count);
    }
    count += counts->by_latency[KM_LATENCY_BUCKETS - 1];
    km_buffer_printf(out, "%s_bucket{method=\"%s\",le=\"+Inf\"} %llu\n", name, method, count);
    km_buffer_printf(out, "%s_sum{method=\"%s\"} %.15g\n", name, method, SECONDS(counts->latency_us));
    km_buffer_printf(out, "%s_count{method=\"%s\"} %llu\n", name, method, count);
}

static void put_latencies(km_buffer *out, const km_call_stats *stats) {
    put_family(out, "keymill_call_duration_seconds", "histogram", "Time from a call's arrival to its answer.");
    for (size_t id = 0; id < KM_METHOD_ID_LIMIT; id++)
        if (stats->methods[id].latency_us > 0)
            put_latency(out, km_methods[id].name, &stats->methods[id]);
}

static void put_workers(km_buffer *out, const Pb__GetClusterStatusResponse *view) {
    static const struct {
        const char *name, *help;
    } series[] = {
        {.name = "keymill_worker_ready", .help = "1 if the worker takes work."},
        {.name = "keymill_worker_calls_in_flight", .help = "Calls at the worker."},
        {.name = "keymill_worker_calls_total", .help = "Calls that the worker has answered."},
        {.name = "keymill_worker_frames_total", .help = "Frames that the worker has answered."},
        {.name = "keymill_worker_cpu_seconds_total", .help = "The worker's CPU time."},
        {.name = "keymill_worker_resident_memory_bytes", .help = "The worker's resident memory."},
    };
    for (size_t row = 0; row < KM_COUNT(series); row++) {
        put_family(out, series[row].name, type_of(series[row].name), series[row].help);
        for (size_t i = 0; i < view->n_workers; i++) {
            const Pb__WorkerStatus *worker = view->workers[i];
            // In the order of the series.
            const double values[KM_COUNT(series)] = {strcmp(worker->state, "ready") == 0,
                                                     worker->in_flight,
                                                     (double)worker->calls,
                                                     (double)worker->frames,
                                                     SECONDS(worker->cpu_us),
                                                     (double)worker->resident_bytes};
            km_buffer_append_text(out, series[row].name);
            put_label(out, '{', "worker", worker->id);
            put_label(out, ',', "worker_node", worker->node);
            put_label(out, ',', "backend", worker->backend);
            put_label(out, ',', "group", worker->group);
            km_buffer_printf(out, "} %.15g\n", values[row]);
        }
    }
}

// Unlike a worker's series, a pool's stays when its last worker has gone.
static void put_pools(km_buffer *out, const km_pipeline *pipeline) {
    put_family(out, "keymill_pool_ready_workers", "gauge", "Workers of this backend and group that take work.");
    for (const km_pool *pool = km_pipeline_next_pool(pipeline, NULL); pool;
         pool = km_pipeline_next_pool(pipeline, pool)) {
        if (!km_needed_pools_expect(pipeline->needed_pools, pool))
            continue;
        km_pool_state state = km_pool_describe(pool);
        km_buffer_append_text(out, "keymill_pool_ready_workers");
        put_label(out, '{', "backend", state.backend);
        put_label(out, ',', "group", state.group);
        km_buffer_printf(out, "} %zu\n", state.usable);
    }
}

void km_metrics_write(const km_pipeline *pipeline, km_buffer *out) {
    KM_AUTO(km_arena) arena = {0};
    const Pb__GetClusterStatusResponse *view = km_pipeline_describe(pipeline, &arena);
    const Pb__CoordinatorStatus *own = view->coordinators[0];
    km_watcher_state database = km_watcher_describe(pipeline->watcher);
    km_usage_log_state usage =
        pipeline->usage_log ? km_usage_log_describe(pipeline->usage_log) : (km_usage_log_state){0};

    put_calls(out, &pipeline->stats);
    put_latencies(out, &pipeline->stats);
    put_workers(out, view);
    put_pools(out, pipeline);

    km_readiness readiness = km_pipeline_readiness(pipeline);
    put_value(out, "keymill_ready", "1 if this coordinator can serve.", readiness.serving);
    put_value(out, "keymill_degraded", "1 if it serves, but some operations on data fail.",
              readiness.serving && readiness.cause.code != KM_OK);
    put_value(out, "keymill_workers", "Workers that have joined.", (double)view->n_workers);
    put_value(out, "keymill_calls_in_flight", "Calls that are not yet answered.", (double)pipeline->calls);
    put_value(out, "keymill_calls_queued", "Calls that wait for a worker.", own->queued);
    put_value(out, "keymill_dispatched_total", "Calls sent to workers.", (double)own->dispatched);
    put_value(out, "keymill_queue_wait_seconds_total", "Time that those waited for a worker.",
              SECONDS(own->queue_wait_us));
    put_value(out, "keymill_retries_total", "Calls sent again, to another worker.",
              (double)km_worker_registry_retries(pipeline->registry));
    put_value(out, "keymill_denials_total", "Calls refused for their token or policy.",
              (double)km_denials_total(pipeline->denials));
    put_value(out, "keymill_issuers_failing", "Issuers whose keys could not be fetched at the last attempt.",
              (double)km_handler_runner_failing_issuers(pipeline->runner));

    put_value(out, "keymill_cached_keys", "Keys in the cache.", own->cached_keys);
    put_value(out, "keymill_cached_tokens", "Tokens in the cache.", (double)km_cache_count(pipeline->principals));
    put_value(out, "keymill_database_up", "1 if the database answers.", database.reachable);
    put_value(out, "keymill_database_staleness_seconds", "Time since the database last answered.",
              SECONDS(database.staleness_us));
    put_value(out, "keymill_clock_skew_seconds", "How far this machine's clock is ahead of the database's.",
              SECONDS(database.clock_skew_us));
    put_value(out, "keymill_database_rollbacks_total", "Times that the database's revision went back.",
              (double)database.rollbacks);

    put_value(out, "keymill_audit_records_total", "Audit records of operations on data.", (double)usage.records);
    put_value(out, "keymill_audit_lost_records_total", "Such records that were counted but not kept.",
              (double)usage.lost);
    put_value(out, "keymill_audit_failing", "1 while such records cannot be written.", usage.failing);
    km_shipper_state shipping = km_shipper_describe(pipeline->shipper);
    put_value(out, "keymill_audit_shipped_records_total", "Audit records of changes and denials that it has shipped.",
              (double)shipping.shipped);
    put_value(out, "keymill_audit_unshipped_records", "Those that no coordinator has shipped yet.",
              (double)shipping.unshipped);
    put_value(out, "keymill_audit_shipping_failing", "1 while it cannot ship them.", shipping.failing);
    put_value(out, "keymill_log_dropped_lines_total", "Log lines that standard error did not take.",
              (double)km_log_queue_dropped());

    put_value(out, "process_cpu_seconds_total", "This process's CPU time.", SECONDS(own->cpu_us));
    put_value(out, "process_resident_memory_bytes", "This process's resident memory.", (double)own->resident_bytes);
    put_value(out, "process_start_time_seconds", "When this process started.", (double)own->start_time);
}
