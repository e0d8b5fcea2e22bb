// Two threads share the log. The loop fills one buffer while the writer's thread writes the other. The fields from
// `writing` to `outcome` pass to the writer's thread when the loop posts `has_work`, and back when the loop has taken
// `is_idle`. All other fields belong to the loop's thread.
#include "coordinator/audit/usage_log.h"

#include <semaphore.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "common/formats/json.h"
#include "coordinator/audit/segment_writer.h"
#include "coordinator/audit/usage_sender.h"
#include "coordinator/loop/rate.h"

#define MAX_BATCH_BYTES KM_MIB(1)
enum { REFUSED_PER_SECOND = 1000, MAX_UNCHECKED_NAME_BYTES = 256, SENDER_CLOSE_MS = 2000 };

struct km_usage_log {
    km_database *database;
    bool refuse_on_overflow;
    size_t max_backlog_bytes;
    size_t batch_bytes; // Past this the writer is woken without waiting for the tick. Each batch costs a sync.
    km_buffer filling;
    km_usage_log_state state;
    uint64_t unreported_lost;
    km_status failure; // While state.failing.
    km_rate refused;
    bool busy; // The writer's thread has a batch.
    bool must_reopen;
    km_timer tick;

    sem_t has_work, is_idle;
    km_buffer writing;
    bool ends_segment;
    bool is_last_batch;
    km_segment_writer *writer; // With --audit-dir.
    km_usage_sender *sender;   // With --usage-log-to.
    km_status outcome;
    km_post written;
};

const km_option km_usage_log_options[] = {
    {"audit-dir", KM_OPTION_TEXT, "DIR", .help = "Write an audit record for each operation on data into this folder"},
    {"audit-overflow", KM_OPTION_TEXT, "CHOICE", "refuse",
     .help = "When those records cannot be written: 'refuse' calls, or serve them and 'count' the loss"},
    {"audit-backlog", KM_OPTION_BYTES, "SIZE", "4MiB", "How much of them may wait in memory", .min = 1 << 10,
     .max = 1 << 28},
    {"audit-segment-size", KM_OPTION_BYTES, "SIZE", "64MiB", "The size at which a new file is begun", .min = 1 << 10},
    {0},
};

static KM_RESULT write_batch(km_usage_log *log) {
    if (log->ends_segment && log->writer)
        km_segment_writer_end_segment(log->writer);
    log->ends_segment = false;

    km_store_keys keys;
    km_cluster_keys_copy(&log->database->keys, &keys);
    km_span objects = km_buffer_span(&log->writing);
    km_status status = log->writer ? km_segment_writer_write(log->writer, &keys, objects)
                                   : km_usage_sender_send(log->sender, &keys, objects);
    km_wipe(&keys, sizeof keys);
    KM_TRY(status);
    log->writing.len = 0;
    return KM_SUCCESS;
}

static void *serve(void *context) {
    km_usage_log *log = context;
    for (;;) {
        if (sem_wait(&log->has_work) != 0)
            continue;
        log->outcome = write_batch(log);
        bool loop_has_stopped = log->is_last_batch;
        sem_post(&log->is_idle);
        if (!loop_has_stopped)
            km_loop_post(log->database->loop, &log->written);
    }
    return NULL;
}

static void begin_record(km_buffer *out, const char *event) {
    km_json_put_raw(out, "{");
    KM_JSON_PUT_STRING(out, "event", km_span_of(event));
    KM_JSON_PUT_NAME(out, "time_us");
    km_json_put_int(out, NULL, km_unix_us());
}

static void end_record(km_buffer *out) {
    km_json_end_object(out);
    km_buffer_append_byte(out, '\n');
}

static void report_loss(km_usage_log *log) {
    if (log->unreported_lost == 0)
        return;
    begin_record(&log->filling, "lost");
    km_json_put_uint(&log->filling, "records", log->unreported_lost);
    end_record(&log->filling);
    log->unreported_lost = 0;
}

static void hand_over(void *context) {
    km_usage_log *log = context;
    if (log->busy || (log->filling.len == 0 && !log->state.failing && !log->must_reopen))
        return;
    log->ends_segment = log->must_reopen;
    log->must_reopen = false;

    // After a failure `writing` still holds its batch, which is tried again.
    if (!log->state.failing) {
        report_loss(log);
        km_buffer emptied = log->writing;
        log->writing = log->filling;
        log->filling = emptied;
    }
    log->busy = true;
    sem_post(&log->has_work);
}

static void was_written(km_post *post) {
    km_usage_log *log = KM_CONTAINER(post, km_usage_log, written);
    sem_wait(&log->is_idle);
    bool failing = log->outcome.code != KM_OK;
    if (failing && !log->state.failing)
        km_log(KM_LOG_ERROR, "cannot write the audit log", "cause", log->outcome.message);
    else if (!failing && log->state.failing)
        km_log(KM_LOG_INFO, "the audit log is written again", "cause", log->outcome.message);

    log->state.failing = failing;
    log->failure = log->outcome;
    log->busy = false;
    if (!failing && log->filling.len >= log->batch_bytes)
        hand_over(log);
}

