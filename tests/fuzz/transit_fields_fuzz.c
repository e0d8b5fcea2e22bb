// Reads each field of a body, JSON or form, as every type.
#include <stdlib.h>

#include "coordinator/fronts/transit/fields.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) scratch = {0};
    const km_json *body = NULL;
    if (km_fields_parse((km_span){data, size}, true, &arena, &body).code != KM_OK)
        return 0;
    km_fields fields;
    km_fields_start(&fields, body, &arena, &scratch);
    KM_JSON_EACH(member, body) {
        const char *name = km_arena_text(&arena, member->name);
        km_fields_warning(&fields);
        km_fields_string(&fields, name);
        km_fields_base64(&fields, name);
        km_fields_envelope(&fields, name, KM_BASE64_URL);
        km_fields_bool(&fields, name);
        km_fields_number(&fields, name);
        km_fields_seconds(&fields, name);
        km_fields_choice(&fields, name, (const char *const[]){"hex", NULL});
        km_fields_refuse(&fields, name, "it");
        if (scratch.len > 0)
            abort();
    }
    return 0;
}
