// Structured log lines on standard error, one JSON object each. Any thread may log. Values are escaped, so a client's
// text cannot forge a line. Never pass a key, a token or plaintext. A server also starts the queue of log_queue.h.
#pragma once

#include <stdatomic.h>

#include "common/base/status.h"

typedef enum { KM_LOG_DEBUG, KM_LOG_INFO, KM_LOG_WARNING, KM_LOG_ERROR } km_log_level;

// `level` is "debug", "info", "warning" or "error". Until this is called the level is info.
KM_RESULT km_log_start(const char *program, const char *level);

// km_log(KM_LOG_INFO, "worker joined", "worker", id, "pid", KM_LOG_NUMBER(pid)): a message, then names and values.
#define km_log(level, ...) km_log_line(level, (const char *const[]){__VA_ARGS__, NULL})
#define KM_LOG_NUMBER(value) km_log_number((char[24]){0}, (long long)(value))

// Only km_log_start sets it.
extern _Atomic km_log_level km_log_threshold;
static inline bool km_log_debug_is_on(void) {
    return __builtin_expect(atomic_load_explicit(&km_log_threshold, memory_order_relaxed) == KM_LOG_DEBUG, 0);
}
// Its arguments are evaluated only at the level debug, so at any other it costs one comparison.
#define km_log_debug(...) (km_log_debug_is_on() ? km_log(KM_LOG_DEBUG, __VA_ARGS__) : (void)0)

void km_log_line(km_log_level level, const char *const *words);
const char *km_log_number(char *room, long long value);
