#include "client/kmsctl/audit/archive_format.h"

#include "common/base/search.h"
#include "common/formats/json.h"
#include "common/formats/message_json.h"

#define FORMAT_NAME "keymill-audit-archive"
enum { VERSION = 1 };
// No MAC covers the first and the last line. With a further field, one could pass for a record with other readers.
enum { HEADER_FIELDS = 3, END_FIELDS = 1 };

static void end_line_with_head(const char *name, const km_audit_head *head, km_buffer *out) {
    KM_AUTO(km_arena) arena = {0};
    km_json_put_text(out, name, km_audit_head_text(head, &arena));
    km_json_end_object(out);
    km_buffer_append_byte(out, '\n');
}

void km_audit_archive_put_header(const km_audit_head *previous, km_buffer *out) {
    km_json_begin_object(out, NULL);
    km_json_put_text(out, "format", FORMAT_NAME);
    km_json_put_uint(out, "version", VERSION);
    end_line_with_head("previous", previous, out);
}

void km_audit_archive_put_record(const Pb__AuditRecord *record, km_buffer *out) {
    km_message_to_json(record, out);
    km_buffer_append_byte(out, '\n');
}

void km_audit_archive_put_end(const km_audit_head *last, km_buffer *out) {
    km_json_begin_object(out, NULL);
    end_line_with_head("end", last, out);
}

static bool read_head(const km_json *value, km_audit_head *out) {
    km_span text = km_json_string(value);
    return text.len > 0 && km_audit_head_parse(text, out).code == KM_OK;
}

static KM_RESULT parse_header(km_audit_archive_parser *parser, km_span line, km_arena *arena) {
    km_span_skip(&line, KM_BYTE_ORDER_MARK);
    const km_json *header = NULL;
    int64_t version = 0;
    if (km_json_parse(line, "header", arena, &header).code != KM_OK ||
        !km_span_is(km_json_string(km_json_get(header, "format")), FORMAT_NAME) ||
        !km_json_to_i64(km_json_get(header, "version"), &version))
        return km_fail(KM_INVALID,
                       "it is not an archive as 'kmsctl audit archive' writes it, in UTF-8 and not compressed");
    if (version != VERSION)
        return km_fail(KM_UNSUPPORTED, "it has version %lld; use a newer kmsctl", (long long)version);
    if (header->count != HEADER_FIELDS || !read_head(km_json_get(header, "previous"), &parser->previous))
        return km_fail(KM_DATA_LOSS, "its header was edited");

    parser->last = parser->previous;
    parser->begun = true;
    return KM_SUCCESS;
}

static KM_RESULT parse_record(km_audit_archive_parser *parser, km_span line, km_arena *arena, Pb__AuditRecord **out) {
    KM_AUTO(km_buffer) encoded = {0};
    Pb__AuditRecord *record = NULL;
    KM_TRY(km_message_from_json(&pb__audit_record__descriptor, line, &encoded));
    KM_TRY(km_unpack_strict(&pb__audit_record__descriptor, km_buffer_span(&encoded), arena, &record));

    unsigned long long expected = (unsigned long long)parser->last.sequence + 1;
    if (record->sequence != expected)
        return km_fail(KM_DATA_LOSS, "record %llu is missing or out of order: %llu stands in its place", expected,
                       (unsigned long long)record->sequence);
    KM_TRY(km_audit_head_of(record, &parser->last));
    *out = record;
    return KM_SUCCESS;
}

km_status km_audit_archive_parse_line(km_audit_archive_parser *parser, km_span line, km_arena *arena,
                                      Pb__AuditRecord **record) {
    *record = NULL;
    line = km_span_trim(line);
    if (line.len == 0)
        return KM_SUCCESS;
    if (!parser->begun)
        return parse_header(parser, line, arena);
    if (parser->ended)
        return km_fail(KM_DATA_LOSS, "it goes on after its end; keep each archive in a file of its own");

    KM_AUTO(km_arena) scratch = {0};
    const km_json *object = NULL;
    KM_TRY(km_json_parse(line, "record", &scratch, &object));
    const km_json *end_text = km_json_get(object, "end");
    if (!end_text)
        return parse_record(parser, line, arena, record);

    if (object->count != END_FIELDS)
        return km_fail(KM_DATA_LOSS, "its end was edited");
    km_audit_head end;
    if (!read_head(end_text, &end) || !km_audit_head_equal(&end, &parser->last) ||
        end.sequence == parser->previous.sequence)
        return km_fail(KM_DATA_LOSS, "its end does not name the record before it, so records are missing or edited");
    parser->ended = true;
    return KM_SUCCESS;
}

km_status km_audit_archive_parse_end(const km_audit_archive_parser *parser) {
    if (!parser->begun)
        return km_fail(KM_INVALID, "it is empty");
    if (!parser->ended)
        return km_fail(KM_DATA_LOSS, "it was cut short after record %lld", (long long)parser->last.sequence);
    return KM_SUCCESS;
}
