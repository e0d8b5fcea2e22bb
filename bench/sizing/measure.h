// Measuring what one call costs each thread, in the set-up that is to be sized.
#pragma once

#include "bench/sizing/cluster_size.h"
#include "bench/trials/front.h"

// The fewest that give the fronts threads of their own, so that their CPU time shows apart from the pipeline's.
enum { KM_SIZING_FRONT_THREADS = 2 };

typedef struct {
    km_plan plan;
    km_workload_spec workload;
    const km_bench_front *front;
    bool tls, audit;
    size_t in_flight;
    double rate, utilization;
} km_sizing_question;

typedef struct {
    double rate; // That which one coordinator and one worker reached.
    km_call_cost cost;
    km_cluster_size size; // For the question's rate.
} km_sizing_case;

// Calls that wait at the same time share frames, system calls and wake-ups, so a call costs less under load. The
// answer is for the question's calls in flight. One call at a time shows the most that a call can cost.
typedef struct {
    km_sizing_case loaded, one_at_a_time;
} km_sizing_answer;

// Starts a cluster and stops it again. The rounds are added to `results` as a study.
KM_RESULT km_sizing_measure(const km_sizing_question *question, km_results *results, km_sizing_answer *out);
