#include "client/kmsctl/formats/policy_file.h"

#include "common/formats/message_json.h"

km_status km_policy_file_parse(km_span text, km_arena *arena, Pb__Policy **out) {
    if (!km_span_starts_with(km_span_trim(text), "{"))
        return km_fail(KM_INVALID, "a policy is JSON, such as "
                                   "{\"rules\": [{\"operations\": [\"encrypt\"], \"keys\": [\"orders-*\"]}]}");
    KM_AUTO(km_buffer) encoded = {0};
    KM_TRY(km_message_from_json(&pb__policy__descriptor, text, &encoded));
    return km_unpack_strict(&pb__policy__descriptor, km_buffer_span(&encoded), arena, out);
}

static void print_rules(const char *name, Pb__Rule *const *rules, size_t count, km_buffer *out) {
    km_buffer_printf(out, "  \"%s\": [", name);
    for (size_t i = 0; i < count; i++) {
        KM_AUTO(km_buffer) rule = {0};
        km_message_to_json(rules[i], &rule);
        km_buffer_printf(out, "%s\n    %s", i ? "," : "", km_buffer_text(&rule));
    }
    km_buffer_append_text(out, "\n  ]");
}

void km_policy_file_print(const Pb__Policy *policy, km_buffer *out) {
    km_buffer_append_text(out, "{\n");
    print_rules("rules", policy->rules, policy->n_rules, out);
    if (policy->n_deny > 0) {
        km_buffer_append_text(out, ",\n");
        print_rules("deny", policy->deny, policy->n_deny, out);
    }
    km_buffer_append_text(out, "\n}\n");
}
