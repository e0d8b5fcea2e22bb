#include "client/kmsctl/formats/key_file/vault_export.h"

#include "common/formats/json.h"
#include "common/system/file.h"

static KM_RESULT no_export(void) {
    return km_fail(KM_NOT_FOUND, "is no export of Vault's");
}

static KM_RESULT several_versions(void) {
    return km_fail(KM_INVALID, "holds more than one version of a key from Vault; 'kmsctl migrate vault' moves them "
                               "all, and keeps their numbers");
}

// It takes Vault's whole answer, its "data", or only its "keys".
static KM_RESULT parse_json(km_span text, km_arena *arena, km_vault_export *out) {
    const km_json *data = NULL;
    if (km_json_parse(text, "key", arena, &data).code != KM_OK)
        return no_export();
    if (km_json_get(data, "data"))
        data = km_json_get(data, "data");
    const km_json *keys = km_json_get(data, "keys") ? km_json_get(data, "keys") : data;
    const km_json *first = km_json_first(keys);
    uint64_t number = 0;
    if (!km_json_is(first, KM_JSON_STRING) || !km_span_to_u64(first->name, &number))
        return no_export();
    if (first->next)
        return several_versions();
    *out = (km_vault_export){
        .value = first->text, .version = first->name, .type = km_json_string(km_json_get(data, "type"))};
    return KM_SUCCESS;
}

// Go prints a map as "map[1:VALUE 2:VALUE]", and neither PEM nor base64 has a colon or a bracket.
static KM_RESULT parse_printed_map(km_span text, km_vault_export *out) {
    const uint8_t *start = memmem(text.data, text.len, "map[", strlen("map["));
    km_span rest = start ? km_span_from(text, (size_t)(start - text.data) + strlen("map[")) : (km_span){0};
    km_span entries = km_span_split(&rest, ']');
    km_span version = km_span_split(&entries, ':');
    uint64_t number = 0;
    if (!km_span_to_u64(version, &number) || entries.len == 0)
        return no_export();
    if (memchr(entries.data, ':', entries.len))
        return several_versions();
    *out = (km_vault_export){.value = entries, .version = version};
    return KM_SUCCESS;
}

km_status km_vault_export_parse(km_span bytes, km_arena *arena, km_vault_export *out) {
    KM_AUTO(km_buffer) normal = {0};
    if (km_text_normalize(bytes, "key", &normal).code != KM_OK || normal.len == 0)
        return no_export();
    km_span text = km_arena_copy(arena, km_buffer_span(&normal));
    return km_span_starts_with(km_span_trim(text), "{") ? parse_json(text, arena, out) : parse_printed_map(text, out);
}
