// Any thread appends to `waiting` under the lock. The writer takes all of it, and writes without the lock. Nothing is
// allocated under the lock, because running out of memory panics, and a panic logs.
#include "common/base/log_queue.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/thread.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, write_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_lines = PTHREAD_COND_INITIALIZER, is_idle = PTHREAD_COND_INITIALIZER;
static uint8_t *waiting, *writing;
static size_t waiting_bytes;
static bool writer_is_busy;
static _Thread_local bool is_writer;
static atomic_bool started;
static _Atomic uint64_t dropped;

// One write for each line, which a pipe keeps whole among the lines of the other processes that share it.
static bool write_line(km_span line) {
    while (line.len > 0) {
        ssize_t written = write(STDERR_FILENO, line.data, line.len);
        if (written < 0 && errno == EAGAIN) // Whoever shares the descriptor may have made it non-blocking.
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        else if (written < 0 && errno != EINTR)
            return false;
        line = km_span_from(line, (size_t)KM_MAX(written, 0));
    }
    return true;
}

// Returns whether the last line was written.
static bool write_lines(km_span lines) {
    bool written = false;
    while (lines.len > 0) {
        km_span line = km_span_split(&lines, '\n');
        pthread_mutex_lock(&write_lock);
        written = write_line((km_span){line.data, line.len + 1});
        pthread_mutex_unlock(&write_lock);
        if (!written)
            dropped++;
    }
    return written;
}

// Waits for lines, and swaps the two buffers. The result is valid until the next call.
static km_span take_lines(void) {
    pthread_mutex_lock(&lock);
    writer_is_busy = false;
    pthread_cond_broadcast(&is_idle);
    while (waiting_bytes == 0)
        pthread_cond_wait(&has_lines, &lock);

    uint8_t *emptied = writing;
    writing = waiting;
    waiting = emptied;
    km_span lines = {writing, waiting_bytes};
    waiting_bytes = 0;
    writer_is_busy = true;
    pthread_mutex_unlock(&lock);
    return lines;
}

static void *run_writer(void *unused) {
    (void)unused;
    is_writer = true;
    for (uint64_t reported = 0;;) {
        bool written = write_lines(take_lines());
        // While writes fail, a report of the dropped lines would fail too, so it is put off.
        if (!written || dropped == reported)
            continue;
        reported = dropped;
        km_log(KM_LOG_ERROR, "log lines were dropped, because standard error was full or could not be written",
               "dropped_in_total", KM_LOG_NUMBER(reported));
    }
    return NULL;
}

// A child of fork has no writer thread.
static void forget_writer(void) {
    started = false;
}

km_status km_log_queue_start(void) {
    waiting = km_alloc(KM_LOG_QUEUE_BYTES, 1);
    writing = km_alloc(KM_LOG_QUEUE_BYTES, 1);
    if (pthread_atfork(NULL, NULL, forget_writer) != 0 || atexit(km_log_queue_flush) != 0)
        return km_fail(KM_INTERNAL, "cannot set up the log's queue");
    pthread_t writer;
    KM_TRY(km_thread_start("km-log", run_writer, NULL, &writer));
    started = true;
    return KM_SUCCESS;
}

void km_log_queue_add(km_span line) {
    // The writer's report of dropped lines must not be dropped for lack of room.
    if (!started || is_writer) {
        if (!write_line(line))
            dropped++;
        return;
    }
    pthread_mutex_lock(&lock);
    if (line.len <= KM_LOG_QUEUE_BYTES - waiting_bytes) {
        memcpy(waiting + waiting_bytes, line.data, line.len);
        waiting_bytes += line.len;
        pthread_cond_signal(&has_lines);
    } else {
        dropped++;
    }
    pthread_mutex_unlock(&lock);
}

void km_log_queue_flush(void) {
    if (!started)
        return;
    int64_t deadline_us = km_now_us() + KM_LOG_FLUSH_MS * KM_US_PER_MS;
    pthread_mutex_lock(&lock);
    while ((writer_is_busy || waiting_bytes > 0) && km_now_us() < deadline_us)
        km_thread_wait_until(&is_idle, &lock, deadline_us);
    pthread_mutex_unlock(&lock);
}

uint64_t km_log_queue_dropped(void) {
    return dropped;
}

pthread_mutex_t *km_log_queue_write_lock(void) {
    return &write_lock;
}
