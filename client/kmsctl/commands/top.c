// kmsctl top: rates, queues and latency, from the differences between successive cluster statuses.
#include <stdio.h>
#include <unistd.h>

#include "client/kmsctl/cli/coordinator_state.h"
#include "client/kmsctl/cli/output.h"
#include "common/base/clock.h"
#include "common/formats/json.h"

typedef struct {
    km_arena arena;
    Pb__GetClusterStatusResponse *status;
    int64_t time_us;
} sample;

static void sample_free(sample *taken) {
    km_arena_free(&taken->arena);
}

// One process between two samples.
typedef struct {
    const char *id, *node, *state;
    double calls_per_second, errors_per_second, latency_us, cpu_percent;
    uint32_t queued, in_flight;
    uint64_t resident_bytes;
} activity;

// Counters start again with their process, and a worker's are sums over the coordinators that are up.
static double growth(uint64_t before, uint64_t now) {
    return now > before ? (double)(now - before) : 0;
}

static double ratio(double part, double whole) {
    return whole > 0 ? part / whole : 0;
}

static activity coordinator_activity(const sample *earlier, const Pb__CoordinatorStatus *now, double seconds) {
    const Pb__CoordinatorStatus *before = now;
    for (size_t i = 0; i < earlier->status->n_coordinators; i++)
        if (strcmp(earlier->status->coordinators[i]->id, now->id) == 0)
            before = earlier->status->coordinators[i];
    return (activity){
        .id = now->id,
        .node = now->node,
        .state = km_coordinator_state(now),
        .calls_per_second = growth(before->calls, now->calls) / seconds,
        .errors_per_second = growth(before->errors, now->errors) / seconds,
        .latency_us =
            ratio(growth(before->queue_wait_us, now->queue_wait_us), growth(before->dispatched, now->dispatched)),
        .cpu_percent = growth(before->cpu_us, now->cpu_us) / seconds / 1e4,
        .queued = now->queued,
        .resident_bytes = now->resident_bytes,
    };
}

static activity worker_activity(const sample *earlier, const Pb__WorkerStatus *now, double seconds) {
    const Pb__WorkerStatus *before = now;
    for (size_t i = 0; i < earlier->status->n_workers; i++)
        if (strcmp(earlier->status->workers[i]->id, now->id) == 0)
            before = earlier->status->workers[i];
    return (activity){
        .id = now->id,
        .node = now->node,
        .state = now->state,
        .calls_per_second = growth(before->calls, now->calls) / seconds,
        .latency_us = ratio(growth(before->frame_time_us, now->frame_time_us), growth(before->frames, now->frames)),
        .cpu_percent = growth(before->cpu_us, now->cpu_us) / seconds / 1e4,
        .queued = now->queued,
        .in_flight = now->in_flight,
        .resident_bytes = now->resident_bytes,
    };
}

static void add_json(km_buffer *json, const activity *row, bool is_worker) {
    km_json_begin_object(json, NULL);
    km_json_put_text(json, "id", row->id);
    km_json_put_text(json, "node", row->node);
    km_json_put_text(json, "state", row->state);
    km_json_put_double(json, "calls_per_second", row->calls_per_second);
    if (is_worker)
        km_json_put_uint(json, "in_flight", row->in_flight);
    else
        km_json_put_double(json, "errors_per_second", row->errors_per_second);
    km_json_put_uint(json, "queued", row->queued);
    km_json_put_double(json, is_worker ? "latency_us" : "queue_wait_us", row->latency_us);
    km_json_put_double(json, "cpu_percent", row->cpu_percent);
    km_json_put_uint(json, "resident_bytes", row->resident_bytes);
    km_json_end_object(json);
}

static void add_row(km_cli *screen, km_table *table, const activity *row, bool is_worker) {
    km_arena *arena = &screen->arena;
    km_table_row(table, row->id, row->node, row->state, km_arena_printf(arena, "%.0f", row->calls_per_second),
                 km_arena_printf(arena, "%.0f", is_worker ? row->in_flight : row->errors_per_second),
                 km_cli_number(screen, row->queued), km_arena_printf(arena, "%.2f ms", row->latency_us / 1000),
                 km_arena_printf(arena, "%.0f%%", row->cpu_percent), km_cli_size(screen, row->resident_bytes));
}

