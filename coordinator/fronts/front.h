// What each front gives the coordinator. A front only translates its wire format to and from keymill.v1 messages.
// Every function runs on the loop's thread.
#pragma once

#include <event2/event.h>

#include "common/net/tls/tls.h"
#include "common/options/options.h"
#include "coordinator/pipeline/pipeline.h"

typedef struct {
    struct event_base *base;
    struct km_loop *loop; // For a front with threads of its own.
    km_pipeline *pipeline;
    const km_options *options;
    km_tls_config tls;        // From --tls-cert, --tls-key and --client-ca. cert_file is NULL without TLS.
    unsigned max_connections; // For this front: what it wants, or less if descriptors are short.
} km_front_context;

typedef struct {
    const char *name;
    const km_option *options;
    // How many connections its options ask for. 0 if they do not ask for the front.
    unsigned (*wanted_connections)(const km_options *options);
    // Leaves *state NULL if its options do not ask for it.
    KM_RESULT (*start)(const km_front_context *context, void **state);
    // Takes no new connections, and tells its clients to go elsewhere. Calls in flight go on.
    void (*drain)(void *state);
    // Optional. Whether it still has answers to send, for which a drain waits too.
    bool (*is_answering)(void *state);
    // Runs after the last call is done.
    void (*stop)(void *state);
} km_front;
