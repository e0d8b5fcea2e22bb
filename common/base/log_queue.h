// Writes a server's log lines to standard error on a separate thread, so that a stalled reader blocks no other thread.
#pragma once

#include <pthread.h>

#include "common/base/span.h"

// The size of each of two buffers: one fills while the other is written. A line that does not fit is dropped and
// counted.
#define KM_LOG_QUEUE_BYTES KM_KIB(512)
enum { KM_LOG_FLUSH_MS = 1000 };

// Until this is called, and in a child of fork, each line is written by the thread that logs it. The new thread
// inherits the caller's cores and privileges. exit() flushes the queue.
KM_RESULT km_log_queue_start(void);
// From any thread. The line ends with its newline.
void km_log_queue_add(km_span line);
// Waits until every line has been written, for KM_LOG_FLUSH_MS at most.
void km_log_queue_flush(void);
// The lines that found no room or could not be written.
uint64_t km_log_queue_dropped(void);
// The queue's thread holds this while it writes a line. Another thread that writes to the same pipe takes it too, since
// a pipe mixes writes that are longer than PIPE_BUF.
pthread_mutex_t *km_log_queue_write_lock(void);
