// CSV, parsed by libcsv. libcsv reports no offsets, so it is fed pieces that each end where a cell might. If it then
// reports a cell, that is where the cell ended.
#include <csv.h>
#include <malloc.h>
#include <strings.h>

#include "client/kmsctl/data/record.h"

#define USUAL_DELIMITERS ",;\t|"

// ---- One row

typedef struct {
    km_span raw; // Empty until the row is whole.
    km_record_value *cells;
    size_t count;
} row;

typedef struct {
    struct csv_parser parser;
    km_arena *arena;
    km_buffer cells;                // Of km_record_value.
    const uint8_t *cell, *cell_end; // The start of the present cell, and where it ends if it is reported now.
    bool ended;
} splitter;

// libcsv's buffer holds plaintext, so it is wiped.
static void release(void *memory) {
    km_wipe(memory, malloc_usable_size(memory));
    free(memory);
}

static void *grow(void *old, size_t size) {
    void *grown = km_alloc(1, size);
    if (old) {
        memcpy(grown, old, KM_MIN(size, malloc_usable_size(old)));
        release(old);
    }
    return grown;
}

// By default libcsv drops the spaces around a cell, and they would be lost.
static int is_dropped_space(unsigned char byte) {
    (void)byte;
    return false;
}

static void on_cell(void *text, size_t len, void *context) {
    splitter *self = context;
    km_record_value cell = {.kind = len > 0 ? KM_VALUE_TEXT : KM_VALUE_NULL,
                            .raw = {self->cell, (size_t)(self->cell_end - self->cell)}};
    cell.text = cell.raw.len == len ? cell.raw : km_arena_copy(self->arena, (km_span){text, len});
    km_buffer_append(&self->cells, (km_span){(const uint8_t *)&cell, sizeof cell});
    self->cell += cell.raw.len + 1;
}

static void on_row_end(int byte, void *context) {
    (void)byte;
    ((splitter *)context)->ended = true;
}

static void splitter_free(splitter *self) {
    csv_free(&self->parser);
    km_buffer_free(&self->cells);
}

// Feeds the text up to the first byte that could end a cell.
static KM_RESULT feed(splitter *self, km_span *text) {
    uint8_t delimiter = csv_get_delim(&self->parser);
    size_t len = 0;
    while (len < text->len && text->data[len] != delimiter && text->data[len] != '\n' && text->data[len] != '\r')
        len++;
    self->cell_end = text->data + len;
    len = KM_MIN(len + 1, text->len);

    // libcsv grows its buffer by a fixed step, which would take quadratic time for a large cell.
    csv_set_blk_size(&self->parser, csv_get_buffer_size(&self->parser) + len + 64);
    if (csv_parse(&self->parser, text->data, len, on_cell, on_row_end, self) != len)
        return km_fail(KM_INVALID,
                       "cell %zu has a stray quote: a cell with a quote in it must be in quotes, with "
                       "that quote doubled and nothing around them",
                       self->cells.len / sizeof(km_record_value) + 1);
    *text = km_span_from(*text, len);
    return KM_SUCCESS;
}

