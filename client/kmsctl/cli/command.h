// What a kmsctl command is, and what it is given. A noun is a file in commands/ and a row in command_table.c.
#pragma once

#include "client/kmsctl/cli/saved_login.h"
#include "client/lib/client_options.h"
#include "client/lib/rpc.h"
#include "common/options/options.h"

// One run of one command.
typedef struct {
    km_options *options;
    const km_option *own_options;
    km_arena arena;             // Wiped and freed when the command ends.
    km_client *client;          // Opened by km_cli_connect.
    bool misused;               // Set by km_cli_misuse.
    km_status damage;           // What the command worked around. It is printed at the end, and gives exit status 1.
    km_saved_login saved_login; // Has a token if the client uses it.
} km_cli;

// Each trait brings its options.
enum {
    KM_CLI_CONNECTS = 1, // --addr, --token-file, --namespace, --role, TLS files and --timeout.
    KM_CLI_JSON = 2,     // --json
    KM_CLI_CONFIRMS = 4, // --yes
    KM_CLI_OFFLINE = 8,  // KEYMILL_DATABASE_URL or --database-url-file, and the repeated --root-key.
    KM_CLI_HIDDEN = 16,  // Left out of the help, the man pages and completion.
    KM_CLI_RPC = KM_CLI_CONNECTS | KM_CLI_JSON,
};

// A table of these ends with {0}.
typedef struct {
    const char *name;     // "key create", or "encrypt".
    const char *summary;  // One sentence.
    const char *operands; // For the usage line: "NAME".
    size_t min_operands, max_operands;
    const char *example;
    unsigned traits;
    const km_option *options; // Its own. May be NULL.
    // A failure is printed on standard error and gives exit status 1, or 2 after km_cli_misuse.
    KM_RESULT (*run)(km_cli *cli);
} km_command;

// NULL past the last.
const char *km_cli_operand(const km_cli *cli, size_t index);
// For code that serves several commands: whether this one has the option, and it was given.
bool km_cli_given(const km_cli *cli, const char *option);
// A failure that is wrong usage.
#define km_cli_misuse(cli, ...) ((cli)->misused = true, km_fail(KM_INVALID, __VA_ARGS__))
// The place of an option's value among `choices`, which ends with NULL. An option without a value gives 0.
KM_RESULT km_cli_choice(km_cli *cli, const char *option, const char *const *choices, size_t *out);
// A text option in the form of a protobuf field: "" if it has no value.
const char *km_cli_text(const km_cli *cli, const char *option);
// A list option in the form of a repeated protobuf field.
void km_cli_strings(const km_cli *cli, const char *option, const char ***out, size_t *count);
// A duration option in whole seconds, rounded up.
uint64_t km_cli_seconds(const km_cli *cli, const char *option);

// The connection options as libkeymill takes them. Open clients with the next two, which know of logins.
km_client_config km_cli_client_config(const km_cli *cli);
// Sets cli->client, unless it is set. With no other credential, it uses the saved login.
KM_RESULT km_cli_connect(km_cli *cli);
// A further client that has the same token and works in another namespace. The caller frees it.
KM_RESULT km_cli_connect_in(km_cli *cli, const char *namespace, km_client **out);
// For a command's failure: if the cause is that the saved login has ended, says so in its place.
KM_RESULT km_cli_explain_failure(km_cli *cli, km_status status);
// Prints it, with what else to look at if no coordinator answered.
void km_cli_report_failure(const km_status *failure);
// Revokes the tokens that the command logged in for, and frees cli->client.
void km_cli_disconnect(km_cli *cli);
// Connects and calls. `response` is the address of a pointer; the response lives in cli->arena.
KM_RESULT km_cli_call(km_cli *cli, km_method_id method, const void *request, void *response);

// Succeeds with --yes, or when the person at the terminal agrees. The text says what is about to happen.
KM_RESULT km_cli_confirm(km_cli *cli, const char *format, ...) __attribute__((format(printf, 2, 3)));
