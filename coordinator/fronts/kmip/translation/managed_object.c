#include "coordinator/fronts/kmip/translation/managed_object.h"

#include "common/kmip/ttlv_binary.h"
#include "common/objects/key_format.h"
#include "coordinator/fronts/kmip/translation/attribute_codec.h"
#include "coordinator/fronts/kmip/translation/version_values.h"

typedef struct {
    uint32_t object_type;
    uint32_t tag;
    uint32_t subtype_tag; // An enumeration before the content, if there is one. It is stored as an attribute.
    uint32_t content_tag; // A Key Block, or bare bytes.
} object_layout;

static const object_layout layouts[] = {
    {KM_KMIP_OBJECT_TYPE_SYMMETRIC_KEY, KM_TAG_SYMMETRIC_KEY, 0, KM_TAG_KEY_BLOCK},
    {KM_KMIP_OBJECT_TYPE_PUBLIC_KEY, KM_TAG_PUBLIC_KEY, 0, KM_TAG_KEY_BLOCK},
    {KM_KMIP_OBJECT_TYPE_PRIVATE_KEY, KM_TAG_PRIVATE_KEY, 0, KM_TAG_KEY_BLOCK},
    {KM_KMIP_OBJECT_TYPE_SECRET_DATA, KM_TAG_SECRET_DATA, KM_TAG_SECRET_DATA_TYPE, KM_TAG_KEY_BLOCK},
    {KM_KMIP_OBJECT_TYPE_OPAQUE_OBJECT, KM_TAG_OPAQUE_OBJECT, KM_TAG_OPAQUE_DATA_TYPE, KM_TAG_OPAQUE_DATA_VALUE},
    {KM_KMIP_OBJECT_TYPE_CERTIFICATE, KM_TAG_CERTIFICATE, KM_TAG_CERTIFICATE_TYPE, KM_TAG_CERTIFICATE_VALUE},
};

static KM_RESULT find_layout(km_kmip_exchange *exchange, uint32_t object_type, const object_layout **out) {
    for (size_t i = 0; i < KM_COUNT(layouts); i++)
        if (layouts[i].object_type == object_type) {
            *out = &layouts[i];
            return KM_SUCCESS;
        }
    return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_INVALID_FIELD, KM_KMIP_RESULT_REASON_INVALID_OBJECT_TYPE,
                          km_fail(KM_INVALID, "this ObjectType is not supported; Keymill stores symmetric, public and "
                                              "private keys, secret data, opaque objects and certificates"));
}

// The Key Material of these formats is a structure of numbers. Keymill stores its binary encoding.
static bool is_transparent_asymmetric(int64_t format) {
    return km_key_format_is_transparent((uint32_t)format, true) ||
           km_key_format_is_transparent((uint32_t)format, false);
}

km_status km_kmip_check_compression(km_kmip_exchange *exchange, const km_ttlv *parent) {
    const km_ttlv *compression = NULL;
    KM_TRY(km_ttlv_optional(parent, KM_TAG_KEY_COMPRESSION_TYPE, KM_TTLV_ENUMERATION, &compression));
    if (!compression || compression->number == KM_KMIP_KEY_COMPRESSION_TYPE_EC_PUBLIC_KEY_TYPE_UNCOMPRESSED)
        return KM_SUCCESS;
    const uint32_t reason = KM_KMIP_RESULT_REASON_KEY_COMPRESSION_TYPE_NOT_SUPPORTED;
    return km_kmip_refuse(exchange, reason, reason,
                          km_fail(KM_UNSUPPORTED, "compressed keys are not supported; leave out KeyCompressionType"));
}

// ---- Reading

static KM_RESULT read_bytes(const km_ttlv *parent, uint32_t tag, km_span *out) {
    const km_ttlv *field = NULL;
    KM_TRY(km_ttlv_required(parent, tag, KM_TTLV_BYTES, &field));
    // CreateObject would take no material as a request to generate some.
    if (field->bytes.len == 0)
        return km_fail(KM_INVALID, "%s is empty", km_kmip_tag_name(tag));
    *out = field->bytes;
    return KM_SUCCESS;
}

