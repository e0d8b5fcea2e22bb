// Options from flags, the environment and a config file, in that order of precedence. The option "max-queue" is the
// flag --max-queue, the variable KEYMILL_MAX_QUEUE, and the line "max-queue = 100" in the file that --config names.
#pragma once

#include "common/base/status.h"

typedef enum {
    KM_OPTION_TEXT,
    KM_OPTION_SWITCH,   // --name, --no-name or --name=true|false.
    KM_OPTION_NUMBER,   // Whole, within min and max.
    KM_OPTION_BYTES,    // A number that may end in KiB, MiB or GiB.
    KM_OPTION_DURATION, // "90", "250ms", "1h30m" or "30d". It reads as milliseconds, as do min and max.
    KM_OPTION_LIST,     // Repeated, or separated by commas.
    KM_OPTION_REPEATED, // Repeated; a comma is part of the value.
} km_option_kind;

// A table of these ends with {0}.
typedef struct {
    const char *name;
    km_option_kind kind;
    const char *value_name; // For the help: "FILE".
    const char *fallback;   // The default, as a user would write it. NULL for none.
    const char *help;
    int64_t min, max; // max 0 sets no upper bound.
    bool required;
    bool from_environment; // For a command that is no server: this option still has its variable.
    bool secret;           // Never a flag, which ps would show; --NAME-file reads it from a file instead.
} km_option;

typedef struct {
    const char *name; // "kmsctl key create"
    const char *summary;
    const char *operands; // For the usage line: "NAME".
    size_t min_operands, max_operands;
    const char *example;
    const km_option *const *tables; // Ends with NULL.
    bool is_server;                 // Every option has its variable, and --config is there.
} km_command_line;

typedef struct km_options km_options;

// argv[0] is skipped. --help and --version print and exit 0. A mistake prints its cause and exits 2.
km_options *km_options_parse_or_exit(const km_command_line *command, int argc, char **argv)
    __attribute__((returns_nonnull));
// The same without printing or exiting.
KM_RESULT km_options_parse(const km_command_line *command, int argc, char **argv, km_options **out);
void km_options_free(km_options **options);

// Values live as long as the options. Asking for a name that no table has is a bug, and panics. So that
// tests/unit/test_option_reads.py can check the name and its kind, write it as a string, here or in a wrapper's caller.
bool km_options_given(const km_options *options, const char *name);
// NULL if it has neither a value nor a default.
const char *km_options_text(const km_options *options, const char *name);
// The file that a secret was read from. NULL if it came another way.
const char *km_options_file(const km_options *options, const char *name);
bool km_options_switch(const km_options *options, const char *name);
// For numbers, bytes and durations. 0 if it has neither a value nor a default.
int64_t km_options_number(const km_options *options, const char *name);
// Both end with NULL.
const char *const *km_options_list(const km_options *options, const char *name);
const char *const *km_options_operands(const km_options *options);
