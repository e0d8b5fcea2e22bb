// No message type holds itself, so the schema bounds the depth of the walk.
#include "client/kmsctl/formats/state_parse.h"

#include <strings.h>

#include "client/kmsctl/formats/state_fields.h"
#include "client/kmsctl/formats/yaml_tree.h"
#include "common/base/limits.h"
#include "common/base/name.h"
#include "common/formats/duration.h"

typedef struct {
    km_arena *arena;
    km_state state;
    size_t line; // Of what is being read.
} reader;

// Wherever a map or a list belongs, nothing at all counts as an empty one.
static KM_RESULT expect(reader *r, const km_yaml *value, km_yaml_kind kind, const char *name, const char *what) {
    r->line = value->line;
    if (value->kind == kind || (value->kind == KM_YAML_NULL && kind != KM_YAML_SCALAR))
        return KM_SUCCESS;
    return km_fail(KM_INVALID, "'%.128s' takes %s", name, what);
}

static KM_RESULT read_bool(const km_yaml *value, protobuf_c_boolean *out) {
    *out = strcasecmp(value->text, "true") == 0;
    if (!*out && strcasecmp(value->text, "false") != 0)
        return km_fail(KM_INVALID, "'%s' takes true or false, not '%.40s'", value->name, value->text);
    return KM_SUCCESS;
}

// YAML's versions disagree on whether 010 is eight or ten.
static KM_RESULT read_number(const km_yaml *value, uint32_t *out) {
    uint64_t number = 0;
    if (!km_span_to_u64(km_span_of(value->text), &number) || number > UINT32_MAX ||
        (value->text[0] == '0' && value->text[1]))
        return km_fail(KM_INVALID, "'%s' takes a whole number up to %u, in digits without a leading 0, not '%.40s'",
                       value->name, UINT32_MAX, value->text);
    *out = (uint32_t)number;
    return KM_SUCCESS;
}

static KM_RESULT read_duration(const km_yaml *value, uint64_t *out_seconds) {
    int64_t ms = 0;
    KM_TRY(km_duration_parse(km_span_of(value->text), &ms));
    if (ms % 1000 != 0)
        return km_fail(KM_INVALID, "'%s' takes a whole number of seconds, not '%.40s'", value->name, value->text);
    *out_seconds = (uint64_t)ms / 1000;
    return KM_SUCCESS;
}

static KM_RESULT read_label(reader *r, const km_yaml *value, void **out) {
    KM_TRY(expect(r, value, KM_YAML_SCALAR, value->name, "text; write \"\" for an empty label"));
    if (strlen(value->name) > KM_MAX_NAME_BYTES)
        return km_fail(KM_INVALID, "the name of this label is too long");
    Pb__Key__LabelsEntry *label = km_pb_new(r->arena, &pb__key__labels_entry__descriptor);
    label->key = value->name;
    label->value = value->text;
    *out = label;
    return KM_SUCCESS;
}

static KM_RESULT read_fields(reader *r, const km_yaml *map, void *message);

static KM_RESULT read_element(reader *r, const km_state_field *field, const km_yaml *value, void **out) {
    if (field->form == KM_FIELD_LABELS)
        return read_label(r, value, out);
    if (field->form == KM_FIELD_TEXTS) {
        *out = (void *)value->text;
        return expect(r, value, KM_YAML_SCALAR, field->name, "a list of text; put this item in quotes");
    }
    KM_TRY(expect(r, value, KM_YAML_MAP, field->name, "a list of maps, each with lines such as NAME: VALUE"));
    *out = km_pb_new(r->arena, field->proto->descriptor);
    return read_fields(r, value, *out);
}

static KM_RESULT read_repeated(reader *r, const km_state_field *field, const km_yaml *value, void *message) {
    if (field->form == KM_FIELD_LABELS)
        KM_TRY(expect(r, value, KM_YAML_MAP, field->name, "a map, such as {team: payments}"));
    else
        KM_TRY(expect(r, value, KM_YAML_LIST, field->name, "a list: [a, b], or lines that begin with '- '"));

    void **elements = KM_ARENA_NEW(r->arena, void *, value->count);
    for (size_t i = 0; i < value->count; i++)
        KM_TRY(read_element(r, field, &value->items[i], &elements[i]));
    *(void ***)km_field_value(message, field->proto) = elements;
    *km_field_count(message, field->proto) = value->count;
    return KM_SUCCESS;
}

static KM_RESULT read_field(reader *r, const km_state_field *field, const km_yaml *value, void *message) {
    if (value->kind == KM_YAML_NULL)
        return KM_SUCCESS;
    if (field->proto->label == PROTOBUF_C_LABEL_REPEATED)
        return read_repeated(r, field, value, message);

    void *out = km_field_value(message, field->proto);
    if (field->form == KM_FIELD_MESSAGE) {
        KM_TRY(expect(r, value, KM_YAML_MAP, field->name, "a map of fields, with lines such as NAME: VALUE"));
        *(void **)out = km_pb_new(r->arena, field->proto->descriptor);
        return read_fields(r, value, *(void **)out);
    }

    KM_TRY(expect(r, value, KM_YAML_SCALAR, field->name, "one value; put text that begins with '{' or '[' in quotes"));
    switch (field->form) {
    case KM_FIELD_BOOL:
        return read_bool(value, out);
    case KM_FIELD_NUMBER:
        return read_number(value, out);
    case KM_FIELD_DURATION:
        return read_duration(value, out);
    default:
        *(const char **)out = value->text;
        return KM_SUCCESS;
    }
}