static KM_RESULT read_key_material(km_arena *arena, const km_ttlv *key_value, int64_t format, km_span *out) {
    if (format != KM_KMIP_KEY_FORMAT_TYPE_TRANSPARENT_SYMMETRIC_KEY && !is_transparent_asymmetric(format))
        return read_bytes(key_value, KM_TAG_KEY_MATERIAL, out);

    const km_ttlv *material = NULL;
    KM_TRY(km_ttlv_required(key_value, KM_TAG_KEY_MATERIAL, KM_TTLV_STRUCTURE, &material));
    if (format == KM_KMIP_KEY_FORMAT_TYPE_TRANSPARENT_SYMMETRIC_KEY) {
        KM_TRY(km_ttlv_check_tags(material, KM_TAGS(KM_TAG_KEY)));
        return read_bytes(material, KM_TAG_KEY, out);
    }

    if (!material->first)
        return km_fail(KM_INVALID, "KeyMaterial is empty");
    KM_AUTO(km_buffer) encoded = {0};
    km_ttlv_encode(material, &encoded);
    *out = km_arena_copy(arena, km_buffer_span(&encoded));
    return KM_SUCCESS;
}

static KM_RESULT read_key_block(km_kmip_exchange *exchange, const km_ttlv *block, km_attributes *attributes,
                                km_span *material) {
    if (km_ttlv_find(block, KM_TAG_KEY_WRAPPING_DATA))
        return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_FEATURE_NOT_SUPPORTED,
                              KM_KMIP_RESULT_REASON_FEATURE_NOT_SUPPORTED,
                              km_fail(KM_UNSUPPORTED, "a wrapped key cannot be registered; send it unwrapped"));
    KM_TRY(km_ttlv_check_tags(block, KM_TAGS(KM_TAG_KEY_FORMAT_TYPE, KM_TAG_KEY_COMPRESSION_TYPE, KM_TAG_KEY_VALUE,
                                             KM_TAG_CRYPTOGRAPHIC_ALGORITHM, KM_TAG_CRYPTOGRAPHIC_LENGTH)));
    KM_TRY(km_kmip_check_compression(exchange, block));

    const km_ttlv *format = NULL, *value = NULL, *algorithm = NULL, *length = NULL;
    KM_TRY(km_ttlv_required(block, KM_TAG_KEY_FORMAT_TYPE, KM_TTLV_ENUMERATION, &format));
    KM_TRY(km_ttlv_required(block, KM_TAG_KEY_VALUE, KM_TTLV_STRUCTURE, &value));
    KM_TRY(km_ttlv_optional(block, KM_TAG_CRYPTOGRAPHIC_ALGORITHM, KM_TTLV_ENUMERATION, &algorithm));
    KM_TRY(km_ttlv_optional(block, KM_TAG_CRYPTOGRAPHIC_LENGTH, KM_TTLV_INTEGER, &length));

    // Attributes may travel beside the material too.
    KM_TRY(km_ttlv_check_tags(value, KM_TAGS(KM_TAG_KEY_MATERIAL, KM_TAG_ATTRIBUTE, KM_TAG_ATTRIBUTES)));
    km_attributes beside = {0};
    KM_TRY(km_kmip_attributes_collect(exchange, value, &beside));
    for (size_t i = 0; i < beside.count; i++)
        KM_TRY(km_kmip_attributes_join(exchange, beside.items[i], attributes));

    KM_TRY(km_kmip_attributes_take_field(exchange, format, attributes));
    KM_TRY(km_kmip_attributes_take_field(exchange, algorithm, attributes));
    if (length && length->number != 0) // Some clients write 0 for a length that they do not know.
        KM_TRY(km_kmip_attributes_take_field(exchange, length, attributes));
    return read_key_material(exchange->arena, value, format->number, material);
}

km_status km_kmip_object_read(km_kmip_exchange *exchange, uint32_t object_type, km_attributes *attributes,
                              km_span *material) {
    const object_layout *layout = NULL;
    const km_ttlv *object = NULL, *field = NULL;
    KM_TRY(find_layout(exchange, object_type, &layout));
    KM_TRY(km_ttlv_required(exchange->payload, layout->tag, KM_TTLV_STRUCTURE, &object));
    KM_TRY(
        km_ttlv_check_tags(exchange->payload, KM_TAGS(KM_TAG_OBJECT_TYPE, KM_TAG_TEMPLATE_ATTRIBUTE, KM_TAG_ATTRIBUTES,
                                                      KM_TAG_PROTECTION_STORAGE_MASKS, layout->tag)));
    KM_TRY(km_ttlv_check_tags(object, KM_TAGS(layout->content_tag, layout->subtype_tag)));

    if (layout->subtype_tag) {
        KM_TRY(km_ttlv_required(object, layout->subtype_tag, KM_TTLV_ENUMERATION, &field));
        KM_TRY(km_kmip_attributes_take_field(exchange, field, attributes));
    }
    if (layout->content_tag != KM_TAG_KEY_BLOCK)
        return read_bytes(object, layout->content_tag, material);
    KM_TRY(km_ttlv_required(object, KM_TAG_KEY_BLOCK, KM_TTLV_STRUCTURE, &field));
    return read_key_block(exchange, field, attributes, material);
}

