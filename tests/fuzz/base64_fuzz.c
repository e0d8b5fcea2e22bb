// The decoder agrees with a plain one that reads a character at a time, on the bytes or on the place of the mistake.
#include <stdlib.h>

#include "common/formats/base64_digits.h"

#define ALPHANUMERICS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

// Leaves `mistake` empty if the text is good, and otherwise puts there the words that the error must have.
static void decode_plainly(km_span text, km_base64_kind kind, km_buffer *out, km_buffer *mistake) {
    const char *alphabet = kind == KM_BASE64 ? ALPHANUMERICS "+/" : ALPHANUMERICS "-_";
    uint32_t bits = 0;
    size_t digits = 0, padding = 0;
    for (size_t at = 0; at < text.len; at++) {
        uint8_t c = text.data[at];
        const char *digit = memchr(alphabet, c, 64);
        if (c == '=' && kind == KM_BASE64 && digits % 4 >= 2 && digits % 4 + padding < 4) {
            padding++;
        } else if (digit && padding == 0) {
            bits = bits << 6 | (uint32_t)(digit - alphabet);
            digits++;
            if (digits % 4 != 1)
                km_buffer_append_byte(out, (uint8_t)(bits >> digits * 6 % 8));
        } else if (c != '\r' && c != '\n') {
            km_buffer_printf(mistake, "character %zu does", at + 1);
            return;
        }
    }
    if (digits % 4 == 1 || (kind == KM_BASE64 && (digits + padding) % 4 != 0))
        km_buffer_append_text(mistake, "cut short");
}

static void check_decoding(km_span text, km_base64_kind kind) {
    KM_AUTO(km_buffer) wanted = {0};
    KM_AUTO(km_buffer) mistake = {0};
    KM_AUTO(km_buffer) decoded = {0};
    decode_plainly(text, kind, &wanted, &mistake);
    km_status status = km_base64_decode(text, kind, "input", &decoded);
    if ((status.code == KM_OK) != (mistake.len == 0) || !strstr(status.message, km_buffer_text(&mistake)))
        abort();
    if (status.code == KM_OK && !km_span_equal(km_buffer_span(&decoded), km_buffer_span(&wanted)))
        abort();
}

// The baseline codec undoes the one that this CPU uses.
static void check_encoding(km_span bytes, km_base64_kind kind) {
    KM_AUTO(km_buffer) text = {0};
    km_base64_encode(bytes, kind, &text);
    check_decoding(km_buffer_span(&text), kind);

    uint8_t *decoded = km_alloc(bytes.len + KM_BASE64_SPARE_BYTES, 1);
    if (!km_base64_baseline.decode((km_span){text.data, km_base64_digit_count(bytes.len)}, kind, decoded) ||
        !km_span_equal((km_span){decoded, bytes.len}, bytes))
        abort();
    free(decoded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (km_base64_kind kind = KM_BASE64; kind <= KM_BASE64_URL; kind++) {
        check_decoding((km_span){data, size}, kind);
        check_encoding((km_span){data, size}, kind);
    }
    return 0;
}
