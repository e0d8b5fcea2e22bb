// The two XDR types (RFC 4506) that the card uses: 32-bit numbers, and byte strings padded to a multiple of four.
#pragma once

#include "common/base/buffer.h"

// Numbers are appended with km_buffer_append_u32.
void km_xdr_put_bytes(km_buffer *out, km_span bytes);

// Once the input has run out, `cut_short` stays set and every read gives 0 or nothing. So a parser reads all of its
// fields and checks once.
typedef struct {
    km_span rest;
    bool cut_short;
} km_xdr;

uint32_t km_xdr_number(km_xdr *in);
km_span km_xdr_bytes(km_xdr *in);
// The bytes and padding of a string whose length has been read.
km_span km_xdr_body(km_xdr *in, uint32_t len);