// ---- Writing

static KM_RESULT write_key_material(km_arena *arena, uint32_t format, km_span material, km_ttlv *key_value) {
    if (is_transparent_asymmetric(format)) {
        km_ttlv *numbers = NULL;
        if (km_ttlv_decode(material, arena, &numbers).code != KM_OK || numbers->tag != KM_TAG_KEY_MATERIAL)
            return km_fail(KM_PRECONDITION, "the object has a transparent KeyFormatType, but holds no KeyMaterial");
        km_ttlv_append(key_value, numbers);
    } else if (format == KM_KMIP_KEY_FORMAT_TYPE_TRANSPARENT_SYMMETRIC_KEY) {
        km_ttlv_add_bytes(arena, km_ttlv_add_structure(arena, key_value, KM_TAG_KEY_MATERIAL), KM_TAG_KEY, material);
    } else {
        km_ttlv_add_bytes(arena, key_value, KM_TAG_KEY_MATERIAL, material);
    }
    return KM_SUCCESS;
}

// No attributes go inside the Key Value: libkmip and Veeam fail on them.
static KM_RESULT write_key_block(km_kmip_exchange *exchange, const Pb__ExportObjectResponse *exported,
                                 km_ttlv *object) {
    if (!km_kmip_version_has_value(exchange->version, KM_TAG_KEY_FORMAT_TYPE, exported->format))
        return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_KEY_FORMAT_TYPE_NOT_SUPPORTED,
                              KM_KMIP_RESULT_REASON_KEY_FORMAT_TYPE_NOT_SUPPORTED,
                              km_fail(KM_PRECONDITION, "the object's KeyFormatType needs a later version of KMIP"));

    km_arena *arena = exchange->arena;
    km_ttlv *block = km_ttlv_add_structure(arena, object, KM_TAG_KEY_BLOCK);
    km_ttlv_add_enumeration(arena, block, KM_TAG_KEY_FORMAT_TYPE,
                            km_kmip_version_key_format(exchange->version, exported->format));
    km_ttlv *value = km_ttlv_add_structure(arena, block, KM_TAG_KEY_VALUE);
    KM_TRY(write_key_material(arena, exported->format, km_pb_span(exported->material), value));

    // The standard wants both of these or neither.
    km_attributes attributes = KM_ATTRIBUTES_OF(exported->key);
    uint32_t algorithm = (uint32_t)km_attributes_number(attributes, KM_TAG_CRYPTOGRAPHIC_ALGORITHM);
    int32_t bits = (int32_t)km_attributes_number(attributes, KM_TAG_CRYPTOGRAPHIC_LENGTH);
    if (algorithm && bits && km_kmip_version_has_value(exchange->version, KM_TAG_CRYPTOGRAPHIC_ALGORITHM, algorithm)) {
        km_ttlv_add_enumeration(arena, block, KM_TAG_CRYPTOGRAPHIC_ALGORITHM, algorithm);
        km_ttlv_add_integer(arena, block, KM_TAG_CRYPTOGRAPHIC_LENGTH, bits);
    }
    return KM_SUCCESS;
}

km_status km_kmip_object_write(km_kmip_exchange *exchange, const Pb__ExportObjectResponse *exported) {
    km_attributes attributes = KM_ATTRIBUTES_OF(exported->key);
    const object_layout *layout = NULL;
    KM_TRY(find_layout(exchange, (uint32_t)km_attributes_number(attributes, KM_TAG_OBJECT_TYPE), &layout));

    km_ttlv *object = km_ttlv_add_structure(exchange->arena, exchange->reply, layout->tag);
    if (layout->subtype_tag)
        km_ttlv_add_enumeration(exchange->arena, object, layout->subtype_tag,
                                (uint32_t)km_attributes_number(attributes, layout->subtype_tag));
    if (layout->content_tag == KM_TAG_KEY_BLOCK)
        return write_key_block(exchange, exported, object);
    km_ttlv_add_bytes(exchange->arena, object, layout->content_tag, km_pb_span(exported->material));
    return KM_SUCCESS;
}