km_status km_usage_log_start(km_database *database, const km_options *options, const char *coordinator_id,
                             km_usage_log **out) {
    const char *folder = km_options_text(options, "audit-dir");
    const char *destination = km_options_text(options, "usage-log-to");
    const char *overflow = km_options_text(options, "audit-overflow");
    if (strcmp(overflow, "refuse") != 0 && strcmp(overflow, "count") != 0)
        return km_fail(KM_INVALID, "--audit-overflow is 'refuse' or 'count', not '%.32s'", overflow);
    if (folder && destination)
        return km_fail(KM_INVALID, "the usage log goes to one place: give --audit-dir or --usage-log-to, not both");
    if (!folder && !destination)
        return KM_SUCCESS;

    km_usage_log *log = KM_NEW(km_usage_log);
    *out = log;
    log->database = database;
    log->refuse_on_overflow = strcmp(overflow, "refuse") == 0;
    log->max_backlog_bytes = (size_t)km_options_number(options, "audit-backlog");
    log->batch_bytes = KM_MIN(MAX_BATCH_BYTES, log->max_backlog_bytes / 4);
    log->written.run = was_written;

    time_t now = time(NULL);
    char started[32], stream[80];
    strftime(started, sizeof started, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &(struct tm){0}));
    snprintf(stream, sizeof stream, "%s-%s", started, coordinator_id);
    size_t segment_bytes = (size_t)km_options_number(options, "audit-segment-size");
    if (folder)
        KM_TRY(km_segment_writer_open(folder, stream, segment_bytes, &log->writer));
    else
        log->sender =
            km_usage_sender_new(km_line_output_new(options, destination, "keymill-usage"), stream, segment_bytes);

    signal(SIGXFSZ, SIG_IGN); // A limit on file size is one more way for a write to fail.
    sem_init(&log->has_work, 0, 0);
    sem_init(&log->is_idle, 0, 0);
    km_timer_init(&log->tick, database->loop, hand_over, log);
    km_timer_repeat(&log->tick, KM_TICK_MS);
    pthread_t thread;
    return km_thread_start("km-audit", serve, log, &thread);
}

km_status km_usage_log_admit(const km_usage_log *log) {
    if (log->refuse_on_overflow && log->state.failing)
        return km_fail(KM_UNAVAILABLE,
                       "the audit log cannot be written, and this coordinator serves nothing unaudited: %s",
                       log->failure.message);
    if (log->refuse_on_overflow && log->filling.len >= log->max_backlog_bytes)
        return km_fail(KM_UNAVAILABLE,
                       "the audit log is falling behind, and this coordinator serves nothing unaudited");
    return KM_SUCCESS;
}

void km_usage_log_add(km_usage_log *log, const km_audit_event *event) {
    // With refusal chosen, the record of a call that reached a key or succeeded is always kept. The pipeline's limit on
    // calls in flight bounds how far those can pass the backlog.
    bool must_keep = log->refuse_on_overflow && (event->key_version > 0 || event->code == KM_OK);
    if (log->filling.len >= log->max_backlog_bytes && !must_keep) {
        log->state.lost++;
        log->unreported_lost++;
        return;
    }

    km_buffer *out = &log->filling;
    begin_record(out, "call");
    KM_JSON_PUT_STRING(out, "namespace", event->namespace);
    KM_JSON_PUT_STRING(out, "principal", km_span_of(event->token->principal));
    KM_JSON_PUT_STRING(out, "accessor", km_span_of(event->token->accessor));
    KM_JSON_PUT_STRING(out, "address", km_span_of(event->address));
    KM_JSON_PUT_STRING(out, "operation", km_span_of(event->method->grant));
    KM_JSON_PUT_STRING(out, "key", event->key);
    KM_JSON_PUT_NAME(out, "key_version");
    km_decimal_encode(event->key_version, out);
    KM_JSON_PUT_STRING(out, "code", km_span_of(km_code_name(event->code)));
    end_record(out);

    log->state.records++;
    if (out->len >= log->batch_bytes && !log->state.failing)
        hand_over(log);
}

void km_usage_log_add_refused(km_usage_log *log, const km_audit_event *event) {
    if (log->filling.len >= log->max_backlog_bytes / 2 ||
        !km_rate_allows(&log->refused, REFUSED_PER_SECOND, log->database->loop->now_us))
        return;
    // The call may have been refused for its namespace, which must not make the line too long for its readers.
    km_audit_event bounded = *event;
    bounded.namespace.len = KM_MIN(event->namespace.len, MAX_UNCHECKED_NAME_BYTES);
    km_usage_log_add(log, &bounded);
}

void km_usage_log_reopen(km_usage_log *log) {
    // Without the audit key no file has been opened, and none can be begun.
    log->must_reopen = log->writer && atomic_load(&log->database->has_keys);
    hand_over(log);
}

km_usage_log_state km_usage_log_describe(const km_usage_log *log) {
    return log->state;
}

// A disk is waited for until the process's own deadline. A reader that has stalled is common, and is given up sooner.
static KM_RESULT write_last_batch(km_usage_log *log) {
    int64_t deadline_us = log->sender ? km_now_us() + SENDER_CLOSE_MS * KM_US_PER_MS : KM_NEVER;
    km_status stalled = km_fail(KM_UNAVAILABLE, "their reader did not take them in time");
    if (log->busy && !km_thread_wait_for_post(&log->is_idle, deadline_us))
        return stalled;

    report_loss(log);
    begin_record(&log->filling, "end");
    end_record(&log->filling);
    km_buffer_append(&log->writing, km_buffer_span(&log->filling));
    log->is_last_batch = true;
    sem_post(&log->has_work);
    return km_thread_wait_for_post(&log->is_idle, deadline_us) ? log->outcome : stalled;
}

void km_usage_log_close(km_usage_log *log) {
    if (!atomic_load(&log->database->has_keys))
        return;
    km_status status = write_last_batch(log);
    if (status.code != KM_OK)
        km_log(KM_LOG_ERROR, "the last audit records are lost", "cause", status.message);
    else if (log->writer)
        km_segment_writer_end_segment(log->writer);
}
