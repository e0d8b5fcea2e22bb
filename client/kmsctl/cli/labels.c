#include "client/kmsctl/cli/labels.h"

#include "common/base/utf8.h"
#include "common/formats/message.h"

// protobuf-c gives each map an entry type of its own, so fields are reached through their descriptors.
km_status km_labels_set(km_cli *cli, const char *const *words, void *request, const char *field) {
    const ProtobufCFieldDescriptor *map = km_field_named(request, field);
    const ProtobufCMessageDescriptor *entry_type = map->descriptor;
    size_t count = 0;
    while (words[count])
        count++;

    void **entries = KM_ARENA_NEW(&cli->arena, void *, count);
    for (size_t i = 0; i < count; i++) {
        km_span rest = km_span_of(words[i]);
        if (!strchr(words[i], '=') || !km_utf8_valid(rest))
            return km_cli_misuse(cli, "write the label '%.64s' as NAME=VALUE, in UTF-8", words[i]);
        const char *name = km_arena_text(&cli->arena, km_span_split(&rest, '='));
        const char *value = km_arena_text(&cli->arena, rest);
        entries[i] = km_pb_new(&cli->arena, entry_type);
        *(const char **)km_field_value(entries[i], &entry_type->fields[0]) = name;
        *(const char **)km_field_value(entries[i], &entry_type->fields[1]) = value;
    }

    memcpy(km_field_value(request, map), &entries, sizeof entries);
    *km_field_count(request, map) = count;
    return KM_SUCCESS;
}
