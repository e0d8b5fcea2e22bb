// What each front gives the coordinator. A front only translates its wire format to and from keymill.v1 messages.
//
// A front is started once for each front thread, and each of these instances serves its share of the connections.
// `start` and `stop` run on the main thread while no front thread does. All else runs on the instance's own thread.
#pragma once

#include "common/net/loop/loop.h"
#include "common/net/tls/tls.h"
#include "common/options/options.h"
#include "coordinator/memory/bounds.h"
#include "coordinator/pipeline/submitter.h"

typedef struct {
    km_loop *loop;
    km_submitter *submitter;
    km_pipeline *pipeline; // Only for a front that stays on the main thread.
    // The state of the first thread's instance, which holds what they all share, and is stopped last. NULL for that
    // one.
    void *first;
    const km_options *options;
    const km_memory_bounds *memory;
    km_tls_config tls;        // From --tls-cert, --tls-key and --client-ca. cert_file is NULL without TLS.
    unsigned max_connections; // For all instances together: what the front wants, or less if descriptors are short.
} km_front_context;

typedef struct {
    const char *name;
    const km_option *options;
    bool stays_on_main_thread; // It has one instance, beside the pipeline.
    // Optional. It runs once, before anything is opened, and even if the front will not be started.
    KM_RESULT (*check_options)(const km_options *options);
    // How many connections its options ask for. With 0 it is not started.
    unsigned (*wanted_connections)(const km_options *options, const km_memory_bounds *memory);
    KM_RESULT (*start)(const km_front_context *context, void **state);
    // Optional. Tells its clients to go elsewhere. Calls in flight go on.
    void (*drain)(void *state);
    // Optional. Whether it still has answers to send, for which a drain waits too.
    bool (*is_answering)(void *state);
    // Runs after the last call is done.
    void (*stop)(void *state);
} km_front;

// The TLS settings for the front's port, with these protocols to offer, which may be NULL. Only the first instance
// listens, so *out stays NULL for the others, as it does without --tls-cert.
KM_RESULT km_front_open_tls(const km_front_context *context, const char *const *alpn, km_tls **out);
// Reads an option that gives the oldest version of TLS to allow.
KM_RESULT km_front_read_tls_version(const km_options *options, const char *name, km_tls_config *config);