static KM_RESULT unknown_field(const char *name, const char *known) {
    return km_fail(KM_INVALID, "unknown field '%.40s'; the fields here are %s", name, known);
}

static KM_RESULT read_fields(reader *r, const km_yaml *map, void *message) {
    km_state_fields all;
    km_state_fields_of(((ProtobufCMessage *)message)->descriptor, &all);
    for (const km_yaml *value = map->items; value != NULL && value < map->items + map->count; value++) {
        size_t place = 0;
        while (place < all.count && strcmp(all.fields[place].name, value->name) != 0)
            place++;
        if (place < all.count) {
            KM_TRY(read_field(r, &all.fields[place], value, message));
            continue;
        }

        KM_AUTO(km_buffer) known = {0};
        for (size_t i = 0; i < all.count; i++)
            km_buffer_printf(&known, "%s%s", i > 0 ? ", " : "", all.fields[i].name);
        r->line = value->line;
        return unknown_field(value->name, km_buffer_text(&known));
    }
    return KM_SUCCESS;
}

static void *add_item(reader *r, km_state_kind kind, const char *namespace, const char *name) {
    const ProtobufCMessageDescriptor *type = km_state_kinds[kind].type;
    void *message = km_pb_new(r->arena, type);
    *(const char **)km_field_value(message, &type->fields[0]) = name;
    km_state_add(&r->state, r->arena, namespace, message)->line = r->line;
    return message;
}

static KM_RESULT read_namespace(reader *r, const km_yaml *map);

static KM_RESULT read_section(reader *r, km_state_kind kind, const char *namespace, const km_yaml *section) {
    KM_TRY(expect(r, section, KM_YAML_MAP, section->name, "a map: each item's name, a colon, and its fields below"));
    for (size_t i = 0; i < section->count; i++) {
        const km_yaml *item = &section->items[i];
        KM_TRY(expect(r, item, KM_YAML_MAP, item->name, "a map of fields, with lines such as NAME: VALUE"));
        KM_TRY(km_name_check(km_span_of(item->name), km_state_kinds[kind].noun));
        void *message = add_item(r, kind, namespace, item->name);
        KM_TRY(kind == KM_STATE_NAMESPACE ? read_namespace(r, item) : read_fields(r, item, message));
    }
    return KM_SUCCESS;
}

// Looks among the kinds from `first` on.
static bool find_section(const char *name, km_state_kind first, km_state_kind *out) {
    for (*out = first; *out <= KM_STATE_ROLE; ++*out)
        if (strcmp(km_state_kinds[*out].section, name) == 0)
            return true;
    return false;
}

static KM_RESULT read_namespace(reader *r, const km_yaml *map) {
    for (size_t i = 0; i < map->count; i++) {
        km_state_kind kind;
        r->line = map->items[i].line;
        if (!find_section(map->items[i].name, KM_STATE_KEY, &kind))
            return unknown_field(map->items[i].name, "keys, policies, roles");
        KM_TRY(read_section(r, kind, map->name, &map->items[i]));
    }
    return KM_SUCCESS;
}

static KM_RESULT check_version(reader *r, const km_yaml *root) {
    const km_yaml *version = km_yaml_get(root, "version");
    r->line = version ? version->line : root->line;
    if (!version || version->kind != KM_YAML_SCALAR)
        return km_fail(KM_INVALID, "the file needs the line 'version: %d'; 'kmsctl dump' prints an example",
                       KM_STATE_FILE_VERSION);
    uint64_t number = 0;
    if (!km_span_to_u64(km_span_of(version->text), &number) || number != KM_STATE_FILE_VERSION)
        return km_fail(KM_UNSUPPORTED, "the file has version '%.20s', but this kmsctl reads only version %d",
                       version->text, KM_STATE_FILE_VERSION);
    return KM_SUCCESS;
}

static KM_RESULT read_top_level(reader *r, const km_yaml *root) {
    KM_TRY(check_version(r, root));
    bool has_own_items = false;
    for (size_t i = 0; i < root->count; i++) {
        const km_yaml *section = &root->items[i];
        km_state_kind kind;
        r->line = section->line;
        if (strcmp(section->name, "version") == 0)
            continue;
        if (!find_section(section->name, KM_STATE_ISSUER, &kind))
            return unknown_field(section->name, "version, issuers, namespaces, keys, policies, roles");

        r->state.lists_issuers |= kind == KM_STATE_ISSUER;
        r->state.lists_namespaces |= kind == KM_STATE_NAMESPACE;
        if (kind >= KM_STATE_KEY && !has_own_items) {
            add_item(r, KM_STATE_NAMESPACE, "", "");
            has_own_items = true;
        }
        KM_TRY(read_section(r, kind, "", section));
    }
    return KM_SUCCESS;
}

km_status km_state_parse(km_span text, km_arena *arena, km_state *out, size_t *line) {
    km_yaml root;
    KM_TRY(km_yaml_parse(text, arena, &root, line));
    reader r = {.arena = arena};
    km_status status = read_top_level(&r, &root);
    *line = r.line;
    KM_TRY(status);
    km_state_sort(&r.state);
    *out = r.state;
    return KM_SUCCESS;
}
