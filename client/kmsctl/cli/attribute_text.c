#include "client/kmsctl/cli/attribute_text.h"

#include "common/base/clock.h"
#include "common/base/name.h"
#include "common/formats/json.h"
#include "common/objects/attribute_check.h"

static const char *named_value(km_cli *cli, uint32_t tag, uint32_t value) {
    const char *name = km_kmip_value_name(tag, value);
    return name ? name : km_arena_printf(&cli->arena, "0x%08X", value);
}

static const char *mask_text(km_cli *cli, uint32_t tag, uint32_t mask) {
    KM_AUTO(km_buffer) text = {0};
    for (uint32_t bit = 1; bit != 0; bit <<= 1)
        if (mask & bit)
            km_buffer_printf(&text, "%s%s", text.len > 0 ? "," : "", named_value(cli, tag, bit));
    return mask ? km_arena_text(&cli->arena, km_buffer_span(&text)) : "0";
}

// `tag` is 0 for a vendor's attribute.
static const char *value_text(km_cli *cli, uint32_t tag, const Pb__AttributeValue *value) {
    int64_t number = km_attribute_value_number(value);
    const char *text = "";
    switch (value ? km_attribute_value_type(value) : KM_TTLV_STRUCTURE) {
    case KM_TTLV_TEXT:
        return value->text;
    case KM_TTLV_BYTES:
    case KM_TTLV_BIG_INTEGER:
        return km_cli_hex(cli, km_attribute_value_bytes(value));
    case KM_TTLV_BOOLEAN:
        return number ? "true" : "false";
    case KM_TTLV_ENUMERATION:
        return named_value(cli, tag, value->enumeration);
    case KM_TTLV_INTEGER:
        text = km_kmip_is_mask(tag) ? mask_text(cli, tag, (uint32_t)number) : "";
        break;
    case KM_TTLV_TIME:
        text = km_cli_time(cli, number);
        break;
    case KM_TTLV_TIME_MICROSECONDS:
        text = km_cli_time(cli, number / KM_US_PER_SECOND);
        break;
    case KM_TTLV_INTERVAL:
        text = km_cli_duration(cli, value->interval_seconds);
        break;
    default:
        break;
    }
    return *text ? text : km_arena_printf(&cli->arena, "%lld", (long long)number);
}

static bool is_ordinary_name(const Pb__Attribute *attribute) {
    return km_attribute_is(attribute, KM_TAG_NAME) &&
           km_attribute_value_number(km_attribute_field(attribute, KM_TAG_NAME_TYPE)) ==
               KM_KMIP_NAME_TYPE_UNINTERPRETED_TEXT_STRING;
}

const char *km_attribute_text(km_cli *cli, const Pb__Attribute *attribute) {
    if (attribute->value)
        return value_text(cli, attribute->vendor[0] ? 0 : km_kmip_tag_of(km_span_of(attribute->name)),
                          attribute->value);
    if (is_ordinary_name(attribute))
        return value_text(cli, KM_TAG_NAME_VALUE, km_attribute_field(attribute, KM_TAG_NAME_VALUE));

    const char **fields = KM_ARENA_NEW(&cli->arena, const char *, attribute->n_fields);
    for (size_t i = 0; i < attribute->n_fields; i++) {
        const Pb__AttributeField *field = attribute->fields[i];
        fields[i] = km_arena_printf(&cli->arena, "%s=%s", field->name,
                                    value_text(cli, km_kmip_tag_of(km_span_of(field->name)), field->value));
    }
    return km_cli_join(cli, fields, attribute->n_fields);
}

const char *km_attribute_texts(km_cli *cli, km_attributes list, uint32_t tag) {
    const char **texts = KM_ARENA_NEW(&cli->arena, const char *, list.count);
    size_t count = 0;
    for (size_t i = 0; i < list.count; i++)
        if (km_attribute_is(list.items[i], tag))
            texts[count++] = km_attribute_text(cli, list.items[i]);
    return km_cli_join(cli, texts, count);
}

void km_attribute_texts_to_json(km_cli *cli, km_attributes list, km_buffer *out) {
    const char **labels = KM_ARENA_NEW(&cli->arena, const char *, list.count);
    for (size_t i = 0; i < list.count; i++)
        labels[i] = km_attribute_label(list.items[i], &cli->arena);

    km_json_begin_object(out, "attribute_texts");
    for (size_t first = 0; first < list.count; first++) {
        if (km_names_include(labels, first, labels[first]))
            continue;
        km_json_begin_array(out, labels[first]);
        for (size_t i = first; i < list.count; i++)
            if (strcmp(labels[i], labels[first]) == 0)
                km_json_put_text(out, NULL, km_attribute_text(cli, list.items[i]));
        km_json_end_array(out);
    }
    km_json_end_object(out);
}
