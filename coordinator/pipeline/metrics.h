// The coordinator's state in Prometheus's text format. docs/monitoring.md lists the series.
#pragma once

#include "common/base/buffer.h"
#include "coordinator/pipeline/pipeline.h"

void km_metrics_write(const km_pipeline *pipeline, km_buffer *out);
