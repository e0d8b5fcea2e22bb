#include "client/kmsctl/data/field_plan.h"

#include "client/kmsctl/data/data_verb.h"
#include "common/base/utf8.h"
#include "common/crypto/envelope.h"
#include "common/formats/json.h"

static KM_RESULT about(const km_field_plan *plan, size_t index, km_status status) {
    if (status.code == KM_OK)
        return status;
    return km_fail(status.code, "%s '%.40s': %s", plan->reader.format->value_noun, plan->reader.names[index],
                   status.message);
}

// Unlike km_utf8_valid, this takes NUL, which JSON can hold.
static bool is_utf8(km_span text) {
    while (text.len > 0) {
        size_t len = km_utf8_char_len(text);
        if (len == 0)
            return false;
        text = km_span_from(text, len);
    }
    return true;
}

// Text in another encoding would give another plaintext, associated data or context than the same text in UTF-8.
static KM_RESULT check_encoding(km_span text) {
    return is_utf8(text) ? KM_SUCCESS : km_fail(KM_INVALID, "the value is not UTF-8; save the file as UTF-8");
}

// ---- Requests

static KM_RESULT read_input(const km_field_plan *plan, const km_record_value *value, km_arena *arena, km_span *out) {
    bool encrypts = plan->common.op == KM_OP_ENCRYPT;
    if (encrypts && plan->form == KM_VALUES_JSON) {
        *out = value->raw;
        return check_encoding(*out);
    }
    if (value->kind != KM_VALUE_TEXT)
        return km_fail(KM_INVALID, "the value is not a string%s",
                       encrypts ? "; --values json encrypts any value and keeps its type" : ", so it is no ciphertext");
    if (!encrypts)
        return km_data_parse_envelope(value->text, "ciphertext", arena, out);
    if (plan->form == KM_VALUES_TEXT) {
        *out = value->text;
        return check_encoding(*out);
    }
    KM_AUTO(km_buffer) bytes = {0};
    KM_TRY(km_base64_decode(km_span_trim(value->text), KM_BASE64, "value", &bytes));
    *out = km_arena_copy(arena, km_buffer_span(&bytes));
    return KM_SUCCESS;
}

// An empty one is refused: the ciphertext would be bound to nothing, and nobody would notice.
static KM_RESULT read_binding(const km_record_value *value, const char *what, km_span *out) {
    if (value->kind == KM_VALUE_OTHER)
        return km_fail(KM_INVALID, "the %s must be a string or a number", what);
    if (value->text.len == 0)
        return km_fail(KM_INVALID, "the %s is missing or empty", what);
    *out = value->text;
    return check_encoding(*out);
}

static bool overlap(km_span one, km_span other) {
    return one.len > 0 && other.len > 0 && one.data < other.data + other.len && other.data < one.data + one.len;
}

static KM_RESULT check_field(const km_field_plan *plan, const km_record *record, size_t index) {
    if (record->values[index].kind == KM_VALUE_MISSING && !plan->allows_missing)
        return km_fail(KM_INVALID, "it is missing; --allow-missing leaves such a record as it is");
    for (size_t other = index + 1; other < plan->reader.name_count; other++)
        if (overlap(record->values[index].raw, record->values[other].raw))
            return km_fail(KM_INVALID,
                           "it overlaps '%.40s'; a value is changed only once, and not if it is the "
                           "associated data or context",
                           plan->reader.names[other]);
    return KM_SUCCESS;
}

km_status km_field_plan_requests(const km_field_plan *plan, const km_record *record, km_arena *arena,
                                 km_request *requests, size_t *count) {
    size_t made = 0, aad = plan->aad_index, context = plan->context_index;
    for (size_t i = 0; record->values && i < plan->field_count; i++) {
        KM_TRY(about(plan, i, check_field(plan, record, i)));
        if (!km_field_has_data(&record->values[i]))
            continue;
        km_request *request = &requests[made++];
        *request = plan->common;
        KM_TRY(about(plan, i, read_input(plan, &record->values[i], arena, &request->input)));
        if (aad)
            KM_TRY(about(plan, aad, read_binding(&record->values[aad], "associated data", &request->associated_data)));
        if (context)
            KM_TRY(about(plan, context, read_binding(&record->values[context], "context", &request->context)));
    }
    *count = made;
    return KM_SUCCESS;
}

