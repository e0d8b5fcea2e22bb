#include "common/formats/audit_head.h"

#include <openssl/crypto.h>

#include "common/formats/encoding.h"

static bool make_head(uint64_t sequence, km_span mac_text, km_audit_head *out) {
    KM_AUTO(km_buffer) mac = {0};
    if (sequence >= INT64_MAX || km_hex_decode(mac_text, "head", &mac).code != KM_OK || mac.len != sizeof out->mac)
        return false;
    out->sequence = (int64_t)sequence;
    memcpy(out->mac, mac.data, mac.len);
    return true;
}

km_status km_audit_head_parse(km_span text, km_audit_head *out) {
    km_span rest = km_span_trim(text);
    *out = (km_audit_head){0};
    if (rest.len == 0)
        return KM_SUCCESS;
    uint64_t sequence = 0;
    if (!km_span_to_u64(km_span_split(&rest, ':'), &sequence) || !make_head(sequence, rest, out))
        return km_fail(KM_INVALID, "the head is not valid: give it as verification printed it, SEQUENCE:MAC");
    return KM_SUCCESS;
}

km_status km_audit_head_of(const Pb__AuditRecord *record, km_audit_head *out) {
    if (!make_head(record->sequence, km_span_of(record->mac), out))
        return km_fail(KM_INVALID, "record %llu has no valid MAC", (unsigned long long)record->sequence);
    return KM_SUCCESS;
}

const char *km_audit_head_text(const km_audit_head *head, km_arena *arena) {
    return km_arena_printf(arena, "%lld:%s", (long long)head->sequence, km_hex_text(KM_SPAN(head->mac), arena));
}

bool km_audit_head_equal(const km_audit_head *a, const km_audit_head *b) {
    return a->sequence == b->sequence && CRYPTO_memcmp(a->mac, b->mac, sizeof a->mac) == 0;
}
