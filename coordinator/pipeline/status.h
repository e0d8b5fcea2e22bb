// What `kmsctl cluster status` and the metrics say of this coordinator.
#pragma once

#include "common/formats/protobuf.h"
#include "coordinator/pipeline/pipeline.h"

// This coordinator and its workers. The result lives in the arena.
Pb__GetClusterStatusResponse *km_pipeline_describe(const km_pipeline *pipeline, km_arena *arena);
