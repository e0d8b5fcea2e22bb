// The options with which encrypt, decrypt and rewrap work on JSON Lines and CSV.
#pragma once

#include "client/kmsctl/cli/command.h"
#include "client/kmsctl/data/field_plan.h"

// clang-format off
#define KM_FIELD_OPTIONS \
    {"field", KM_OPTION_REPEATED, "NAME", .help = "Work on this field of JSON Lines, such as card or user.card."}, \
    {"aad-field", KM_OPTION_TEXT, "NAME", .help = "With --field: the field that holds the associated data."}, \
    {"context-field", KM_OPTION_TEXT, "NAME", .help = "With --field: the field that holds the context."}, \
    {"column", KM_OPTION_REPEATED, "NAME", .help = "Work on this column of CSV."}, \
    {"aad-column", KM_OPTION_TEXT, "NAME", .help = "With --column: the column that holds the associated data."}, \
    {"context-column", KM_OPTION_TEXT, "NAME", .help = "With --column: the column that holds the context."}, \
    {"delimiter", KM_OPTION_TEXT, "CHAR|tab", .help = "With --column: the delimiter, if the header does not show it."}, \
    {"skip-lines", KM_OPTION_NUMBER, "N", .help = "With --column: copy this many lines above the header.", .min = 0}, \
    {"no-header", KM_OPTION_SWITCH, .help = "With --column: there is no header, and columns are numbers from 1."}, \
    {"allow-missing", KM_OPTION_SWITCH, .help = "Leave a record that lacks the field or column as it is."}, \
    {"in", KM_OPTION_TEXT, "FILE", .help = "With --field or --column: read this, not standard input."}, \
    {"out", KM_OPTION_TEXT, "FILE", .help = "With --field or --column: write this. It appears only when it is whole."}
#define KM_VALUES_OPTION \
    {"values", KM_OPTION_TEXT, "text|json|base64", .help = "How plaintexts stand in the field or column; text by default."}
// clang-format on

// Whether the command was given any of those options.
bool km_field_options_given(const km_cli *cli);
// The plan lives in cli->arena.
KM_RESULT km_field_options_read(km_cli *cli, km_op op, km_field_plan *out);