static KM_RESULT split_row(km_span text, uint8_t delimiter, bool at_end, km_arena *arena, row *out) {
    KM_AUTO(splitter) self = {.arena = arena, .cell = text.data};
    csv_init(&self.parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
    csv_set_delim(&self.parser, delimiter);
    csv_set_space_func(&self.parser, is_dropped_space);
    csv_set_realloc_func(&self.parser, grow);
    csv_set_free_func(&self.parser, release);

    *out = (row){0};
    km_span rest = text;
    while (rest.len > 0 && !self.ended && self.cells.len <= KM_MAX_CSV_COLUMNS * sizeof(km_record_value))
        KM_TRY(feed(&self, &rest));
    if (rest.len == 0 && !self.ended && at_end) {
        self.cell_end = text.data + text.len;
        if (csv_fini(&self.parser, on_cell, on_row_end, &self) != 0)
            return km_fail(KM_INVALID, "a cell opens a quote, and the file ends before it is closed");
    }
    size_t count = self.cells.len / sizeof(km_record_value);
    if (count > KM_MAX_CSV_COLUMNS)
        return km_fail(KM_INVALID, "the row is over the limit of %d cells", KM_MAX_CSV_COLUMNS);
    if (!self.ended)
        return KM_SUCCESS;

    size_t len = (size_t)(self.cell_end - text.data);
    km_span line_end = km_record_first_line(km_span_from(text, len), at_end);
    if (line_end.len == 0 && !at_end)
        return KM_SUCCESS;
    *out = (row){{text.data, len + line_end.len}, KM_ARENA_NEW(arena, km_record_value, count), count};
    if (count > 0)
        memcpy(out->cells, self.cells.data, self.cells.len);
    return KM_SUCCESS;
}

// Counts the cells, from that column on, that have more than white space.
static size_t count_filled(const row *cells, size_t column) {
    size_t count = 0;
    for (size_t i = column; i < cells->count; i++)
        count += km_span_trim(cells->cells[i].text).len > 0;
    return count;
}

// A spreadsheet saves an empty row as its delimiters.
static bool is_empty(const row *cells) {
    return count_filled(cells, 0) == 0;
}

// ---- The first row, which shows the delimiter and the columns

static size_t count_matches(const row *header, const char *name, bool any_case, size_t *column) {
    size_t matches = 0;
    for (size_t i = 0; i < header->count; i++) {
        km_span title = km_span_trim(header->cells[i].text);
        bool matches_loosely =
            any_case && title.len == strlen(name) && strncasecmp((const char *)title.data, name, title.len) == 0;
        if (matches_loosely || km_span_is(title, name)) {
            *column = i;
            matches++;
        }
    }
    return matches;
}

static KM_RESULT find_column(const km_record_reader *reader, const row *first, const char *name, size_t *out) {
    if (reader->has_no_header) {
        uint64_t number = 0;
        if (!km_span_to_u64(km_span_of(name), &number) || number < 1 || number > first->count)
            return km_fail(KM_NOT_FOUND, "there is no column '%.64s': with --no-header, give a number from 1 to %zu",
                           name, first->count);
        *out = (size_t)number - 1;
        return KM_SUCCESS;
    }
    size_t matches = count_matches(first, name, false, out);
    if (matches == 0)
        matches = count_matches(first, name, true, out);
    if (matches > 1)
        return km_fail(KM_INVALID, "the header has %zu columns named '%.64s'; rename all but one", matches, name);
    if (matches == 0)
        return km_fail(KM_NOT_FOUND,
                       "the header has no column '%.64s' among its %zu; if the line is no header, or is "
                       "split wrongly, see --skip-lines, --no-header and --delimiter",
                       name, first->count);
    return KM_SUCCESS;
}

// One way to split the first row.
typedef struct {
    uint8_t delimiter;
    row first;
    km_status status;
    size_t columns[KM_MAX_RECORD_NAMES];
} reading;

static KM_RESULT read_with(const km_record_reader *reader, km_span text, bool at_end, km_arena *arena, reading *out) {
    KM_TRY(split_row(text, out->delimiter, at_end, arena, &out->first));
    for (size_t i = 0; i < reader->name_count && !is_empty(&out->first); i++)
        KM_TRY(find_column(reader, &out->first, reader->names[i], &out->columns[i]));
    return KM_SUCCESS;
}

// Of readings that fail, the one with the most cells gives the most useful error.
static bool is_better(const reading *one, const reading *other) {
    if ((one->status.code == KM_OK) != (other->status.code == KM_OK))
        return one->status.code == KM_OK;
    return one->first.count > other->first.count;
}

// The delimiter is the one that gives the row all the columns that were asked for. *out stays empty if the row is not
// whole yet.
static KM_RESULT choose_reading(const km_record_reader *reader, km_span text, bool at_end, km_arena *arena,
                                reading *out) {
    km_span delimiters = reader->delimiter ? (km_span){&reader->delimiter, 1} : km_span_of(USUAL_DELIMITERS);
    reading best = {0};
    size_t that_split = 0;
    bool comma_may_be_text = false;
    for (size_t i = 0; i < delimiters.len; i++) {
        reading attempt = {.delimiter = delimiters.data[i]};
        attempt.status = read_with(reader, text, at_end, arena, &attempt);
        if (attempt.status.code == KM_OK && is_empty(&attempt.first)) {
            *out = attempt;
            return KM_SUCCESS;
        }
        if (attempt.status.code == KM_OK && attempt.first.count > 1)
            that_split++;
        // A spreadsheet that saves with another delimiter puts no quotes around a comma, as in "1,5" or "Doe, Jane".
        if (attempt.delimiter != ',' && (attempt.status.code == KM_OK || attempt.first.count > 1))
            comma_may_be_text = true;
        if (i == 0 || is_better(&attempt, &best))
            best = attempt;
    }
    bool splits_at_comma = best.status.code == KM_OK && best.delimiter == ',' && best.first.count > 1;
    if (that_split > 1 || (splits_at_comma && comma_may_be_text))
        return km_fail(KM_INVALID, "more than one delimiter fits this line; give --delimiter");
    *out = best;
    return best.status;
}

// Excel reads a line such as "sep=;" as the file's delimiter, and puts it in quotes when it saves it as a cell.
static uint8_t declared_delimiter(km_span line) {
    while (line.len > 0 && (line.data[line.len - 1] == '\n' || line.data[line.len - 1] == '\r'))
        line.len--;
    if (line.len == 7 && line.data[0] == '"' && line.data[6] == '"')
        line = (km_span){line.data + 1, 5};
    bool declares = line.len >= 5 && strncasecmp((const char *)line.data, "sep=", 4) == 0 && line.data[4] != '"';
    for (size_t i = 5; declares && i < line.len; i++)
        declares = line.data[i] == line.data[4];
    return declares && line.data[4] < 0x80 ? line.data[4] : 0;
}

static KM_RESULT check_no_nul(km_span text) {
    if (text.len > 0 && memchr(text.data, '\0', text.len))
        return km_fail(KM_INVALID, "it has NUL bytes, as a workbook does, or UTF-16 without a byte-order mark; save "
                                   "it as CSV in UTF-8");
    return KM_SUCCESS;
}

// Reads a line that comes before the data, or else only learns the columns from the first row of data.
static KM_RESULT read_top(km_record_reader *reader, km_span text, bool at_end, km_arena *arena, km_record *out) {
    km_span line = km_record_first_line(text, at_end);
    if (line.len == 0)
        return KM_SUCCESS;
    KM_TRY(check_no_nul(line));
    uint8_t declared = declared_delimiter(line);
    if (declared || reader->lines_read < reader->skip_lines) {
        if (!reader->delimiter)
            reader->delimiter = declared;
        out->raw = line;
        return KM_SUCCESS;
    }

    reading chosen;
    KM_TRY(choose_reading(reader, text, at_end, arena, &chosen));
    // A row of several lines may be one line once it is encrypted, and decrypting would then refuse the file.
    KM_TRY(check_no_nul(chosen.first.raw));
    if (!is_empty(&chosen.first)) {
        reader->delimiter = chosen.delimiter;
        reader->column_count = chosen.first.count;
        reader->header_has_one_name = !reader->has_no_header && count_filled(&chosen.first, 0) == 1;
        memcpy(reader->columns, chosen.columns, sizeof reader->columns);
    }
    if (reader->column_count == 0 || !reader->has_no_header)
        out->raw = chosen.first.raw;
    return KM_SUCCESS;
}

// Whether the row has the chosen names among other cells. A title need not show the delimiter, so all are tried.
static bool could_be_header(const km_record_reader *reader, km_span text, km_arena *arena) {
    const char *delimiters = km_arena_printf(arena, "%c" USUAL_DELIMITERS, reader->delimiter);
    for (; *delimiters; delimiters++) {
        reading attempt = {.delimiter = (uint8_t)*delimiters};
        if (read_with(reader, text, true, arena, &attempt).code == KM_OK && count_filled(&attempt.first, 0) > 1)
            return true;
    }
    return false;
}

// A title such as "card;;" reads as a header, and then the wrong column would be encrypted. The rows under it tell the
// two apart. Text to the left of the name is no sign: programs write the rows' numbers there, in a column with no name.
static KM_RESULT check_header_is_no_title(const km_record_reader *reader, const row *data, km_arena *arena) {
    if (count_filled(data, reader->columns[0] + 1) == 0 &&
        (reader->has_read_data || !could_be_header(reader, data->raw, arena)))
        return KM_SUCCESS;
    return km_fail(KM_INVALID,
                   "the header names only '%.64s', and this row has more; if that line is a title, give --skip-lines, "
                   "or else name the other columns",
                   reader->names[0]);
}

// ---- The format

static KM_RESULT read_row(km_record_reader *reader, km_span text, bool at_end, km_arena *arena, km_record *out) {
    if (reader->column_count == 0) {
        KM_TRY(read_top(reader, text, at_end, arena, out));
        if (out->raw.len > 0 || reader->column_count == 0)
            return KM_SUCCESS;
    }
    row data;
    KM_TRY(split_row(text, reader->delimiter, at_end, arena, &data));
    out->raw = data.raw;
    if (is_empty(&data))
        return KM_SUCCESS;

    // The cells of such a row may have shifted, and then the wrong one would be encrypted.
    if (data.count > reader->column_count)
        return km_fail(KM_INVALID,
                       "the row has %zu cells, and the first has %zu; put quotes around a cell that holds "
                       "the delimiter, or give --delimiter",
                       data.count, reader->column_count);
    if (reader->header_has_one_name)
        KM_TRY(check_header_is_no_title(reader, &data, arena));
    if (data.count < reader->column_count && !reader->allows_short_rows)
        return km_fail(KM_INVALID,
                       "the row has %zu cells, and the first has %zu; if it is the last ones that are left "
                       "out, add --allow-missing",
                       data.count, reader->column_count);

    reader->has_read_data = true;
    out->values = KM_ARENA_NEW(arena, km_record_value, reader->name_count);
    for (size_t i = 0; i < reader->name_count; i++)
        if (reader->columns[i] < data.count)
            out->values[i] = data.cells[reader->columns[i]];
    return KM_SUCCESS;
}

// A cell keeps its quotes, and gets them only if it needs them. So decrypting gives back the file that was encrypted.
static void put_cell(const km_record_reader *reader, const km_record_value *old, km_span text, km_buffer *out) {
    bool quoted = km_span_starts_with(old->raw, "\"") || text.len == 0;
    for (size_t i = 0; i < text.len && !quoted; i++) {
        uint8_t byte = text.data[i];
        quoted = byte == reader->delimiter || byte == '"' || byte == '\n' || byte == '\r';
    }
    if (quoted) {
        size_t room = 2 * text.len + 2;
        uint8_t *to = km_buffer_reserve(out, room);
        out->len += csv_write(to, room, text.len > 0 ? (const void *)text.data : "", text.len);
    } else {
        km_buffer_append(out, text);
    }
}

const km_record_format km_csv_format = {.value_noun = "column", .read = read_row, .put_text = put_cell};
