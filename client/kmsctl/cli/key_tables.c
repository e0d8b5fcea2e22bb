#include "client/kmsctl/cli/key_tables.h"

#include "client/kmsctl/cli/attribute_text.h"
#include "client/kmsctl/cli/name_list.h"
#include "common/formats/json.h"
#include "common/formats/message_json.h"
#include "common/objects/attribute_check.h"
#include "common/objects/object_use.h"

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

// An object's own state says more, unless the operator has overridden it.
static const char *state_text(const Pb__Key *key) {
    bool own = km_key_is_object(key) && key->state == PB__KEY_STATE__KEY_STATE_ENABLED;
    return own ? km_object_state_text(key->object_state) : km_key_state_name(key->state);
}

// The message, with its attributes in words as a last member.
static void key_to_json(km_cli *cli, const void *item, km_buffer *out) {
    const Pb__Key *key = item;
    km_message_to_json(key, out);
    km_buffer_truncate(out, out->len - strlen("}"));
    km_attribute_texts_to_json(cli, KM_ATTRIBUTES_OF(key), out);
    km_json_end_object(out);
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
    if (km_key_is_object(key))
        km_table_row(&table, "object state", km_object_state_text(key->object_state));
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

static void print_attributes(km_cli *cli, const Pb__Key *key) {
    km_cli_write_line((km_span){0});
    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "ATTRIBUTE", "VALUE");
    for (size_t i = 0; i < key->n_attributes; i++)
        km_table_row(&table, km_attribute_label(key->attributes[i], &cli->arena),
                     km_attribute_text(cli, key->attributes[i]));
    km_table_print(&table);
}

static void print_json(km_cli *cli, const Pb__Key *key) {
    KM_AUTO(km_buffer) json = {0};
    km_json_begin_object(&json, NULL);
    km_json_put_name(&json, "key");
    key_to_json(cli, key, &json);
    km_json_end_object(&json);
    km_cli_write_line(km_buffer_span(&json));
}

void km_key_print(km_cli *cli, const Pb__Key *key) {
    if (km_cli_wants_json(cli))
        return print_json(cli, key);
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
    if (key->n_attributes > 0)
        print_attributes(cli, key);
}

// ---- Listings

static void add_key(km_cli *cli, km_table *table, const void *item) {
    const Pb__Key *key = item;
    km_table_row(table, key->name, key->type, key->backend, state_text(key), km_cli_number(cli, key->primary_version),
                 labels_text(cli, key));
}

static void add_deleted_key(km_cli *cli, km_table *table, const void *item) {
    const Pb__Key *key = item;
    km_table_row(table, key->name, key->type, km_key_state_name(key->state), key->id,
                 km_cli_time(cli, key->destroy_time));
}

static void add_unused_key(km_cli *cli, km_table *table, const void *item) {
    const Pb__Key *key = item;
    km_table_row(table, key->name, key->type, state_text(key), km_cli_time(cli, key->create_time),
                 km_cli_time(cli, key->last_use_time), labels_text(cli, key));
}

static bool is_object(const void *item) {
    return km_key_is_object(item);
}

static void add_object(km_cli *cli, km_table *table, const void *item) {
    const Pb__Key *key = item;
    km_attributes list = KM_ATTRIBUTES_OF(key);
    int64_t time = key->state > PB__KEY_STATE__KEY_STATE_DISABLED ? key->destroy_time : key->create_time;
    km_table_row(table, key->name, km_attribute_texts(cli, list, KM_TAG_OBJECT_TYPE), key->type, state_text(key),
                 km_cli_time(cli, time), km_attribute_texts(cli, list, KM_TAG_NAME));
}

km_listing km_key_listing(const Pb__ListKeysRequest *request, bool only_objects) {
    static const char *const object_headings[] = {"NAME", "KIND", "TYPE", "STATE", "CREATED", "KMIP NAMES", NULL};
    static const char *const deleted_object_headings[] = {"NAME",         "KIND",       "TYPE", "STATE",
                                                          "DESTROYED AT", "KMIP NAMES", NULL};
    static const char *const headings[] = {"NAME", "TYPE", "BACKEND", "STATE", "VERSION", "LABELS", NULL};
    static const char *const deleted_headings[] = {"NAME", "TYPE", "STATE", "ID", "DESTROYED AT", NULL};
    static const char *const unused_headings[] = {"NAME", "TYPE", "STATE", "CREATED", "LAST USED", "LABELS", NULL};
    km_listing listing = {
        .method = KM_METHOD_LIST_KEYS, .headings = headings, .add_row = add_key, .to_json = key_to_json};
    if (only_objects) {
        listing.headings = request->deleted ? deleted_object_headings : object_headings;
        listing.add_row = add_object;
        listing.is_shown = is_object;
    } else if (request->deleted) {
        listing.headings = deleted_headings;
        listing.add_row = add_deleted_key;
    } else if (request->unused_seconds) {
        listing.headings = unused_headings;
        listing.add_row = add_unused_key;
    }
    return listing;
}
