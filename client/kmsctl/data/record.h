// Finding chosen values in the records of a JSON Lines or CSV file. A value is found together with its place, so that
// it can be replaced while every other byte stays. No error quotes the file, which holds plaintext.
#pragma once

#include "common/base/arena.h"
#include "common/base/buffer.h"

enum { KM_MAX_RECORD_BYTES = 16 << 20, KM_MAX_CSV_COLUMNS = 16384 };

typedef enum {
    KM_VALUE_MISSING, // The object has no such member, or the row ends before that column.
    KM_VALUE_NULL,    // JSON's null, or an empty cell.
    KM_VALUE_TEXT,
    KM_VALUE_NUMBER,
    KM_VALUE_OTHER, // true, false, an array or an object.
} km_value_kind;

typedef struct {
    km_value_kind kind;
    km_span raw;  // As it stands in the record, with its quotes.
    km_span text; // Without quotes and escapes. A number is as it was written.
} km_record_value;

typedef struct {
    km_span raw;             // With its line end.
    km_record_value *values; // One for each name. NULL if the record holds no data: a header, or an empty line.
} km_record;

typedef struct km_record_reader km_record_reader;

typedef struct {
    const char *value_noun; // "field" or "column".
    // Reads the record that the text begins with. out->raw stays empty if the text does not hold all of it yet.
    KM_RESULT (*read)(km_record_reader *reader, km_span text, bool at_end, km_arena *arena, km_record *out);
    // Appends what stands for `text` in the place of `old`.
    void (*put_text)(const km_record_reader *reader, const km_record_value *old, km_span text, km_buffer *out);
} km_record_format;

extern const km_record_format km_jsonl_format, km_csv_format;

enum { KM_MAX_RECORD_NAMES = 66 };

// Set the fields above the blank line, and zero the others.
struct km_record_reader {
    const km_record_format *format;
    const char *const *names; // Of members, with dots between the levels; or of columns.
    size_t name_count;
    uint8_t delimiter;      // For CSV. If it is 0, the first row shows it.
    size_t skip_lines;      // For CSV: lines at the top that are not part of the table.
    bool has_no_header;     // For CSV: the names are the numbers of columns, from 1.
    bool allows_short_rows; // For CSV.

    size_t lines_read;
    size_t column_count; // 0 until the first row has been read.
    size_t columns[KM_MAX_RECORD_NAMES];
    bool header_has_one_name; // So it may be a title above the real header.
    bool has_read_data;
};

// Takes the next record from UTF-8 text. out->raw is empty if there is no whole one; `at_end` says that no more text
// will come. The record borrows from the text and the arena. A failure is about the line after reader->lines_read.
KM_RESULT km_record_next(km_record_reader *reader, km_span *text, bool at_end, km_arena *arena, km_record *out);

// For the formats: the first line with its LF, CRLF or CR, or nothing if its end has not come yet.
km_span km_record_first_line(km_span text, bool at_end);
