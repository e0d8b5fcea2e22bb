#include "client/kmsctl/formats/state_file.h"

#include <stdlib.h>

#include "client/kmsctl/formats/state_fields.h"
#include "client/kmsctl/formats/yaml_write.h"
#include "common/formats/json.h"

const km_state_kind_info km_state_kinds[KM_STATE_KINDS] = {
    [KM_STATE_ISSUER] = {.noun = "issuer", .section = "issuers", .type = &pb__issuer__descriptor},
    [KM_STATE_NAMESPACE] = {.noun = "namespace", .section = "namespaces", .type = &pb__namespace__descriptor},
    [KM_STATE_KEY] = {.noun = "key", .section = "keys", .type = &pb__key__descriptor},
    [KM_STATE_POLICY] = {.noun = "policy", .section = "policies", .type = &pb__policy__descriptor},
    [KM_STATE_ROLE] = {.noun = "role", .section = "roles", .type = &pb__role__descriptor},
};

static km_state_kind kind_of(const ProtobufCMessage *message) {
    for (km_state_kind kind = 0; kind < (km_state_kind)KM_STATE_KINDS; kind++)
        if (km_state_kinds[kind].type == message->descriptor)
            return kind;
    km_panic("a state file cannot hold this type of message");
}

static km_state_item identify(km_state_kind kind, const char *namespace, const char *name) {
    km_state_item item = {.kind = kind, .namespace = namespace, .name = name};
    if (kind == KM_STATE_ISSUER)
        item.namespace = "";
    if (kind == KM_STATE_NAMESPACE)
        item.namespace = name;
    return item;
}

km_state_item *km_state_add(km_state *state, km_arena *arena, const char *namespace, void *message) {
    if (state->count == state->capacity) {
        state->capacity = KM_MAX(2 * state->capacity, 16);
        km_state_item *items = KM_ARENA_NEW(arena, km_state_item, state->capacity);
        for (size_t i = 0; i < state->count; i++)
            items[i] = state->items[i];
        state->items = items;
    }

    km_state_kind kind = kind_of(message);
    const char *name = *(const char **)km_field_value(message, &km_state_kinds[kind].type->fields[0]);
    km_state_item *item = &state->items[state->count++];
    *item = identify(kind, namespace, name);
    item->message = message;
    return item;
}

static int compare_items(const void *left, const void *right) {
    const km_state_item *a = left, *b = right;
    int order = strcmp(a->namespace, b->namespace);
    if (order == 0)
        order = (int)a->kind - (int)b->kind;
    return order != 0 ? order : strcmp(a->name, b->name);
}

void km_state_sort(km_state *state) {
    if (state->count > 0)
        qsort(state->items, state->count, sizeof *state->items, compare_items);
}

km_state_item *km_state_find(const km_state *state, km_state_kind kind, const char *namespace, const char *name) {
    km_state_item wanted = identify(kind, namespace, name);
    return state->count > 0 ? bsearch(&wanted, state->items, state->count, sizeof wanted, compare_items) : NULL;
}

// Prints the sections of one namespace, or of the top level.
static void print_sections(const km_state_item *items, size_t count, int depth, km_buffer *out) {
    for (size_t i = 0; i < count; i++) {
        const km_state_item *item = &items[i];
        if (item->kind == KM_STATE_NAMESPACE)
            continue;
        if (i == 0 || item->kind != items[i - 1].kind)
            km_yaml_put_heading(out, depth, km_state_kinds[item->kind].section, false);

        KM_AUTO(km_buffer) fields = {0};
        km_state_print_fields(item->message, depth + 2, &fields);
        km_yaml_put_comment(out, depth + 1, item->comment);
        km_yaml_put_heading(out, depth + 1, item->name, fields.len == 0);
        km_buffer_append(out, km_buffer_span(&fields));
    }
}

size_t km_state_end_of_namespace(const km_state *state, size_t start, const char *namespace) {
    while (start < state->count && strcmp(state->items[start].namespace, namespace) == 0)
        start++;
    return start;
}

static bool has_empty_issuers(const km_state *state) {
    return state->lists_issuers && (state->count == 0 || state->items[0].kind != KM_STATE_ISSUER);
}

void km_state_print(km_state *state, const char *comment, km_buffer *out) {
    km_state_sort(state);
    km_yaml_put_comment(out, 0, comment);
    km_buffer_printf(out, "version: %d\n", KM_STATE_FILE_VERSION);
    if (has_empty_issuers(state))
        km_yaml_put_heading(out, 0, km_state_kinds[KM_STATE_ISSUER].section, true);

    size_t start = km_state_end_of_namespace(state, 0, "");
    print_sections(state->items, start, 0, out);
    if (state->lists_namespaces || start < state->count)
        km_yaml_put_heading(out, 0, km_state_kinds[KM_STATE_NAMESPACE].section, start == state->count);

    while (start < state->count) {
        const km_state_item *first = &state->items[start];
        size_t end = km_state_end_of_namespace(state, start, first->namespace);
        if (first->kind == KM_STATE_NAMESPACE)
            km_yaml_put_comment(out, 1, first->comment);
        km_yaml_put_heading(out, 1, first->namespace, state->items[end - 1].kind == KM_STATE_NAMESPACE);
        print_sections(first, end - start, 2, out);
        start = end;
    }
}

static void print_sections_as_json(const km_state_item *items, size_t count, km_buffer *out) {
    for (size_t i = 0; i < count; i++) {
        const km_state_item *item = &items[i];
        if (item->kind == KM_STATE_NAMESPACE)
            continue;
        if (i == 0 || item->kind != items[i - 1].kind)
            km_json_begin_object(out, km_state_kinds[item->kind].section);
        km_state_print_fields_as_json(item->message, item->name, out);
        if (i + 1 == count || item->kind != items[i + 1].kind)
            km_json_end_object(out);
    }
}

void km_state_print_json(km_state *state, km_buffer *out) {
    km_state_sort(state);
    km_json_begin_object(out, NULL);
    km_json_put_int(out, "version", KM_STATE_FILE_VERSION);
    if (has_empty_issuers(state))
        km_json_put_raw(out, "\"issuers\":{}");

    size_t start = km_state_end_of_namespace(state, 0, "");
    print_sections_as_json(state->items, start, out);
    if (state->lists_namespaces || start < state->count) {
        km_json_begin_object(out, km_state_kinds[KM_STATE_NAMESPACE].section);
        for (size_t end = 0; start < state->count; start = end) {
            end = km_state_end_of_namespace(state, start, state->items[start].namespace);
            km_json_begin_object(out, state->items[start].namespace);
            print_sections_as_json(&state->items[start], end - start, out);
            km_json_end_object(out);
        }
        km_json_end_object(out);
    }
    km_json_end_object(out);
    km_buffer_append_byte(out, '\n');
}
