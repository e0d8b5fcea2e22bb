#include "common/system/exit.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/log_queue.h"
#include "common/base/sanitizer.h"
#include "common/base/thread.h"

void km_exit_now(int status) {
    km_log_queue_flush();
    km_sanitizer_check_leaks();
    _exit(status);
}

// A thread and not an alarm: the first process of a container is not ended by a signal for which it has no handler.
static void *end_at_deadline(void *unused) {
    (void)unused;
    for (unsigned left = KM_CLOSING_SECONDS; left > 0;)
        left = sleep(left);
    km_log(KM_LOG_ERROR, "closing takes too long; stopping now", "seconds", KM_LOG_NUMBER(KM_CLOSING_SECONDS));
    km_exit_now(EXIT_FAILURE);
}

void km_exit_set_deadline(void) {
    pthread_t thread;
    km_status status = km_thread_start("km-deadline", end_at_deadline, NULL, &thread);
    if (status.code != KM_OK)
        km_log(KM_LOG_WARNING, "closing has no deadline", "cause", status.message);
}
