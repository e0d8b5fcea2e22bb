// Builds the pipeline from its parts, connects them to each other, and shuts it down. Its parts last until the
// process ends. Call these on the loop's thread.
#pragma once

#include "common/net/loop/loop.h"
#include "common/net/tls/tls.h"
#include "common/options/options.h"
#include "coordinator/memory/bounds.h"
#include "coordinator/pipeline/pipeline.h"

extern const km_option km_pipeline_options[];

// `worker_tls` may be NULL.
KM_RESULT km_pipeline_open(km_loop *loop, const km_options *options, const km_memory_bounds *memory, km_tls *worker_tls,
                           unsigned max_workers, km_pipeline **out);
// Has the audit log's open file closed, and the next one begun.
void km_pipeline_reopen_files(km_pipeline *pipeline);
// Readiness fails from now on; calls are still taken.
void km_pipeline_drain(km_pipeline *pipeline);
// Calls are refused from now on.
void km_pipeline_refuse(km_pipeline *pipeline);
// Whether no call and no audit record is pending.
bool km_pipeline_is_quiet(const km_pipeline *pipeline);
// Why it stopped the loop by itself. KM_OK if it did not.
KM_RESULT km_pipeline_failure(const km_pipeline *pipeline);
// Once the loop has stopped: closes the audit log, lets the workers go, and gives leases back. It blocks.
void km_pipeline_close(km_pipeline *pipeline);
