// Decides whether this coordinator can serve operations on data. /readyz, gRPC health, sys/health, the metrics and
// `kmsctl cluster status` all report what it says. docs/monitoring.md lists the causes.
#pragma once

#include "common/options/options.h"
#include "coordinator/pipeline/pipeline.h"

typedef struct {
    // Whether traffic should be sent here. A fault that leaves some calls working usually strikes every coordinator at
    // once, and taking them all out of service would stop those calls too. So such a fault leaves this true.
    bool serving;
    const char *state; // As in keymill.v1.CoordinatorStatus.
    km_status cause;   // KM_OK only if the state is "ready".
} km_readiness;

typedef struct km_readiness_monitor km_readiness_monitor;

extern const km_option km_readiness_options[];

// Logs each change of the state. It sets the pipeline's monitor.
KM_RESULT km_readiness_start(km_pipeline *pipeline, const km_options *options);
km_readiness km_pipeline_readiness(const km_pipeline *pipeline);
// The refusal of every call until a first worker has brought the cluster's keys.
KM_RESULT km_readiness_no_first_worker(const km_pipeline *pipeline);
