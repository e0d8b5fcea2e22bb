// Sends the usage log to standard output or syslog. It blocks, and belongs to one thread at a time.
#pragma once

#include "coordinator/audit/line_output.h"
#include "store/store.h"

typedef struct km_usage_sender km_usage_sender;

// `stream` names this process's chain. It lasts until the process ends.
km_usage_sender *km_usage_sender_new(km_line_output *output, const char *stream, size_t segment_bytes);
// Chains and sends JSON objects, one a line. A failure may leave some of them unsent. The next call must then begin
// with the same objects, and goes on where this one stopped.
KM_RESULT km_usage_sender_send(km_usage_sender *sender, const km_store_keys *keys, km_span objects);
