// Run under Valgrind by tests/slow/test_constant_time.py. It marks secrets as undefined, so that Memcheck reports each
// branch and each memory address that depends on one. With the argument "table" it also does what must be reported.
#include <stdio.h>
#include <valgrind/memcheck.h>

#include "common/formats/base64_digits.h"

enum { MAX_BYTES = 100, ROOM = 2 * MAX_BYTES + KM_BASE64_SPARE_BYTES };

static void run_codec(const km_base64_codec *codec, km_span secret, km_base64_kind kind) {
    uint8_t out[ROOM];
    codec->encode(secret, kind, out);
    codec->decode(secret, kind, out);
}

static void run_all(km_span secret) {
    for (km_base64_kind kind = KM_BASE64; kind <= KM_BASE64_URL; kind++) {
        run_codec(&km_base64_baseline, secret, kind);
        if (km_base64_avx2())
            run_codec(km_base64_avx2(), secret, kind);
        KM_AUTO(km_buffer) text = {0};
        km_base64_encode(secret, kind, &text);
    }

    uint8_t out[ROOM];
    km_hex_format(secret, (char *)out);
    km_hex_parse(secret, out);
}

int main(int argc, char **argv) {
    uint8_t secret[MAX_BYTES] = {0};
    (void)VALGRIND_MAKE_MEM_UNDEFINED(secret, sizeof secret);
    for (size_t len = 0; len <= MAX_BYTES; len++)
        run_all((km_span){secret, len});

    if (argc > 1 && strcmp(argv[1], "table") == 0)
        putchar("0123456789abcdef"[secret[0] & 0xF]);
    return 0;
}
