// What commands print: data on standard output, messages on standard error. Text from the cluster goes through
// these functions, which keep control characters away from the terminal.
#pragma once

#include "client/kmsctl/cli/command.h"

// A line on standard error.
void km_cli_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
// Bytes on standard output. A failure to write is reported when the command ends.
void km_cli_write(km_span bytes);
// The same, and a newline.
void km_cli_write_line(km_span text);

bool km_cli_wants_json(const km_cli *cli);
// With --json, prints the protobuf message as one object and returns true: `if (!km_cli_json(cli, response)) ...`.
bool km_cli_json(const km_cli *cli, const void *message);
// With --json, prints the message; without, says the sentence.
void km_cli_done(const km_cli *cli, const void *message, const char *format, ...) __attribute__((format(printf, 3, 4)));

// Columns that line up. Start with {0}.
typedef struct {
    km_buffer rows;
} km_table;

enum { KM_TABLE_MAX_COLUMNS = 16 };

// km_table_row(&table, "NAME", "TYPE"). An empty cell shows as "-".
#define km_table_row(table, ...) km_table_add(table, (const char *const[]){__VA_ARGS__, NULL})
void km_table_add(km_table *table, const char *const *cells);
// Prints the rows and forgets them.
void km_table_print(km_table *table);
void km_table_free(km_table *table);

// Cells, which live in cli->arena.
const char *km_cli_number(km_cli *cli, uint64_t number);
// "2025-01-31 09:30:00 UTC", or "" for 0.
const char *km_cli_time(km_cli *cli, int64_t unix_seconds);
// "1d12h", or "" for 0.
const char *km_cli_duration(km_cli *cli, uint64_t seconds);
// "1.5 MiB"
const char *km_cli_size(km_cli *cli, uint64_t bytes);
const char *km_cli_hex(km_cli *cli, km_span bytes);
// "a, b, c"
const char *km_cli_join(km_cli *cli, const char *const *words, size_t count);

static inline const char *km_cli_yes_no(bool value) {
    return value ? "yes" : "no";
}
