// Wording a size, its assumptions and its Helm values. docs/sizing.md lists the JSON fields.
#include "bench/sizing/print.h"

#include "bench/report/format.h"
#include "bench/results/noise.h"
#include "bench/testbed/machine.h"
#include "common/formats/json.h"

enum { JSON_VERSION = 1 };

static const char *on_or_off(bool on) {
    return on ? "on" : "off";
}

// One on each line.
static void put_assumptions(const km_sizing_question *question, const km_results *results, const char *prefix,
                            km_buffer *out) {
    size_t connections = km_bench_front_connections(question->front, question->in_flight);
    km_buffer_printf(
        out,
        "%sMeasured: the CPU time of a call, on one coordinator with %d front threads and one worker, in rounds: %s.\n",
        prefix, KM_SIZING_FRONT_THREADS, km_results_find_fact(results, "Rounds"));
    km_buffer_printf(out,
                     "%sProjected: the numbers of workers, front threads and coordinators. That cluster was not run.\n",
                     prefix);
    km_buffer_printf(out, "%sCores: as fast as this machine's %zu (%s), and one for each worker and busy thread.\n",
                     prefix, km_machine_cores(), km_results_find_fact(results, "Processor"));
    km_buffer_printf(out, "%sHeadroom: no worker or thread is more than %.0f%% busy (--utilization).\n", prefix,
                     question->utilization * 100);
    km_buffer_printf(
        out, "%sFailure: that still holds after losing %d worker and %d coordinator. If a node holds more, add them.\n",
        prefix, KM_SPARE_SERVERS, KM_SPARE_SERVERS);
    km_buffer_printf(out,
                     "%sCalls: one operation on %s (--payload), with a cached software key. TLS is %s, and the audit "
                     "of each call is %s.\n",
                     prefix, km_format_value(KM_UNIT_BYTES, (double)question->workload.payload_bytes).text,
                     on_or_off(question->tls), on_or_off(question->audit));
    km_buffer_printf(out,
                     "%sClients: at the peak they keep %zu in flight for each worker (--in-flight), on %zu lasting "
                     "connection%s, evenly spread.\n",
                     prefix, question->in_flight, connections, connections == 1 ? "" : "s");
}

static void put_helm_values(const km_sizing_question *question, const km_cluster_size *size, km_buffer *out) {
    if (!question->tls)
        km_buffer_append_text(out, "# The chart always uses TLS, which was not measured. Add --tls to allow for it.\n");
    if (question->audit)
        km_buffer_append_text(out, "# To audit each call, also set coordinator.auditVolume.\n");
    km_buffer_printf(out,
                     "coordinator:\n"
                     "  replicas: %zu\n"
                     "  frontThreads: %zu\n"
                     "  resources:\n"
                     "    requests: {cpu: \"%zu\"}\n"
                     "workerPools:\n"
                     "  default:\n"
                     "    cpus: 1\n"
                     "    replicas: %zu\n",
                     size->coordinators, size->front_threads, size->coordinator_cpus, size->workers);
}

static void put_row(km_buffer *out, const char *label, double loaded, double one_at_a_time, int decimals) {
    km_buffer_printf(out, "  %-38s%14.*f%16.*f\n", label, decimals, loaded, decimals, one_at_a_time);
}

static void put_cases(const km_sizing_question *question, const km_sizing_answer *answer, km_buffer *out) {
    const km_sizing_case *loaded = &answer->loaded, *single = &answer->one_at_a_time;
    km_buffer_printf(out, "%-40s%4zu in flight%16s\n", "Measured CPU time of a call, in us", question->in_flight,
                     "one at a time");
    put_row(out, "worker", loaded->cost.worker, single->cost.worker, 2);
    put_row(out, "front threads", loaded->cost.fronts, single->cost.fronts, 2);
    put_row(out, "pipeline's loop", loaded->cost.loop, single->cost.loop, 2);
    put_row(out, "worker link, busiest thread", loaded->cost.link, single->cost.link, 2);
    put_row(out, "audit, log or database, busiest thread", loaded->cost.background, single->cost.background, 2);
    put_row(out, "whole coordinator", loaded->cost.coordinator, single->cost.coordinator, 2);
    put_row(out, "at this many calls a second", loaded->rate, single->rate, 0);
    km_buffer_append_text(out, "Projected\n");
    put_row(out, "most calls a second for a coordinator", 1e6 / km_call_cost_serial(&loaded->cost),
            1e6 / km_call_cost_serial(&single->cost), 0);
    put_row(out, "workers", (double)loaded->size.workers, (double)single->size.workers, 0);
    put_row(out, "coordinators", (double)loaded->size.coordinators, (double)single->size.coordinators, 0);
    km_buffer_append_text(
        out,
        "Calls that wait together share frames and wake-ups. The last column is the worst case, in which none do.\n");
}

