#include "client/kmsctl/cli/key_tables.h"

#include "client/kmsctl/cli/name_list.h"

const char *km_key_state_name(Pb__KeyState state) {
    static const char *const names[] = {"", "enabled", "disabled", "deleted", "destroyed"};
    return (size_t)state < KM_COUNT(names) ? names[state] : "unknown";
}

static const char *labels_text(km_cli *cli, const Pb__Key *key) {
    const char **labels = KM_ARENA_NEW(&cli->arena, const char *, key->n_labels);
    for (size_t i = 0; i < key->n_labels; i++)
        labels[i] = km_arena_printf(&cli->arena, "%s=%s", key->labels[i]->key, key->labels[i]->value);
    return km_cli_join(cli, labels, key->n_labels);
}

// ---- One key

static void add_row_unless_empty(km_cli *cli, km_table *table, const char *title, const km_name_list *words) {
    if (words->count > 0)
        km_table_row(table, title, km_name_list_join(words, &cli->arena));
}

static void print_settings(km_cli *cli, const Pb__Key *key) {
    km_name_list public_only = {0}, certified = {0};
    for (size_t i = 0; i < key->n_versions; i++) {
        const Pb__KeyVersion *version = key->versions[i];
        if (version->public_only)
            km_name_list_append(&public_only, &cli->arena, km_cli_number(cli, version->number));
        if (*version->certificate_chain_pem)
            km_name_list_append(&certified, &cli->arena, km_cli_number(cli, version->number));
    }

    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "name", key->name);
    km_table_row(&table, "id", key->id);
    km_table_row(&table, "type", key->type);
    if (key->size_bytes)
        km_table_row(&table, "size", km_cli_size(cli, key->size_bytes));
    km_table_row(&table, "state", km_key_state_name(key->state));
    km_table_row(&table, "backend", key->backend);
    if (*key->group)
        km_table_row(&table, "group", key->group);
    km_table_row(&table, "created", km_cli_time(cli, key->create_time));
    km_table_row(&table, "last used", km_cli_time(cli, key->last_use_time));
    km_table_row(&table, "derived", km_cli_yes_no(key->derived));
    if (key->convergent)
        km_table_row(&table, "convergent", km_cli_yes_no(true));
    add_row_unless_empty(cli, &table, "public-only versions", &public_only);
    km_table_row(&table, "exportable", km_cli_yes_no(key->exportable));
    km_table_row(&table, "imported", km_cli_yes_no(key->imported));
    km_table_row(&table, "rotation allowed", km_cli_yes_no(key->rotation_allowed));
    km_table_row(&table, "rotation period", km_cli_duration(cli, key->rotation_period_seconds));
    km_table_row(&table, "deletion allowed", km_cli_yes_no(key->deletion_allowed));
    km_table_row(&table, "published", km_cli_yes_no(key->published));
    km_table_row(&table, "primary version", km_cli_number(cli, key->primary_version));
    if (key->promote_time)
        km_table_row(&table, "announced version",
                     km_arena_printf(&cli->arena, "%u, primary at %s", key->latest_version,
                                     km_cli_time(cli, key->promote_time)));
    km_table_row(&table, "min decryption version", km_cli_number(cli, key->min_decryption_version));
    km_table_row(&table, "min encryption version", km_cli_number(cli, key->min_encryption_version));
    add_row_unless_empty(cli, &table, "certified versions", &certified);
    km_table_row(&table, "labels", labels_text(cli, key));
    km_table_print(&table);
}

static void print_trims(km_cli *cli, const Pb__Key *key) {
    km_cli_write_line((km_span){0});
    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "TRIMMED VERSIONS", "CAN BE BROUGHT BACK UNTIL");
    for (size_t i = 0; i < key->n_trims; i++) {
        const Pb__KeyTrim *trim = key->trims[i];
        const char *numbers = km_cli_number(cli, trim->first_version);
        if (trim->last_version > trim->first_version)
            numbers = km_arena_printf(&cli->arena, "%s to %u", numbers, trim->last_version);
        km_table_row(&table, numbers, km_cli_time(cli, trim->destroy_time));
    }
    km_table_print(&table);
}

void km_key_print(km_cli *cli, const Pb__Key *key) {
    print_settings(cli, key);
    km_cli_write_line((km_span){0});
    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "VERSION", "CREATED", "ENCRYPTIONS AT MOST", "LAST USED");
    for (size_t i = 0; i < key->n_versions; i++) {
        const Pb__KeyVersion *version = key->versions[i];
        km_table_row(&table, km_cli_number(cli, version->number), km_cli_time(cli, version->create_time),
                     version->encryptions ? km_cli_number(cli, version->encryptions) : "",
                     km_cli_time(cli, version->last_use_time));
    }
    km_table_print(&table);
    if (key->n_trims > 0)
        print_trims(cli, key);
}

// ---- Listings

static void add_key(km_cli *cli, km_table *table, const void *item) {
    const Pb__Key *key = item;
    km_table_row(table, key->name, key->type, key->backend, km_key_state_name(key->state),
                 km_cli_number(cli, key->primary_version), labels_text(cli, key));
}

static void add_deleted_key(km_cli *cli, km_table *table, const void *item) {
    const Pb__Key *key = item;
    km_table_row(table, key->name, key->type, km_key_state_name(key->state), key->id,
                 km_cli_time(cli, key->destroy_time));
}

static void add_unused_key(km_cli *cli, km_table *table, const void *item) {
    const Pb__Key *key = item;
    km_table_row(table, key->name, key->type, km_key_state_name(key->state), km_cli_time(cli, key->create_time),
                 km_cli_time(cli, key->last_use_time), labels_text(cli, key));
}

km_listing km_key_listing(const Pb__ListKeysRequest *request) {
    static const char *const headings[] = {"NAME", "TYPE", "BACKEND", "STATE", "VERSION", "LABELS", NULL};
    static const char *const deleted_headings[] = {"NAME", "TYPE", "STATE", "ID", "DESTROYED AT", NULL};
    static const char *const unused_headings[] = {"NAME", "TYPE", "STATE", "CREATED", "LAST USED", "LABELS", NULL};
    km_listing listing = {.method = KM_METHOD_LIST_KEYS, .headings = headings, .add_row = add_key};
    if (request->deleted) {
        listing.headings = deleted_headings;
        listing.add_row = add_deleted_key;
    } else if (request->unused_seconds) {
        listing.headings = unused_headings;
        listing.add_row = add_unused_key;
    }
    return listing;
}
