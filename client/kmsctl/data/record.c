#include "client/kmsctl/data/record.h"

#include "common/base/search.h"

km_span km_record_first_line(km_span text, bool at_end) {
    size_t len = 0;
    while (len < text.len && text.data[len] != '\n' && text.data[len] != '\r')
        len++;
    km_span rest = km_span_from(text, len);
    if (rest.len == 0 || km_span_is(rest, "\r")) // An LF may be on its way.
        return at_end ? text : (km_span){0};
    return (km_span){text.data, len + (km_span_starts_with(rest, "\r\n") ? 2 : 1)};
}

static size_t count_line_ends(km_span text) {
    size_t count = 0;
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] == '\r' || (text.data[i] == '\n' && (i == 0 || text.data[i - 1] != '\r')))
            count++;
    return count;
}

km_status km_record_next(km_record_reader *reader, km_span *text, bool at_end, km_arena *arena, km_record *out) {
    km_record record = {0};
    // Files of JSON Lines are often joined with cat, which leaves a mark in front of each part.
    bool may_have_mark = reader->column_count == 0;
    if (may_have_mark && km_span_starts_with(*text, KM_BYTE_ORDER_MARK))
        record.raw = (km_span){text->data, strlen(KM_BYTE_ORDER_MARK)};
    else if (text->len > 0)
        KM_TRY(reader->format->read(reader, *text, at_end, arena, &record));

    if ((record.raw.len > 0 ? record.raw.len : text->len) > KM_MAX_RECORD_BYTES)
        return km_fail(KM_INVALID, "the record is over the limit of %d MiB; is a closing quote or a line end missing?",
                       KM_MAX_RECORD_BYTES >> 20);
    reader->lines_read += count_line_ends(record.raw);
    *text = km_span_from(*text, record.raw.len);
    *out = record;
    return KM_SUCCESS;
}
