// What the verbs on data share: their options as a request, and a reply as output.
#pragma once

#include "client/kmsctl/cli/command.h"

typedef enum {
    KM_FORM_NONE,
    KM_FORM_BYTES,
    KM_FORM_ENVELOPE,
    KM_FORM_VERDICT,
    KM_FORM_PUBLIC_KEY,
    KM_FORM_SECRET
} km_data_form;

typedef struct {
    km_op op;
    km_data_form input, output;
    const char *output_name; // In JSON.
    const char *extra_name;  // In JSON, if a reply may have a second output.
    const char *proof;       // For a verification: "signature" or "hmac", which is also its option.
} km_data_verb;

#define KM_AAD_OPTION \
    { "aad-file", KM_OPTION_TEXT, "FILE", .help = "Associated data: not encrypted, but needed to decrypt." }
#define KM_CONTEXT_OPTIONS                                                               \
    {"context", KM_OPTION_TEXT, "TEXT", .help = "The context, for a derived key."}, {    \
        "context-file", KM_OPTION_TEXT, "FILE", .help = "The context as a file's bytes." \
    }
#define KM_KEY_VERSION_OPTION(text) \
    { "key-version", KM_OPTION_NUMBER, "N", .help = (text), .min = 1, .max = UINT32_MAX }

// A file's bytes, in cli->arena.
KM_RESULT km_data_read_file(km_cli *cli, const char *path, size_t max_bytes, km_span *out);
// Fills in the key, and whichever of the options of a request the command has and was given.
KM_RESULT km_data_request_from_options(km_cli *cli, km_request *request);
// A ciphertext, signature or HMAC from its text, in the arena.
KM_RESULT km_data_parse_envelope(km_span text, const char *what, km_arena *arena, km_span *out);
// Both append the output of a good reply: as one line without its end, and as members of a JSON object.
KM_RESULT km_data_reply_text(const km_data_verb *verb, const km_reply *reply, km_buffer *out);
KM_RESULT km_data_reply_json(const km_data_verb *verb, const km_reply *reply, km_buffer *out);
// The reply's status, with a wrong signature or HMAC as a failure.
KM_RESULT km_data_reply_status(const km_data_verb *verb, const km_reply *reply);

// Runs the request once for each line of standard input, and prints a line for each.
KM_RESULT km_data_run_batch(km_cli *cli, const km_data_verb *verb, const km_request *common);
// Runs the operation on fields of JSON Lines or columns of CSV, as the options of field_options.h say.
KM_RESULT km_data_run_fields(km_cli *cli, km_op op);
