#include "client/kmsctl/command_table.h"

// Each is defined in a file of commands/.
extern const km_command km_data_commands[];
extern const km_command km_file_commands[];
extern const km_command km_key_commands[];
extern const km_command km_key_material_commands[];
extern const km_command km_access_commands[];
extern const km_command km_migrate_commands[];
extern const km_command km_role_commands[];
extern const km_command km_pki_commands[];
extern const km_command km_cluster_commands[];
extern const km_command km_top_commands[];
extern const km_command km_card_commands[];
extern const km_command km_audit_commands[];
extern const km_command km_card_commands[];
extern const km_command km_audit_usage_commands[];
extern const km_command km_init_commands[];
extern const km_command km_backup_commands[];
extern const km_command km_root_key_commands[];
extern const km_command km_doctor_commands[];
extern const km_command km_dev_commands[];

const km_command_group km_command_groups[] = {
    {"Operations on data", km_data_commands},
    {"Files of any size", km_file_commands},
    {"Keys", km_key_commands},
    {"Key material", km_key_material_commands},
    {"Access", km_access_commands},
    {"Moving in", km_migrate_commands},
    {"Service identity", km_role_commands},
    {"Certificates", km_pki_commands},
    {"The cluster", km_cluster_commands},
    {"Watching it", km_top_commands},
    {"Cards", km_card_commands},
    {"Audit", km_audit_commands},
    {"Cards", km_card_commands},
    {"Audit", km_audit_usage_commands},
    {"Setting up", km_init_commands},
    {"Backups", km_backup_commands},
    {"Root keys", km_root_key_commands},
    {"Checking", km_doctor_commands},
    {"A cluster on this machine", km_dev_commands},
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
    {"root-key", KM_OPTION_REPEATED, "KEY", .help = "A root key's file, or its pkcs11: URI.", .from_environment = true},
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
