// Whatever parses is written as JSON that parses again.
#include <stdlib.h>

#include "common/formats/json.h"

// NOLINTNEXTLINE(misc-no-recursion): the reader bounds the depth.
static void write_value(km_buffer *out, const char *name, const km_json *value) {
    bool is_object = value->kind == KM_JSON_OBJECT;
    int64_t number = 0;
    if (is_object || value->kind == KM_JSON_ARRAY) {
        (is_object ? km_json_begin_object : km_json_begin_array)(out, name);
        KM_JSON_EACH(item, value) {
            write_value(out, is_object ? (const char *)item->name.data : NULL, item);
        }
        (is_object ? km_json_end_object : km_json_end_array)(out);
    } else if (km_json_to_i64(value, &number)) {
        km_json_put_int(out, name, number);
    } else {
        km_json_put_string(out, name, value->text);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) text = {0};
    const km_json *root = NULL, *again = NULL;
    if (km_json_parse((km_span){data, size}, "input", &arena, &root).code != KM_OK)
        return 0;
    write_value(&text, NULL, root);
    if (km_json_parse(km_buffer_span(&text), "output", &arena, &again).code != KM_OK || again->count != root->count)
        abort();
    return 0;
}
