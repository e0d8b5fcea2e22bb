// Writes the per-operation audit log's files. It blocks, and belongs to one thread at a time.
#pragma once

#include "common/span.h"

typedef struct km_segment_writer km_segment_writer;

// Checks that the folder can be written to. `stream` names this process's chain.
KM_RESULT km_segment_writer_open(const char *folder, const char *stream, size_t segment_bytes, km_segment_writer **out);
// Chains and compresses JSON objects, one a line. What it took before must have been flushed.
KM_RESULT km_segment_writer_take(km_segment_writer *writer, km_span audit_key, km_span objects);
// Writes and syncs what it took. After a failure nothing of that is in the file, and it may be tried again.
KM_RESULT km_segment_writer_flush(km_segment_writer *writer);
// Logs the chain's head: kept elsewhere, it shows a log that was cut short.
void km_segment_writer_log_head(const km_segment_writer *writer);
