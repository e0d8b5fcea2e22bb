// Runs the fronts: on the main thread's loop, or on threads of their own. Call these on the main thread.
#pragma once

#include "coordinator/fronts/fronts.h"
#include "coordinator/ports/descriptors.h"

typedef struct km_front_threads km_front_threads;

extern const km_option km_front_threads_options[];

// What --front-threads says, or else what suits the CPUs that the process may use.
unsigned km_front_threads_count(const km_options *options);

typedef struct {
    unsigned count; // With 1, no thread is started.
    km_loop *main_loop;
    km_pipeline *pipeline;
    const km_options *options;
    const km_memory_bounds *memory;
    km_tls_config tls;
    const km_port_share *ports; // One for each of km_fronts.
} km_front_threads_config;

// It lasts until the process ends.
KM_RESULT km_front_threads_start(const km_front_threads_config *config, km_front_threads **out);
void km_front_threads_drain(km_front_threads *threads);
// Whether each thread, when it was last asked, had no answer left to send. It asks them again.
bool km_front_threads_check_quiet(km_front_threads *threads);
// Ends the threads, and waits for them.
void km_front_threads_join(km_front_threads *threads);
// After the join, and only if the pipeline is quiet: closes the fronts' ports and connections.
void km_front_threads_stop_fronts(km_front_threads *threads);
