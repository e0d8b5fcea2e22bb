#include "client/kmsctl/cli/output.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "client/kmsctl/cli/name_list.h"
#include "common/base/utf8.h"
#include "common/formats/duration.h"
#include "common/formats/encoding.h"
#include "common/formats/message_json.h"

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments) {
    char line[8192];
    vsnprintf(line, sizeof line, format, arguments);
    km_utf8_make_printable(line);
    fflush(stdout);
    fprintf(stderr, "%s\n", line);
}

void km_cli_say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void km_cli_write(km_span bytes) {
    if (bytes.len > 0)
        fwrite(bytes.data, 1, bytes.len, stdout);
}

void km_cli_write_line(km_span text) {
    km_cli_write(text);
    putchar('\n');
}

bool km_cli_wants_json(const km_cli *cli) {
    return km_options_switch(cli->options, "json");
}

bool km_cli_json(const km_cli *cli, const void *message) {
    if (!km_cli_wants_json(cli))
        return false;
    KM_AUTO(km_buffer) text = {0};
    km_message_to_json(message, &text);
    km_cli_write_line(km_buffer_span(&text));
    return true;
}

void km_cli_done(const km_cli *cli, const void *message, const char *format, ...) {
    if (km_cli_json(cli, message))
        return;
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

// Cells hold no control characters, so tabs and newlines can separate them.
void km_table_add(km_table *table, const char *const *cells) {
    for (size_t i = 0; cells[i]; i++) {
        if (i == KM_TABLE_MAX_COLUMNS)
            km_panic("a table has too many columns");
        KM_AUTO(km_secret) cell = km_secret_copy(km_span_of(*cells[i] ? cells[i] : "-"));
        km_utf8_make_printable((char *)cell.data);
        km_buffer_printf(&table->rows, "%s%c", (char *)cell.data, cells[i + 1] ? '\t' : '\n');
    }
}

static size_t character_count(km_span text) {
    size_t count = 0;
    for (size_t i = 0; i < text.len; i++) {
        bool is_continuation_byte = (text.data[i] & 0xC0) == 0x80;
        if (!is_continuation_byte)
            count++;
    }
    return count;
}

void km_table_print(km_table *table) {
    size_t widths[KM_TABLE_MAX_COLUMNS] = {0};
    for (km_span rows = km_buffer_span(&table->rows); rows.len > 0;) {
        km_span row = km_span_split(&rows, '\n');
        for (size_t column = 0; row.len > 0; column++) {
            size_t width = character_count(km_span_split(&row, '\t'));
            widths[column] = KM_MAX(widths[column], width);
        }
    }
    for (km_span rows = km_buffer_span(&table->rows); rows.len > 0;) {
        km_span row = km_span_split(&rows, '\n');
        for (size_t column = 0; row.len > 0; column++) {
            km_span cell = km_span_split(&row, '\t');
            km_cli_write(cell);
            if (row.len > 0)
                printf("%*s", (int)(widths[column] - character_count(cell) + 2), "");
        }
        putchar('\n');
    }
    km_buffer_truncate(&table->rows, 0);
}

void km_table_free(km_table *table) {
    km_buffer_free(&table->rows);
}

const char *km_cli_number(km_cli *cli, uint64_t number) {
    return km_arena_printf(&cli->arena, "%" PRIu64, number);
}

const char *km_cli_time(km_cli *cli, int64_t unix_seconds) {
    struct tm parts;
    char text[48];
    time_t when = unix_seconds;
    if (when == 0 || !gmtime_r(&when, &parts) || strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S UTC", &parts) == 0)
        return "";
    return km_arena_text(&cli->arena, km_span_of(text));
}

const char *km_cli_duration(km_cli *cli, uint64_t seconds) {
    KM_AUTO(km_buffer) text = {0};
    km_duration_print(seconds, &text);
    return km_arena_text(&cli->arena, km_buffer_span(&text));
}

const char *km_cli_size(km_cli *cli, uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    while (unit + 1 < KM_COUNT(units) && bytes >> (10 * (unit + 1)))
        unit++;
    int decimals = unit > 0 ? 1 : 0;
    return km_arena_printf(&cli->arena, "%.*f %s", decimals, (double)bytes / (double)(UINT64_C(1) << (10 * unit)),
                           units[unit]);
}

const char *km_cli_hex(km_cli *cli, km_span bytes) {
    return km_hex_text(bytes, &cli->arena);
}

const char *km_cli_join(km_cli *cli, const char *const *words, size_t count) {
    return km_name_list_join(&(km_name_list){.names = (const char **)words, .count = count}, &cli->arena);
}
