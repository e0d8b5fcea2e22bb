// A piece of work on its way through queues to a worker.
#pragma once

#include "common/span.h"

typedef enum { KM_COST_SYMMETRIC, KM_COST_ASYMMETRIC, KM_COST_GENERATION, KM_COST_CLASSES } km_cost_class;

// A key version as frames carry it.
typedef struct {
    km_span record; // An encoded keymill.link.v1.WrappedVersion.
    // The last frame that carried it, and where, so that each frame carries it once.
    uint64_t frame_id;
    uint32_t frame_index;
} km_job_version;

typedef struct km_job km_job;
struct km_job {
    km_job *next;
    void (*finished)(km_job *job, const km_status *status, km_span response);
    km_span request;
    km_job_version *version, *target_version;
    int64_t arrived_us, deadline_us;
    uint32_t cost_ns;     // Estimated work.
    uint32_t reply_bytes; // Estimated size of the outcome.
    uint64_t refused_by;  // A bit for each worker of its pool that could not serve it.
    uint8_t operation;
    uint8_t cost_class;
    uint8_t workers_lost;
    bool cancelled;
};
