// Conclusions from one operation's curves.
#include "bench/sweep/grid.h"

#include "bench/results/profile.h"
#include "bench/sweep/verdict.h"

const km_point *km_grid_best_point(const km_grid *grid) {
    const km_point *best = grid->by_payload[0]->points;
    KM_EACH(point, best) {
        if (!(point->marks & KM_MARK_OVERSUBSCRIBED) &&
            km_point_median(point, &km_metric_throughput) > km_point_median(best, &km_metric_throughput))
            best = point;
    }
    return best;
}

static void conclude_curve(km_curve *curve, const km_curve *bare) {
    km_curve_add_scaling(curve, NULL);
    const km_figure *theirs = km_point_figure(bare->points, &km_metric_bare_per_cpu_second);
    KM_EACH(point, curve->points) {
        const km_figure *ours = km_point_figure(point, &km_metric_per_cpu_second);
        for (size_t i = 0; ours && theirs && i < KM_MIN(ours->count, theirs->count); i++)
            km_point_add(point, &km_metric_efficiency, ours->rounds[i] / theirs->rounds[i]);
    }
    km_curve_judge(curve);
}

static void find_scaling(const km_grid *grid) {
    km_study *study = grid->study;
    const km_point *first = grid->by_payload[0]->points, *loops = grid->bare[0]->points->next;
    for (const km_point *point = first->next; point && loops; point = point->next, loops = loops->next) {
        if (point->marks & KM_MARK_OVERSUBSCRIBED)
            break;
        km_metric scaling = {
            km_arena_printf(study->arena, "scaling_%.0f", point->x),
            km_arena_printf(study->arena, "Speed-up of %s over %.0f, against bare OpenSSL's", point->label, first->x),
            KM_UNIT_SHARE, KM_BETTER_HIGHER};
        km_study_ratio(study, &scaling, 0, km_point_figure(point, &km_metric_speed_up),
                       km_point_figure(loops, &km_metric_speed_up));
    }
}

static void find_crypto_share(km_study *study, const km_point *point) {
    static const km_metric share = {"worker_crypto_share", "Worker's CPU samples in libcrypto", KM_UNIT_SHARE, 0};
    KM_EACH(profile, point->profiles) {
        double shares[KM_AREA_COUNT];
        if (strcmp(profile->role, "worker") == 0 && km_profile_shares(profile, shares) > 0)
            km_figure_add(km_study_finding(study, &share, 0), shares[KM_AREA_CRYPTO]);
    }
}

// A coordinator is full when its busiest thread is. A remote one shows only its total, which gives a lower bound.
static void find_workers_fed(km_study *study, const km_point *point) {
    static const km_metric fed = {"workers_per_coordinator", "Workers that one coordinator can feed", KM_UNIT_COUNT, 0};
    const km_figure *thread = km_point_figure(point, &km_metric_coordinator_thread_busy);
    km_figure *finding =
        km_study_ratio(study, &fed, 0, km_point_figure(point, thread ? &km_metric_worker_busy : &km_metric_worker_cpu),
                       thread ? thread : km_point_figure(point, &km_metric_coordinator_cpu));
    // A busy share is that of each worker, and x is their number.
    for (size_t i = 0; thread && i < finding->count; i++)
        finding->rounds[i] *= point->x;
    finding->marks = KM_MARK_PROJECTED;
}

static void add_findings(const km_grid *grid) {
    static const km_metric efficiency = {"efficiency", "Efficiency against bare OpenSSL", KM_UNIT_SHARE,
                                         KM_BETTER_HIGHER};
    km_study *study = grid->study;
    const km_point *first = grid->by_payload[0]->points, *best = km_grid_best_point(grid);
    km_metric peak = {"peak_ops_per_second", km_arena_printf(study->arena, "Throughput with %s", best->label),
                      KM_UNIT_PER_SECOND, KM_BETTER_HIGHER};
    km_study_copy_finding(study, &peak, km_point_figure(best, &km_metric_throughput))->marks = best->marks;
    km_study_copy_finding(study, &efficiency,
                          km_point_figure(grid->efficiency ? grid->efficiency : first, &km_metric_efficiency));
    find_scaling(grid);
    find_workers_fed(study, best);
    find_crypto_share(study, first);
}

static km_chart *add_chart(km_study *study, const char *title, km_curve *const *curves, size_t count,
                           const km_metric *metric, bool log_y) {
    km_chart *chart = km_study_chart(study, title, "Workers");
    chart->log_x = true;
    chart->log_y = log_y;
    for (size_t i = 0; i < count; i++)
        km_chart_line(chart, curves[i], metric, NULL);
    return chart;
}

static void add_charts(const km_grid *grid) {
    km_study *study = grid->study;
    km_curve *main_curve = grid->by_payload[0];
    const char *title = km_arena_printf(study->arena, "%s: %s", study->title, main_curve->name);
    km_chart *scaling = add_chart(study, title, NULL, 0, NULL, true);
    km_chart_line(scaling, main_curve, &km_metric_throughput, "Keymill");
    km_chart_line(scaling, main_curve, &km_metric_ideal, "Ideal scaling")->style = KM_LINE_REFERENCE;
    km_chart_line(scaling, grid->bare[0], &km_metric_throughput, "Bare OpenSSL, a loop for each worker")->style =
        KM_LINE_REFERENCE;
    km_curve_project(main_curve, scaling);

    km_chart *cpu = add_chart(study, "How busy each part is", NULL, 0, NULL, false);
    km_chart_line(cpu, main_curve, &km_metric_worker_busy, "Each worker");
    km_chart_line(cpu, main_curve, &km_metric_coordinator_busy, "Coordinator");
    if (km_point_figure(main_curve->points, &km_metric_coordinator_thread_busy))
        km_chart_line(cpu, main_curve, &km_metric_coordinator_thread_busy, "Its busiest thread");
    km_chart_line(cpu, main_curve, &km_metric_generator_busy, "Load generator");
    km_chart_line(cpu, main_curve, &km_metric_machine_busy, "All cores");

    add_chart(study, "Throughput by requests in flight", grid->by_depth, grid->depth_count, &km_metric_throughput,
              true);
    add_chart(study, "Efficiency by requests in flight", grid->by_depth, grid->depth_count, &km_metric_efficiency,
              false);
    add_chart(study, "Latency p99 by requests in flight", grid->by_depth, grid->depth_count, &km_metric_p99, true);
    if (grid->payload_count > 1)
        add_chart(study, "Efficiency by payload", grid->by_payload, grid->payload_count, &km_metric_efficiency, false);
    if (grid->open_loop) {
        km_chart *chart = km_study_chart(study, "Latency against offered load", "Calls offered a second");
        chart->log_y = true;
        km_chart_line(chart, grid->open_loop, &km_metric_p50, "p50");
        km_chart_line(chart, grid->open_loop, &km_metric_p99, "p99");
        km_chart_line(chart, grid->open_loop, &km_metric_p999, "p99.9");
    }
}

void km_grid_conclude(km_grid *grid) {
    for (size_t i = 0; i < grid->depth_count; i++)
        conclude_curve(grid->by_depth[i], grid->bare[0]);
    for (size_t i = 0; i < grid->payload_count; i++) {
        km_curve_add_scaling(grid->bare[i], NULL);
        if (i > 0)
            conclude_curve(grid->by_payload[i], grid->bare[i]);
    }
    add_findings(grid);
    add_charts(grid);
}