// ---- Results

static KM_RESULT put_json(km_span plaintext, km_buffer *out) {
    KM_AUTO(km_arena) arena = {0};
    const km_json *unused = NULL;
    if (km_json_parse_borrowing(plaintext, "plaintext", &arena, &unused).code != KM_OK)
        return km_fail(KM_INVALID, "the plaintext is not JSON; was it encrypted without --values json?");
    // In JSON a line end is only ever white space, and here it would end the record.
    for (size_t i = 0; i < plaintext.len; i++)
        km_buffer_append_byte(out, plaintext.data[i] == '\n' || plaintext.data[i] == '\r' ? ' ' : plaintext.data[i]);
    return KM_SUCCESS;
}

static KM_RESULT put_result(const km_field_plan *plan, const km_record_value *old, const km_reply *reply,
                            km_buffer *out) {
    KM_TRY(reply->status);
    KM_AUTO(km_buffer) encoded = {0};
    km_span text = km_secret_span(&reply->output);
    if (plan->common.op != KM_OP_DECRYPT) {
        KM_TRY(km_envelope_to_text(text, KM_BASE64, &encoded));
        text = km_buffer_span(&encoded);
    } else if (plan->form == KM_VALUES_BASE64) {
        km_base64_encode(text, KM_BASE64, &encoded);
        text = km_buffer_span(&encoded);
    } else if (!is_utf8(text)) {
        return km_fail(KM_INVALID, "the plaintext is not UTF-8; --values base64 writes any bytes");
    } else if (plan->form == KM_VALUES_JSON) {
        return put_json(text, out);
    }
    plan->reader.format->put_text(&plan->reader, old, text, out);
    return KM_SUCCESS;
}

static KM_RESULT rewrite(const km_field_plan *plan, const km_record *record, const km_reply *replies, km_buffer *out) {
    // The replies are in the order of the names, and the record may have its values in another.
    struct {
        size_t index;
        const km_reply *reply;
    } places[KM_MAX_FIELDS];
    size_t count = 0;
    for (size_t i = 0; record->values && i < plan->field_count; i++) {
        if (!km_field_has_data(&record->values[i]))
            continue;
        size_t at = count;
        for (; at > 0 && record->values[places[at - 1].index].raw.data > record->values[i].raw.data; at--)
            places[at] = places[at - 1];
        places[at].index = i;
        places[at].reply = &replies[count++];
    }

    km_span rest = record->raw;
    for (size_t i = 0; i < count; i++) {
        const km_record_value *old = &record->values[places[i].index];
        km_span before = {rest.data, (size_t)(old->raw.data - rest.data)};
        km_buffer_append(out, before);
        KM_TRY(about(plan, places[i].index, put_result(plan, old, places[i].reply, out)));
        rest = km_span_from(rest, before.len + old->raw.len);
    }
    km_buffer_append(out, rest);
    return KM_SUCCESS;
}

km_status km_field_plan_rewrite(const km_field_plan *plan, const km_record *record, const km_reply *replies,
                                km_buffer *out) {
    size_t start = out->len;
    km_status status = rewrite(plan, record, replies, out);
    if (status.code == KM_OK && plan->common.op != KM_OP_DECRYPT && out->len - start > KM_MAX_RECORD_BYTES)
        status = km_fail(KM_INVALID, "the record would grow over the limit of %d MiB, and could not be read back",
                         KM_MAX_RECORD_BYTES >> 20);
    if (status.code != KM_OK)
        km_buffer_truncate(out, start);
    return status;
}
