#include "client/kmsctl/cli/attribute_words.h"

#include "common/base/clock.h"
#include "common/formats/moment.h"
#include "common/objects/attribute_edits.h"

static KM_RESULT parse_name(km_span label, km_arena *arena, Pb__Attribute **out, const km_attribute_rule **rule) {
    Pb__Attribute *attribute = km_pb_new(arena, &pb__attribute__descriptor);
    if (label.len > 0 && memchr(label.data, '-', label.len))
        attribute->vendor = km_arena_text(arena, km_span_split(&label, '-'));
    attribute->name = km_arena_text(arena, label);
    *out = attribute;
    return km_attribute_check_name(attribute, rule);
}

static KM_RESULT parse_named_values(uint32_t tag, km_span text, int64_t *out) {
    do {
        km_span name = km_kmip_is_mask(tag) ? km_span_split(&text, ',') : km_span_split(&text, '\0');
        uint32_t value = 0;
        if (!km_kmip_value_of(tag, name, &value))
            return km_fail(KM_INVALID, "KMIP defines no value '%.*s' for '%s'", KM_SHOW(name), km_kmip_tag_name(tag));
        *out |= value;
    } while (text.len > 0);
    return KM_SUCCESS;
}

static KM_RESULT parse_number(const km_attribute_rule *rule, km_span text, int64_t *out) {
    const char *name = km_kmip_tag_name(rule->tag);
    uint64_t digits = 0;
    if (rule->type == KM_TTLV_TIME) {
        KM_TRY(km_moment_parse_date(text, out));
        *out /= KM_US_PER_SECOND;
    } else if (rule->type == KM_TTLV_BOOLEAN) {
        *out = km_span_is(text, "true");
        if (!*out && !km_span_is(text, "false"))
            return km_fail(KM_INVALID, "'%s' is true or false", name);
    } else if (km_span_to_u64(text, &digits) && digits <= (rule->type == KM_TTLV_INTEGER ? INT32_MAX : UINT32_MAX)) {
        *out = (int64_t)digits;
    } else if (rule->type == KM_TTLV_ENUMERATION || km_kmip_is_mask(rule->tag)) {
        return parse_named_values(rule->tag, text, out);
    } else {
        return km_fail(KM_INVALID, "'%s' is a number from 0 to %d", name, INT32_MAX);
    }
    return KM_SUCCESS;
}

// Each of these is a text, and then the kind of text.
static bool is_name(const km_attribute_rule *rule) {
    return rule && (rule->tag == KM_TAG_NAME || rule->tag == KM_TAG_ALTERNATIVE_NAME);
}

static KM_RESULT parse_word(const char *word, km_arena *arena, Pb__Attribute **out) {
    if (!strchr(word, '='))
        return km_fail(KM_INVALID, "give an attribute as NAME=VALUE, not '%.128s'", word);
    km_span text = km_span_of(word);
    const km_attribute_rule *rule = NULL;
    KM_TRY(parse_name(km_span_split(&text, '='), arena, out, &rule));

    if (is_name(rule)) {
        km_attribute_add_bytes(arena, *out, rule->fields[0].tag, KM_TTLV_TEXT, text);
    } else if (!rule || rule->type == KM_TTLV_TEXT) {
        (*out)->value = km_attribute_value_of_bytes(arena, KM_TTLV_TEXT, text);
    } else if (rule->type == KM_TTLV_STRUCTURE || rule->type == KM_TTLV_BYTES) {
        return km_fail(KM_INVALID, "'%s' has the type %s, which kmsctl does not read", (*out)->name,
                       km_ttlv_type_name(rule->type));
    } else {
        int64_t number = 0;
        KM_TRY(parse_number(rule, text, &number));
        (*out)->value = km_attribute_value_of_number(arena, rule->type, number);
    }
    return KM_SUCCESS;
}

km_status km_attribute_from_word(km_cli *cli, const char *word, Pb__Attribute **out) {
    km_status status = parse_word(word, &cli->arena, out);
    return status.code == KM_OK ? status : km_cli_misuse(cli, "%s", status.message);
}

static KM_RESULT parse_edit(const char *word, km_arena *arena, Pb__AttributeEdit *edit) {
    const km_attribute_rule *rule = NULL;
    bool removes = edit->action == PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_DELETE_ALL;
    if (removes && !strchr(word, '='))
        return parse_name(km_span_of(word), arena, &edit->attribute, &rule);

    KM_TRY(parse_word(word, arena, &edit->attribute));
    rule = km_attribute_rule_of(edit->attribute);
    if (is_name(rule))
        km_attribute_add_number(arena, edit->attribute, rule->fields[1].tag, KM_TTLV_ENUMERATION,
                                KM_KMIP_NAME_TYPE_UNINTERPRETED_TEXT_STRING);
    if (removes) {
        edit->action = PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_DELETE;
        km_attribute_edit_choose_current(edit, edit->attribute);
    }
    return KM_SUCCESS;
}

// `edits` has room for as many as one call takes.
static KM_RESULT append_edits(km_cli *cli, const char *option, Pb__AttributeAction action, Pb__AttributeEdit **edits,
                              size_t *count) {
    for (const char *const *word = km_options_list(cli->options, option); *word; word++) {
        if (*count == KM_MAX_ATTRIBUTE_EDITS)
            return km_cli_misuse(cli, "a command makes at most %d edits of attributes", KM_MAX_ATTRIBUTE_EDITS);
        Pb__AttributeEdit *edit = km_attribute_edit_new(&cli->arena, action, NULL);
        km_status status = parse_edit(*word, &cli->arena, edit);
        if (status.code != KM_OK)
            return km_cli_misuse(cli, "--%s: %s", option, status.message);
        edits[(*count)++] = edit;
    }
    return KM_SUCCESS;
}

km_status km_attribute_edits_from_options(km_cli *cli, Pb__AttributeEdit ***out, size_t *count) {
    *out = KM_ARENA_NEW(&cli->arena, Pb__AttributeEdit *, KM_MAX_ATTRIBUTE_EDITS);
    *count = 0;
    KM_TRY(append_edits(cli, "remove-attribute", PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_DELETE_ALL, *out, count));
    KM_TRY(append_edits(cli, "set-attribute", PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_SET, *out, count));
    return append_edits(cli, "add-attribute", PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_ADD, *out, count);
}

km_status km_attributes_from_options(km_cli *cli, Pb__Attribute ***out, size_t *count) {
    Pb__AttributeEdit *edits[KM_MAX_ATTRIBUTE_EDITS];
    *count = 0;
    KM_TRY(append_edits(cli, "attribute", PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_ADD, edits, count));
    *out = KM_ARENA_NEW(&cli->arena, Pb__Attribute *, *count);
    for (size_t i = 0; i < *count; i++)
        (*out)[i] = edits[i]->attribute;
    return KM_SUCCESS;
}
