#include "client/kmsctl/commands/command_table.h"

// Each is defined in a file of commands/.
extern const km_command km_data_commands[];
extern const km_command km_file_commands[];
extern const km_command km_jwt_commands[];
extern const km_command km_key_commands[];
extern const km_command km_key_search_commands[];
extern const km_command km_key_state_commands[];
extern const km_command km_key_material_commands[];
extern const km_command km_key_certificate_commands[];
extern const km_command km_migrate_commands[];
extern const km_command km_namespace_commands[];
extern const km_command km_policy_commands[];
extern const km_command km_access_commands[];
extern const km_command km_token_commands[];
extern const km_command km_issuer_commands[];
extern const km_command km_role_commands[];
extern const km_command km_login_commands[];
extern const km_command km_role_secret_commands[];
extern const km_command km_apply_commands[];
extern const km_command km_cluster_commands[];
extern const km_command km_certificate_commands[];
extern const km_command km_certificate_offline_commands[];
extern const km_command km_top_commands[];
extern const km_command km_card_commands[];
extern const km_command km_audit_commands[];
extern const km_command km_audit_verify_commands[];
extern const km_command km_audit_archive_commands[];
extern const km_command km_audit_usage_commands[];
extern const km_command km_init_commands[];
extern const km_command km_pki_commands[];
extern const km_command km_hsm_commands[];
extern const km_command km_backup_commands[];
extern const km_command km_root_key_commands[];
extern const km_command km_cluster_keys_commands[];
extern const km_command km_doctor_commands[];
extern const km_command km_key_reindex_commands[];
extern const km_command km_dev_commands[];
extern const km_command km_completion_commands[];
extern const km_command km_manual_commands[];

const km_command_group km_command_groups[] = {
    {"Operations on data", km_data_commands},
    {"Operations on data", km_file_commands},
    {"Operations on data", km_jwt_commands},
    {"Keys", km_key_commands},
    {"Keys", km_key_search_commands},
    {"Keys", km_key_state_commands},
    {"Keys", km_key_material_commands},
    {"Keys", km_key_certificate_commands},
    {"Keys", km_migrate_commands},
    {"Access", km_namespace_commands},
    {"Access", km_policy_commands},
    {"Access", km_access_commands},
    {"Access", km_token_commands},
    {"Access", km_issuer_commands},
    {"Access", km_role_commands},
    {"Access", km_login_commands},
    {"Access", km_role_secret_commands},
    {"Keys and access as code", km_apply_commands},
    {"The running cluster", km_cluster_commands},
    {"The running cluster", km_certificate_commands},
    {"The running cluster", km_top_commands},
    {"The running cluster", km_card_commands},
    {"The running cluster", km_audit_commands},
    {"The running cluster", km_audit_verify_commands},
    {"The running cluster", km_audit_archive_commands},
    {"The running cluster", km_audit_usage_commands},
    {"Setting up and recovery", km_init_commands},
    {"Setting up and recovery", km_pki_commands},
    {"Setting up and recovery", km_hsm_commands},
    {"Setting up and recovery", km_backup_commands},
    {"Setting up and recovery", km_root_key_commands},
    {"Setting up and recovery", km_cluster_keys_commands},
    {"Setting up and recovery", km_certificate_offline_commands},
    {"Setting up and recovery", km_doctor_commands},
    {"Setting up and recovery", km_key_reindex_commands},
    {"On this machine", km_dev_commands},
    {"On this machine", km_completion_commands},
    {"On this machine", km_manual_commands},
    {0},
};

static const km_option json_options[] = {
    {"json", KM_OPTION_SWITCH, .help = "Print one JSON object."},
    {0},
};

static const km_option confirmation_options[] = {
    {"yes", KM_OPTION_SWITCH, .help = "Go on without asking."},
    {0},
};

static const km_option offline_options[] = {
    {"database-url", KM_OPTION_TEXT, "URL", .help = "PostgreSQL, as libpq names it.", .required = true,
     .from_environment = true, .secret = true},
    {"root-key", KM_OPTION_REPEATED, "KEY", .help = "A root key's file, its pkcs11: URI, or one of its shares.",
     .from_environment = true},
    {0},
};

static const struct {
    unsigned trait;
    const km_option *options;
} trait_options[] = {
    {KM_CLI_OFFLINE, offline_options},
    {KM_CLI_CONFIRMS, confirmation_options},
    {KM_CLI_JSON, json_options},
    {KM_CLI_CONNECTS, km_client_options},
};

const km_command *km_command_next(const km_command *command) {
    bool passed = !command;
    for (const km_command_group *group = km_command_groups; group->title; group++)
        for (const km_command *row = group->commands; row->name; row++) {
            if (passed)
                return row;
            passed = row == command;
        }
    return NULL;
}

size_t km_command_shared_words(const km_command *command, const char *const *words, km_span *rest) {
    size_t count = 0;
    for (*rest = km_span_of(command->name); rest->len > 0 && words[count]; count++) {
        km_span after = *rest;
        if (!km_span_is(km_span_split(&after, ' '), words[count]))
            break;
        *rest = after;
    }
    return count;
}

const km_command *km_command_find(const char *const *words, size_t *depth) {
    const km_command *found = NULL;
    size_t found_depth = 0, deepest = 0;
    for (const km_command *command = km_command_next(NULL); command; command = km_command_next(command)) {
        km_span rest;
        size_t shared = km_command_shared_words(command, words, &rest);
        deepest = KM_MAX(deepest, shared);
        if (rest.len == 0 && shared > found_depth) {
            found = command;
            found_depth = shared;
        }
    }
    *depth = found ? found_depth : deepest;
    return found;
}

km_command_line km_command_describe(const km_command *command, km_arena *arena) {
    const km_option **tables = KM_ARENA_NEW(arena, const km_option *, KM_COUNT(trait_options) + 2);
    size_t count = 0;
    if (command->options)
        tables[count++] = command->options;
    for (size_t i = 0; i < KM_COUNT(trait_options); i++)
        if (command->traits & trait_options[i].trait)
            tables[count++] = trait_options[i].options;
    return (km_command_line){
        .name = km_arena_printf(arena, "kmsctl %s", command->name),
        .summary = command->summary,
        .operands = command->operands,
        .min_operands = command->min_operands,
        .max_operands = command->max_operands,
        .example = command->example,
        .tables = tables,
    };
}
