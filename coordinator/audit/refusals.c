#include "coordinator/audit/refusals.h"

#include <uthash.h>

#include "common/base/clock.h"
#include "common/base/limits.h"
#include "common/base/name.h"

#define PERIOD_US (KM_REFUSAL_PERIOD_MS * KM_US_PER_MS)

typedef struct km_refusal_group {
    char *namespace, *principal, *accessor;
    const km_method *method;
    km_code code;
    int64_t due_us;

    // These describe the calls since the last record, by the first of them.
    uint64_t calls;
    int64_t first_time_us;
    char *address, *detail;
    char *key; // Empty if they name different keys.

    UT_hash_handle hh;
    uint8_t id[];
} group;

static km_span namespace_of(const km_audit_event *event) {
    return km_name_valid(event->namespace) ? event->namespace : km_span_of(KM_DEFAULT_NAMESPACE);
}

// NULL if there are too many.
static group *find_or_add(km_refusals *refusals, const km_audit_event *event) {
    km_buffer *id = &refusals->id;
    id->len = 0;
    km_buffer_append_byte(id, (uint8_t)event->method->id);
    km_buffer_append_byte(id, (uint8_t)event->code);
    km_buffer_append_sized(id, km_span_of(event->token->accessor));
    km_buffer_append(id, namespace_of(event));

    group *found = NULL;
    HASH_FIND(hh, refusals->groups, id->data, id->len, found);
    if (found || HASH_COUNT(refusals->groups) == KM_MAX_REFUSAL_GROUPS)
        return found;

    group *added = km_alloc(1, sizeof(group) + id->len);
    added->namespace = km_text_copy(namespace_of(event));
    added->principal = km_text_copy(km_span_of(event->token->principal));
    added->accessor = km_text_copy(km_span_of(event->token->accessor));
    added->method = event->method;
    added->code = event->code;
    memcpy(added->id, id->data, id->len);
    HASH_ADD(hh, refusals->groups, id, id->len, added);
    return added;
}

static void forget_calls(group *alike) {
    free(alike->address);
    free(alike->detail);
    free(alike->key);
    alike->address = NULL;
    alike->detail = NULL;
    alike->key = NULL;
    alike->calls = 0;
}

static void remove_group(km_refusals *refusals, group *alike) {
    HASH_DEL(refusals->groups, alike);
    forget_calls(alike);
    free(alike->namespace);
    free(alike->principal);
    free(alike->accessor);
    free(alike);
}

void km_refusals_count(km_refusals *refusals, const km_audit_event *event, const char *detail) {
    refusals->uncollected++;
    group *alike = find_or_add(refusals, event);
    if (!alike) {
        refusals->ungrouped++;
        return;
    }

    alike->calls++;
    if (alike->calls == 1) {
        alike->first_time_us = km_unix_us();
        alike->address = km_text_copy(km_span_of(event->address));
        alike->detail = km_text_copy(km_span_of(detail));
        alike->key = km_text_copy(event->key);
    } else if (!km_span_is(event->key, alike->key)) {
        alike->key[0] = '\0';
    }
}

static Pb__AuditRecord *new_record(km_arena *arena, uint64_t calls, const char *cause) {
    Pb__AuditRecord *record = km_pb_new(arena, &pb__audit_record__descriptor);
    record->outcome = "denied";
    record->detail = km_arena_printf(arena, "%llu refused: %s", (unsigned long long)calls, cause);
    return record;
}

static Pb__AuditRecord *record_of(const group *alike, km_arena *arena) {
    const char *cause = km_arena_printf(arena, "%s: %s", km_code_name(alike->code), alike->detail);
    Pb__AuditRecord *record = new_record(arena, alike->calls, cause);
    record->time_us = alike->first_time_us;
    record->namespace_ = km_arena_text(arena, km_span_of(alike->namespace));
    record->principal = km_arena_text(arena, km_span_of(alike->principal));
    record->accessor = km_arena_text(arena, km_span_of(alike->accessor));
    record->address = km_arena_text(arena, km_span_of(alike->address));
    record->operation = alike->method->grant;
    record->subject = km_arena_text(arena, km_span_of(alike->key));
    return record;
}

size_t km_refusals_collect(km_refusals *refusals, int64_t now_us, bool all, km_arena *arena,
                           Pb__AuditRecord *out[KM_MAX_REFUSAL_RECORDS]) {
    size_t count = 0;
    group *alike = NULL, *next = NULL;
    HASH_ITER(hh, refusals->groups, alike, next) {
        bool due = alike->due_us <= now_us;
        if (alike->calls > 0 && (due || all)) {
            out[count++] = record_of(alike, arena);
            refusals->uncollected -= alike->calls;
            forget_calls(alike);
            alike->due_us = now_us + PERIOD_US;
        } else if (due) {
            remove_group(refusals, alike);
        }
    }

    if (refusals->ungrouped > 0 && (all || refusals->ungrouped_due_us <= now_us)) {
        Pb__AuditRecord *rest =
            new_record(arena, refusals->ungrouped, "too many different calls were refused to record whose they were");
        rest->namespace_ = KM_DEFAULT_NAMESPACE;
        rest->operation = "audit.overflow";
        out[count++] = rest;
        refusals->uncollected -= refusals->ungrouped;
        refusals->ungrouped = 0;
        refusals->ungrouped_due_us = now_us + PERIOD_US;
    }
    return count;
}

void km_refusals_free(km_refusals *refusals) {
    while (refusals->groups)
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot tell that HASH_DEL moves the head on.
        remove_group(refusals, refusals->groups);
    km_buffer_free(&refusals->id);
    *refusals = (km_refusals){0};
}
