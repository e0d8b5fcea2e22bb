#include "common/crypto/public_pem.h"

#include "common/formats/encoding.h"

#define HEADER "-----BEGIN PUBLIC KEY-----\n"
enum { BYTES_PER_LINE = 48 };

const char *km_public_pem(km_span der, km_arena *arena) {
    if (der.len == 0)
        return "";
    KM_AUTO(km_buffer) lines = {0};
    for (; der.len > 0; der = km_span_from(der, BYTES_PER_LINE)) {
        km_base64_encode((km_span){der.data, KM_MIN(der.len, BYTES_PER_LINE)}, KM_BASE64, &lines);
        km_buffer_append_byte(&lines, '\n');
    }
    return km_arena_printf(arena, HEADER "%s-----END PUBLIC KEY-----\n", km_buffer_text(&lines));
}

km_status km_public_pem_to_der(const char *pem, km_arena *arena, km_span *out) {
    if (!km_span_starts_with(km_span_of(pem), HEADER))
        return km_fail(KM_INVALID, "the public key is not PEM");
    km_span body = km_span_of(pem + strlen(HEADER));
    KM_AUTO(km_buffer) der = {0};
    KM_TRY(km_base64_decode(km_span_split(&body, '-'), KM_BASE64, "public key", &der));
    *out = km_arena_copy(arena, km_buffer_span(&der));
    return KM_SUCCESS;
}
