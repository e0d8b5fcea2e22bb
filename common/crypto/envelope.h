// The one form of ciphertexts, signatures and MACs. As bytes: a format byte, the key version as 32 big-endian bits, and
// the body. As text: "vault:v<version>:" and the body in base64.
#pragma once

#include "common/formats/encoding.h"

enum { KM_ENVELOPE_FORMAT = 1, KM_ENVELOPE_HEADER_BYTES = 5 };

static inline void km_envelope_put_header(km_buffer *out, uint32_t version) {
    const uint8_t header[KM_ENVELOPE_HEADER_BYTES] = {KM_ENVELOPE_FORMAT, (uint8_t)(version >> 24),
                                                      (uint8_t)(version >> 16), (uint8_t)(version >> 8),
                                                      (uint8_t)version};
    km_buffer_append(out, KM_SPAN(header));
}

// `what` is "ciphertext", "signature" or "HMAC". Version 0 is refused.
KM_RESULT km_envelope_open(km_span envelope, const char *what, uint32_t *version, km_span *body);
// Both append to `out`. Text may have white space around it, and its "v0" is version 1.
KM_RESULT km_envelope_to_text(km_span envelope, km_base64_kind kind, km_buffer *out);
KM_RESULT km_envelope_from_text(km_span text, km_base64_kind kind, const char *what, km_buffer *out);
