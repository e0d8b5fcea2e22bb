#include "coordinator/audit/worker_joins.h"

#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/limits.h"

// A refused worker dials again every second, for as long as it runs. So a refusal is recorded once in a period.
enum { PERIOD_MS = 10 * 60 * 1000, MAX_JOINS_PER_PERIOD = 4096, MAX_REFUSALS_PER_PERIOD = 64 };
#define RECENT_US (30 * KM_US_PER_SECOND)

// What makes two refusals alike. The peer chooses its id and its port, so they are left out.
typedef struct {
    char host[sizeof((km_peer){0}).address];
    char fingerprint[KM_FINGERPRINT_SIZE];
    km_code code;
} refusal_kind;

struct km_worker_joins {
    km_denials *writer;
    km_timer period;
    km_status last_refusal; // KM_OK if the last worker joined.
    int64_t last_refusal_us;

    // Of this period.
    size_t join_count, refusal_count;
    refusal_kind refusals[MAX_REFUSALS_PER_PERIOD];
    unsigned long long unrecorded_joins, unrecorded_refusals;
};

static bool should_record_join(km_worker_joins *joins) {
    if (joins->join_count == MAX_JOINS_PER_PERIOD) {
        joins->unrecorded_joins++;
        return false;
    }
    joins->join_count++;
    return true;
}

static refusal_kind kind_of_refusal(const km_peer *peer, km_code code) {
    refusal_kind kind = {.code = code};
    const char *port = strrchr(peer->address, ':');
    size_t host_len = port ? (size_t)(port - peer->address) : strlen(peer->address);
    snprintf(kind.host, sizeof kind.host, "%.*s", (int)host_len, peer->address);
    memcpy(kind.fingerprint, peer->fingerprint, sizeof kind.fingerprint);
    return kind;
}

static bool was_recorded(const km_worker_joins *joins, const refusal_kind *kind) {
    for (const refusal_kind *seen = joins->refusals; seen < joins->refusals + joins->refusal_count; seen++)
        if (seen->code == kind->code && strcmp(seen->host, kind->host) == 0 &&
            strcmp(seen->fingerprint, kind->fingerprint) == 0)
            return true;
    return false;
}

static bool should_record_refusal(km_worker_joins *joins, const km_peer *peer, km_code code) {
    refusal_kind kind = kind_of_refusal(peer, code);
    if (was_recorded(joins, &kind) || joins->refusal_count == MAX_REFUSALS_PER_PERIOD) {
        joins->unrecorded_refusals++;
        return false;
    }
    joins->refusals[joins->refusal_count++] = kind;
    return true;
}

static Pb__AuditRecord new_record(const char *operation, bool succeeded) {
    Pb__AuditRecord record = PB__AUDIT_RECORD__INIT;
    record.namespace_ = KM_DEFAULT_NAMESPACE;
    record.principal = "(worker)";
    record.operation = operation;
    record.outcome = succeeded ? "ok" : "denied";
    return record;
}

void km_worker_joins_add(km_worker_joins *joins, const km_peer *peer, const Pb__Hello *hello,
                         const km_status *outcome) {
    bool joined = outcome->code == KM_OK;
    joins->last_refusal = *outcome;
    joins->last_refusal_us = joins->period.loop->now_us;
    bool should_record = joined ? should_record_join(joins) : should_record_refusal(joins, peer, outcome->code);
    if (!should_record)
        return;

    // The certificate comes first, so that nothing which the worker says of itself can pass for it or cut it off.
    // The address is repeated here because `kmsctl audit list` has no column for it.
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) detail = {0};
    km_buffer_printf(&detail, "certificate=%s address=%s", peer->fingerprint[0] ? peer->fingerprint : "none",
                     peer->address);
    if (hello)
        km_buffer_printf(&detail, " node=%.64s backend=%.16s%s%.64s", hello->node, hello->backend,
                         hello->group[0] ? " group=" : "", hello->group);
    if (!joined)
        km_buffer_printf(&detail, ": %s", outcome->message);

    Pb__AuditRecord record = new_record("worker.join", joined);
    record.address = peer->address;
    record.subject = km_arena_printf(&arena, "%.64s", hello ? hello->id : "");
    record.detail = km_buffer_text(&detail);
    km_denials_add_record(joins->writer, &record);
}

static void end_period(void *context) {
    km_worker_joins *joins = context;
    if (joins->unrecorded_joins > 0 || joins->unrecorded_refusals > 0) {
        KM_AUTO(km_arena) arena = {0};
        Pb__AuditRecord record = new_record("worker.overflow", joins->unrecorded_refusals == 0);
        record.detail = km_arena_printf(&arena, "%llu more joins and %llu more refusals were counted but not recorded",
                                        joins->unrecorded_joins, joins->unrecorded_refusals);
        km_denials_add_record(joins->writer, &record);
    }

    joins->join_count = 0;
    joins->refusal_count = 0;
    joins->unrecorded_joins = 0;
    joins->unrecorded_refusals = 0;
}

km_worker_joins *km_worker_joins_open(km_loop *loop, km_denials *writer) {
    km_worker_joins *joins = KM_NEW(km_worker_joins);
    joins->writer = writer;
    km_timer_init(&joins->period, loop, end_period, joins);
    km_timer_repeat(&joins->period, PERIOD_MS);
    return joins;
}

const char *km_worker_joins_recent_refusal(const km_worker_joins *joins) {
    bool is_recent = joins->period.loop->now_us - joins->last_refusal_us < RECENT_US;
    return joins->last_refusal.code != KM_OK && is_recent ? joins->last_refusal.message : NULL;
}
