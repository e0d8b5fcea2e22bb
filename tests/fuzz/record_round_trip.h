// What the fuzzers of JSON Lines and CSV share. They run the real reading and rewriting, with a cipher that only adds
// and removes an envelope's header.
#pragma once

#include "client/kmsctl/data/field_plan.h"
#include "common/crypto/envelope.h"

static void answer(const km_request *request, km_arena *arena, km_reply *reply) {
    KM_AUTO(km_buffer) output = {0};
    if (request->op == KM_OP_ENCRYPT)
        km_envelope_put_header(&output, 1);
    km_buffer_append(&output,
                     km_span_from(request->input, request->op == KM_OP_ENCRYPT ? 0 : KM_ENVELOPE_HEADER_BYTES));
    // An envelope's body is never empty, so one byte is added.
    if (request->op == KM_OP_ENCRYPT)
        km_buffer_append_byte(&output, 0);
    else if (output.len > 0)
        km_buffer_truncate(&output, output.len - 1);
    km_span copy = km_arena_copy(arena, km_buffer_span(&output));
    *reply = (km_reply){.output = {(uint8_t *)copy.data, copy.len}};
}

// The input arrives `step` bytes at a time.
static KM_RESULT transform(km_field_plan plan, km_op op, km_span input, size_t step, km_buffer *out) {
    plan.common.op = op;
    for (size_t arrived = KM_MIN(step, input.len); input.len > 0;) {
        KM_AUTO(km_arena) arena = {0};
        km_span text = {input.data, arrived};
        km_record record;
        km_request requests[KM_MAX_FIELDS];
        km_reply replies[KM_MAX_FIELDS];
        size_t count = 0;
        KM_TRY(km_record_next(&plan.reader, &text, arrived == input.len, &arena, &record));
        if (record.raw.len == 0 && arrived == input.len)
            km_panic("the end of the input was dropped");
        KM_TRY(km_field_plan_requests(&plan, &record, &arena, requests, &count));
        for (size_t i = 0; i < count; i++)
            answer(&requests[i], &arena, &replies[i]);
        KM_TRY(km_field_plan_rewrite(&plan, &record, replies, out));
        input = km_span_from(input, record.raw.len);
        arrived = record.raw.len > 0 ? text.len : KM_MIN(2 * text.len + step, input.len);
    }
    return KM_SUCCESS;
}

// `exact` says that decrypting must give back the very bytes. Otherwise it must give the same values.
static void check_round_trip(km_field_plan plan, km_span input, bool exact) {
    KM_AUTO(km_buffer) encrypted = {0};
    KM_AUTO(km_buffer) in_pieces = {0};
    KM_AUTO(km_buffer) decrypted = {0};
    KM_AUTO(km_buffer) again = {0};
    km_code code = transform(plan, KM_OP_ENCRYPT, input, input.len, &encrypted).code;
    if (transform(plan, KM_OP_ENCRYPT, input, 1, &in_pieces).code != code ||
        !km_span_equal(km_buffer_span(&encrypted), km_buffer_span(&in_pieces)))
        km_panic("the result depends on how the input arrived");
    if (code != KM_OK)
        return;
    if (transform(plan, KM_OP_DECRYPT, km_buffer_span(&encrypted), encrypted.len, &decrypted).code != KM_OK ||
        transform(plan, KM_OP_ENCRYPT, km_buffer_span(&decrypted), decrypted.len, &again).code != KM_OK)
        km_panic("what was written cannot be read");
    if (!km_span_equal(km_buffer_span(&encrypted), km_buffer_span(&again)) ||
        (exact && !km_span_equal(input, km_buffer_span(&decrypted))))
        km_panic("decrypting did not undo encrypting");
}