void km_sizing_to_text(const km_sizing_question *question, const km_sizing_answer *answer, const km_results *results,
                       km_buffer *out) {
    const km_cluster_size *size = &answer->loaded.size;
    km_buffer_printf(out, "%s, %.10g calls a second through %s, needs (projected):\n", question->workload.op->title,
                     question->rate, question->front->label);
    km_buffer_printf(out, "  workers        %zu, of which %d is spare\n", size->workers, KM_SPARE_SERVERS);
    km_buffer_printf(out, "  coordinators   %zu, of which %d is spare, with %zu CPU%s each\n", size->coordinators,
                     KM_SPARE_SERVERS, size->coordinator_cpus, size->coordinator_cpus == 1 ? "" : "s");
    km_buffer_printf(out, "  front threads  %zu in each coordinator\n\n", size->front_threads);
    km_noise_warning noise = km_results_noise(results);
    if (noise.text[0])
        km_buffer_printf(out, "Warning: %s\n\n", noise.text);

    put_cases(question, answer, out);
    km_buffer_append_text(out, "\nAssumptions\n");
    put_assumptions(question, results, "- ", out);
    km_buffer_append_text(out, "\n# Helm values\n");
    put_helm_values(question, size, out);
}

static void put_case_fields(km_buffer *out, const km_sizing_case *found) {
    km_json_put_uint(out, "workers", found->size.workers);
    km_json_put_uint(out, "coordinators", found->size.coordinators);
    km_json_put_uint(out, "front_threads", found->size.front_threads);
    km_json_put_uint(out, "coordinator_cpus", found->size.coordinator_cpus);
    km_json_put_double(out, "measured_ops_per_second", found->rate);
    km_json_begin_object(out, "cpu_us");
    km_json_put_double(out, "worker", found->cost.worker);
    km_json_put_double(out, "fronts", found->cost.fronts);
    km_json_put_double(out, "loop", found->cost.loop);
    km_json_put_double(out, "link", found->cost.link);
    km_json_put_double(out, "background", found->cost.background);
    km_json_put_double(out, "coordinator", found->cost.coordinator);
    km_json_end_object(out);
}

void km_sizing_to_json(const km_sizing_question *question, const km_sizing_answer *answer, const km_results *results,
                       km_buffer *out) {
    km_json_begin_object(out, NULL);
    km_json_put_int(out, "version", JSON_VERSION);
    put_case_fields(out, &answer->loaded);
    km_json_begin_object(out, "one_at_a_time");
    put_case_fields(out, &answer->one_at_a_time);
    km_json_end_object(out);

    KM_AUTO(km_buffer) text = {0};
    put_assumptions(question, results, "", &text);
    km_json_begin_array(out, "assumptions");
    for (km_span lines = km_buffer_span(&text); lines.len > 0;)
        km_json_put_string(out, NULL, km_span_split(&lines, '\n'));
    km_json_end_array(out);

    km_buffer_truncate(&text, 0);
    put_helm_values(question, &answer->loaded.size, &text);
    km_json_put_string(out, "helm_values", km_buffer_span(&text));
    km_noise_warning noise = km_results_noise(results);
    if (noise.text[0])
        km_json_put_text(out, "warning", noise.text);
    else
        km_json_put_null(out, "warning");
    km_json_end_object(out);
    km_buffer_append_byte(out, '\n');
}
