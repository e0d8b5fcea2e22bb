#include "coordinator/audit/denials.h"

#include "common/base/clock.h"
#include "common/base/limits.h"
#include "common/base/name.h"
#include "coordinator/audit/refusals.h"
#include "coordinator/loop/rate.h"
#include "store/audit.h"

// Callers with and without a valid token each have a budget, so that unknown ones cannot crowd out the others.
enum { KNOWN_PER_SECOND = 100, UNKNOWN_PER_SECOND = 10, MAX_RECORDS = 512 };

typedef struct {
    km_arena arena;
    // There is always room for the record of an overflow, and for those of refusals.
    Pb__AuditRecord *records[MAX_RECORDS + 1 + KM_MAX_REFUSAL_RECORDS];
    size_t count;
} batch;

struct km_denials {
    km_database_task task;
    km_database_threads *thread;
    km_timer tick;
    km_rate known, unknown;
    batch filling;
    batch writing; // It belongs to the database thread while `busy`. All else belongs to the loop's thread.
    km_refusals refusals;
    bool busy, draining;
    uint64_t total, unrecorded;
};

static Pb__AuditRecord *add_record(batch *to) {
    Pb__AuditRecord *record = km_pb_new(&to->arena, &pb__audit_record__descriptor);
    record->time_us = km_unix_us();
    record->namespace_ = KM_DEFAULT_NAMESPACE;
    record->outcome = "denied";
    to->records[to->count++] = record;
    return record;
}

void km_denials_add(km_denials *denials, const km_audit_event *event, const char *detail) {
    km_rate *budget = event->token ? &denials->known : &denials->unknown;
    uint32_t per_second = event->token ? KNOWN_PER_SECOND : UNKNOWN_PER_SECOND;
    denials->total++;
    if (denials->filling.count == MAX_RECORDS || !km_rate_allows(budget, per_second, denials->tick.loop->now_us)) {
        denials->unrecorded++;
        return;
    }

    km_arena *arena = &denials->filling.arena;
    Pb__AuditRecord *record = add_record(&denials->filling);
    if (km_name_valid(event->namespace))
        record->namespace_ = km_arena_text(arena, event->namespace);
    if (event->token) {
        record->principal = km_arena_text(arena, km_span_of(event->token->principal));
        record->accessor = km_arena_text(arena, km_span_of(event->token->accessor));
    }
    record->address = km_arena_text(arena, km_span_of(event->address));
    record->operation = event->method->grant;
    record->subject = km_arena_text(arena, event->key);
    record->detail = km_arena_text(arena, km_span_of(detail));
}

void km_denials_add_refusal(km_denials *denials, const km_audit_event *event, const char *detail) {
    km_refusals_count(&denials->refusals, event, detail);
}

void km_denials_add_record(km_denials *denials, const Pb__AuditRecord *record) {
    if (denials->filling.count == MAX_RECORDS) {
        denials->unrecorded++;
        return;
    }

    km_arena *arena = &denials->filling.arena;
    Pb__AuditRecord *copy = add_record(&denials->filling);
    if (km_name_valid(km_span_of(record->namespace_)))
        copy->namespace_ = km_arena_text(arena, km_span_of(record->namespace_));
    copy->principal = km_arena_text(arena, km_span_of(record->principal));
    copy->accessor = km_arena_text(arena, km_span_of(record->accessor));
    copy->address = km_arena_text(arena, km_span_of(record->address));
    copy->operation = km_arena_text(arena, km_span_of(record->operation));
    copy->subject = km_arena_text(arena, km_span_of(record->subject));
    copy->outcome = km_arena_text(arena, km_span_of(record->outcome));
    copy->detail = km_arena_text(arena, km_span_of(record->detail));
}

static KM_RESULT write_batch(km_database_task *task, km_store *store) {
    batch *writing = &KM_CONTAINER(task, km_denials, task)->writing;
    return km_store_audit_denials(store, writing->records, writing->count);
}

// If the database was out of reach, the batch is kept and tried again at the next tick.
static void batch_was_written(km_database_task *task) {
    km_denials *denials = KM_CONTAINER(task, km_denials, task);
    denials->busy = false;
    if (km_code_retryable(task->status.code))
        return;

    if (task->status.code != KM_OK)
        denials->unrecorded += denials->writing.count;
    km_arena_free(&denials->writing.arena);
    denials->writing.count = 0;
}

static void complete_batch(km_denials *denials) {
    batch *filling = &denials->filling;
    if (denials->unrecorded > 0) {
        Pb__AuditRecord *summary = add_record(filling);
        summary->operation = "audit.overflow";
        summary->detail = km_arena_printf(&filling->arena, "%llu more denials were counted but not recorded",
                                          (unsigned long long)denials->unrecorded);
        denials->unrecorded = 0;
    }

    filling->count += km_refusals_collect(&denials->refusals, denials->tick.loop->now_us, denials->draining,
                                          &filling->arena, filling->records + filling->count);
    denials->writing = *filling;
    *filling = (batch){0};
}

static void tick(void *context) {
    km_denials *denials = context;
    if (denials->busy)
        return;
    if (denials->writing.count == 0)
        complete_batch(denials);
    if (denials->writing.count == 0)
        return;

    denials->busy = true;
    km_database_threads_submit(denials->thread, &denials->task);
}

km_status km_denials_start(km_database *database, km_denials **out) {
    km_denials *denials = KM_NEW(km_denials);
    *out = denials;
    denials->task = (km_database_task){.run = write_batch, .done = batch_was_written};
    km_timer_init(&denials->tick, database->loop, tick, denials);
    km_timer_repeat(&denials->tick, KM_TICK_MS);
    return km_database_threads_start(database, 1, &denials->thread);
}

void km_denials_drain(km_denials *denials) {
    denials->draining = true;
}

uint64_t km_denials_total(const km_denials *denials) {
    return denials->total;
}

bool km_denials_pending(const km_denials *denials) {
    return denials->filling.count > 0 || denials->writing.count > 0 || denials->unrecorded > 0 ||
           denials->refusals.uncollected > 0;
}
