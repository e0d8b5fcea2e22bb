#include "common/crypto/envelope.h"

#define TEXT_PREFIX "vault:v"

km_status km_envelope_open(km_span envelope, const char *what, uint32_t *version, km_span *body) {
    if (envelope.len < KM_ENVELOPE_HEADER_BYTES)
        return km_fail(KM_INVALID, "the %s is too short; check that it was copied whole", what);
    if (km_span_starts_with(envelope, TEXT_PREFIX))
        return km_fail(KM_INVALID, "the %s is in its text form (vault:v...), and this call takes the binary form",
                       what);
    if (envelope.data[0] != KM_ENVELOPE_FORMAT)
        return km_fail(KM_INVALID, "the %s has the unknown format %u; Keymill did not make it, or a newer one did",
                       what, envelope.data[0]);

    km_span rest = km_span_from(envelope, 1);
    uint32_t number = 0;
    KM_TRY(km_span_take_u32(&rest, what, &number));
    if (number == 0)
        return km_fail(KM_INVALID, "the %s names key version 0, and versions start at 1", what);
    *version = number;
    *body = rest;
    return KM_SUCCESS;
}

km_status km_envelope_to_text(km_span envelope, km_base64_kind kind, km_buffer *out) {
    uint32_t version = 0;
    km_span body = {0};
    KM_TRY(km_envelope_open(envelope, "envelope", &version, &body));
    km_buffer_append_text(out, TEXT_PREFIX);
    km_decimal_encode(version, out);
    km_buffer_append_byte(out, ':');
    km_base64_encode(body, kind, out);
    return KM_SUCCESS;
}

km_status km_envelope_from_text(km_span text, km_base64_kind kind, const char *what, km_buffer *out) {
    text = km_span_trim(text);
    if (!km_span_starts_with(text, TEXT_PREFIX))
        return km_fail(KM_INVALID, "the %s does not start with '" TEXT_PREFIX "'; check that it was copied whole",
                       what);
    km_span body = km_span_from(text, strlen(TEXT_PREFIX));
    size_t len_with_version = body.len;
    km_span digits = km_span_split(&body, ':');
    uint64_t version = 0;
    if (digits.len == len_with_version || !km_span_to_u64(digits, &version) || version > UINT32_MAX)
        return km_fail(KM_INVALID, "the %s has no key version between '" TEXT_PREFIX "' and ':'", what);

    size_t start = out->len;
    km_envelope_put_header(out, version == 0 ? 1 : (uint32_t)version);
    km_status status = km_base64_decode(body, kind, what, out);
    if (status.code != KM_OK)
        km_buffer_truncate(out, start);
    return status;
}