static void add_coordinators(km_cli *screen, const sample *earlier, const sample *now, double seconds, km_table *table,
                             km_buffer *json) {
    km_table_row(table, "COORDINATOR", "NODE", "STATE", "CALLS/S", "ERRORS/S", "QUEUED", "WAIT", "CPU", "MEMORY");
    km_json_begin_array(json, "coordinators");
    for (size_t i = 0; i < now->status->n_coordinators; i++) {
        activity row = coordinator_activity(earlier, now->status->coordinators[i], seconds);
        add_json(json, &row, false);
        add_row(screen, table, &row, false);
    }
    km_json_end_array(json);
}

static void add_workers(km_cli *screen, const sample *earlier, const sample *now, double seconds, km_table *table,
                        km_buffer *json) {
    km_table_row(table, "WORKER", "NODE", "STATE", "CALLS/S", "IN FLIGHT", "QUEUED", "LATENCY", "CPU", "MEMORY");
    km_json_begin_array(json, "workers");
    for (size_t i = 0; i < now->status->n_workers; i++) {
        activity row = worker_activity(earlier, now->status->workers[i], seconds);
        add_json(json, &row, true);
        add_row(screen, table, &row, true);
    }
    km_json_end_array(json);
}

static void show(const km_cli *cli, const sample *earlier, const sample *now) {
    km_cli screen = {0};
    KM_AUTO(km_table) table = {0};
    KM_AUTO(km_buffer) json = {0};
    double seconds = (double)(now->time_us - earlier->time_us) / KM_US_PER_SECOND;
    km_json_begin_object(&json, NULL);
    add_coordinators(&screen, earlier, now, seconds, &table, &json);
    add_workers(&screen, earlier, now, seconds, &table, &json);
    km_json_end_object(&json);

    if (km_cli_wants_json(cli)) {
        km_cli_write_line(km_buffer_span(&json));
    } else {
        fputs(isatty(STDOUT_FILENO) ? "\033[H\033[2J" : "", stdout);
        km_table_print(&table);
        putchar('\n');
    }
    km_arena_free(&screen.arena);
}

static KM_RESULT take(km_cli *cli, sample *out) {
    Pb__GetClusterStatusRequest request = PB__GET_CLUSTER_STATUS_REQUEST__INIT;
    KM_TRY(km_rpc(cli->client, KM_METHOD_GET_CLUSTER_STATUS, &request, &out->arena, &out->status));
    out->time_us = km_now_us();
    return KM_SUCCESS;
}

static KM_RESULT top(km_cli *cli) {
    struct timespec interval = km_timespec(km_options_number(cli->options, "interval") * KM_US_PER_MS);
    int64_t count = km_cli_wants_json(cli) ? 1 : 0; // 0 sets no limit.
    if (km_cli_given(cli, "count"))
        count = km_options_number(cli->options, "count");

    KM_AUTO(sample) earlier = {0};
    KM_TRY(km_cli_connect(cli));
    KM_TRY(take(cli, &earlier));
    for (int64_t shown = 0; (count == 0 || shown < count) && fflush(stdout) == 0; shown++) {
        nanosleep(&interval, NULL);
        KM_AUTO(sample) now = {0};
        km_status status = take(cli, &now);
        if (count == 0 && km_code_retryable(status.code)) { // Someone who watches wants to see an outage end.
            km_cli_say("kmsctl: %s", status.message);
            continue;
        }
        KM_TRY(status);
        show(cli, &earlier, &now);
        sample_free(&earlier);
        earlier = now;
        now = (sample){0};
    }
    return KM_SUCCESS;
}

static const km_option top_options[] = {
    {"interval", KM_OPTION_DURATION, "TIME", "2s", "Between screens.", .min = 100, .max = 3600000},
    {"count", KM_OPTION_NUMBER, "N", .help = "Stop after this many screens. With --json the default is 1."},
    {0},
};

const km_command km_top_commands[] = {
    {.name = "top",
     .summary = "Watch the rates, queues and latency of each process.",
     .example = "kmsctl top --interval 5s",
     .traits = KM_CLI_RPC,
     .options = top_options,
     .run = top},
    {0},
};
