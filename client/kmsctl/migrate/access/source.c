#include "client/kmsctl/migrate/access/source.h"

#include <ctype.h>

#include "common/base/limits.h"

enum { ROOM_FOR_NUMBER = 8 };

static bool is_taken(const km_state *state, km_state_kind kind, const char *name) {
    for (size_t i = 0; i < state->count; i++)
        if (state->items[i].kind == kind && strcmp(state->items[i].name, name) == 0)
            return true;
    return false;
}

const char *km_access_new_name(km_access_source *source, km_state_kind kind, const char *name) {
    char *base = km_arena_printf(source->arena, "%s%s", source->name_prefix, name);
    // Keymill's "admin" may do everything, and a token that Vault's clients ask for names "default" unasked.
    if (kind == KM_STATE_POLICY && (strcmp(base, KM_ADMIN_POLICY) == 0 || strcmp(base, "default") == 0))
        base = km_arena_printf(source->arena, "vault-%s", base);
    if (strlen(base) > KM_MAX_NAME_BYTES)
        base[KM_MAX_NAME_BYTES] = '\0';
    for (char *at = base; *at; at++)
        if (!isalnum((uint8_t)*at) && !(at > base && at[1] && strchr("-.", *at)))
            *at = '_';

    const char *result = base;
    for (unsigned number = 2; is_taken(&source->state, kind, result); number++)
        result = km_arena_printf(source->arena, "%.*s-%u", KM_MAX_NAME_BYTES - ROOM_FOR_NUMBER, base, number);
    return result;
}

const char *km_access_mount_name(const km_json *mount, km_arena *arena) {
    km_span name = mount->name;
    if (name.len > 0 && name.data[name.len - 1] == '/')
        name.len--;
    return km_arena_text(arena, name);
}

int64_t km_access_number(const km_json *object, const char *name) {
    int64_t number = 0;
    return km_json_to_i64(km_json_get(object, name), &number) ? number : 0;
}

bool km_access_is_set(const km_json *value) {
    if (!value || value->kind == KM_JSON_NULL)
        return false;
    if (value->kind == KM_JSON_ARRAY || value->kind == KM_JSON_OBJECT)
        return value->count > 0;
    if (value->kind == KM_JSON_STRING)
        return value->text.len > 0;
    return !km_span_is(value->text, "false") && !km_span_is(value->text, "0");
}

bool km_access_lists(const km_json *list, const char *text) {
    KM_JSON_EACH(item, list) {
        if (km_span_is(km_json_string(item), text))
            return true;
    }
    return false;
}
