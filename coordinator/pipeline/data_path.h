// The stages of an operation on data, after the call has been admitted: decode, authorize, find the key and its
// versions, count the nonce, dispatch. What differs between operations comes from their rows in operations.def.
#pragma once

#include "coordinator/cache/cache.h"
#include "coordinator/pipeline/pipeline.h"

// Takes the call over. It may be left in the pipeline's batch of key look-ups, until km_data_path_find_keys.
void km_data_path_enter(km_call *call);
void km_data_path_find_keys(km_pipeline *pipeline);

// These continue a call that has waited for the database: for its key, or for a lease of nonces.
void km_data_path_resume_with_key(km_job *job, const km_status *status, km_cached *value, bool fresh);
void km_data_path_resume_with_lease(km_job *job);
