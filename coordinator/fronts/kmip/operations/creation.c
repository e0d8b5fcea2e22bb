// Create, Create Key Pair and Register.
#include "coordinator/fronts/kmip/operations/creation.h"

#include "common/objects/attribute_rules.h"
#include "common/objects/object_name.h"
#include "coordinator/fronts/kmip/operations/operations.h"
#include "coordinator/fronts/kmip/translation/attribute_codec.h"
#include "coordinator/fronts/kmip/translation/managed_object.h"

// The client lists the kinds of storage that it would accept. Objects are software keys.
static KM_RESULT check_storage(km_kmip_exchange *exchange, uint32_t tag, uint32_t reason) {
    const km_ttlv *masks = NULL;
    KM_TRY(km_ttlv_optional(exchange->payload, tag, KM_TTLV_STRUCTURE, &masks));
    if (!masks || !masks->first)
        return KM_SUCCESS;

    KM_TRY(km_ttlv_check_tags(masks, KM_TAGS(KM_TAG_PROTECTION_STORAGE_MASK)));
    for (const km_ttlv *mask = masks->first; mask; mask = mask->next) {
        KM_TRY(km_ttlv_check_type(mask, KM_TTLV_INTEGER));
        if ((mask->number & ~KM_KMIP_PROTECTION_STORAGE_MASK_SOFTWARE) == 0)
            return KM_SUCCESS;
    }
    return km_kmip_refuse(exchange, KM_KMIP_RESULT_REASON_FEATURE_NOT_SUPPORTED, reason,
                          km_fail(KM_UNSUPPORTED, "the only ProtectionStorageMask that Keymill offers is Software"));
}

km_status km_kmip_creation_read(km_kmip_exchange *exchange, km_attributes *out) {
    KM_TRY(
        check_storage(exchange, KM_TAG_PROTECTION_STORAGE_MASKS, KM_KMIP_RESULT_REASON_PROTECTION_STORAGE_UNAVAILABLE));
    return km_kmip_attributes_read(exchange, exchange->payload, KM_TAG_TEMPLATE_ATTRIBUTE, KM_TAG_ATTRIBUTES, out);
}

void km_kmip_creation_inherit(km_arena *arena, km_attributes defaults, km_attributes *list) {
    size_t own = list->count;
    for (size_t i = 0; i < defaults.count; i++) {
        const km_attribute_rule *rule = km_attribute_rule_of(defaults.items[i]);
        bool is_overridden = false;
        for (size_t k = 0; k < own && !(rule && rule->multiple); k++)
            is_overridden |= km_attribute_same_name(list->items[k], defaults.items[i]);
        if (!is_overridden)
            km_attributes_append(arena, list, defaults.items[i]);
    }
}

static KM_RESULT on_created(km_sequence *sequence, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    km_kmip_exchange *exchange = km_kmip_exchange_of(sequence);
    const Pb__CreateObjectResponse *created = response;
    km_arena *arena = exchange->arena;

    if (exchange->operation == KM_KMIP_OPERATION_CREATE)
        km_ttlv_add_enumeration(arena, exchange->reply, KM_TAG_OBJECT_TYPE,
                                (uint32_t)km_attributes_number(KM_ATTRIBUTES_OF(created->key), KM_TAG_OBJECT_TYPE));
    if (created->public_key) {
        km_ttlv_add_text(arena, exchange->reply, KM_TAG_PRIVATE_KEY_UNIQUE_IDENTIFIER, created->key->name);
        km_ttlv_add_text(arena, exchange->reply, KM_TAG_PUBLIC_KEY_UNIQUE_IDENTIFIER, created->public_key->name);
    } else {
        km_ttlv_add_text(arena, exchange->reply, KM_TAG_UNIQUE_IDENTIFIER, created->key->name);
    }
    exchange->placeholder = km_span_of(created->key->name);
    return km_kmip_succeed(exchange);
}

km_status km_kmip_creation_submit(km_kmip_exchange *exchange, Pb__CreateObjectRequest *request,
                                  km_attributes attributes) {
    int64_t type = km_attributes_number(attributes, KM_TAG_OBJECT_TYPE);
    bool is_public = type == KM_KMIP_OBJECT_TYPE_PUBLIC_KEY || type == KM_KMIP_OBJECT_TYPE_CERTIFICATE;
    if (exchange->forbid_export && !is_public)
        km_attributes_set_number(exchange->arena, &attributes, KM_TAG_EXTRACTABLE, KM_TTLV_BOOLEAN, false);

    KM_ATTRIBUTES_PUT(request, attributes);
    return km_sequence_call(&exchange->sequence, KM_METHOD_CREATE_OBJECT, request, (km_span){0}, on_created);
}

// Reads the payload's Object Type and attributes.
static KM_RESULT read_new_object(km_kmip_exchange *exchange, uint32_t *object_type, km_attributes *attributes) {
    const km_ttlv *type = NULL;
    KM_TRY(km_ttlv_required(exchange->payload, KM_TAG_OBJECT_TYPE, KM_TTLV_ENUMERATION, &type));
    KM_TRY(km_kmip_creation_read(exchange, attributes));
    *object_type = (uint32_t)type->number;
    return km_kmip_attributes_take_field(exchange, type, attributes);
}

km_status km_kmip_create(km_kmip_exchange *exchange) {
    KM_TRY(km_ttlv_check_tags(exchange->payload, KM_TAGS(KM_TAG_OBJECT_TYPE, KM_TAG_TEMPLATE_ATTRIBUTE,
                                                         KM_TAG_ATTRIBUTES, KM_TAG_PROTECTION_STORAGE_MASKS)));
    uint32_t type = 0;
    km_attributes attributes = {0};
    KM_TRY(read_new_object(exchange, &type, &attributes));
    if (type != KM_KMIP_OBJECT_TYPE_SYMMETRIC_KEY && type != KM_KMIP_OBJECT_TYPE_SECRET_DATA)
        return km_kmip_refuse(
            exchange, KM_KMIP_RESULT_REASON_INVALID_FIELD, KM_KMIP_RESULT_REASON_INVALID_OBJECT_TYPE,
            km_fail(KM_INVALID, "Create cannot make this ObjectType; use Create Key Pair or Register"));

    Pb__CreateObjectRequest request = PB__CREATE_OBJECT_REQUEST__INIT;
    KM_TRY(km_object_name_new(exchange->scope, exchange->arena, &request.key));
    return km_kmip_creation_submit(exchange, &request, attributes);
}

km_status km_kmip_register(km_kmip_exchange *exchange) {
    uint32_t type = 0;
    km_attributes attributes = {0};
    km_span material = {0};
    KM_TRY(read_new_object(exchange, &type, &attributes));
    KM_TRY(km_kmip_object_read(exchange, type, &attributes, &material));

    Pb__CreateObjectRequest request = PB__CREATE_OBJECT_REQUEST__INIT;
    request.material = km_pb_bytes(material);
    KM_TRY(km_object_name_new(exchange->scope, exchange->arena, &request.key));
    return km_kmip_creation_submit(exchange, &request, attributes);
}

// ---- Pairs

typedef struct {
    uint32_t object_type;
    uint32_t list_in_1, list_in_2; // The tags of its own attributes.
    uint32_t storage_tag, storage_reason;
    uint32_t link_type; // To the other half.
} pair_half;

static const pair_half private_half = {
    .object_type = KM_KMIP_OBJECT_TYPE_PRIVATE_KEY,
    .list_in_1 = KM_TAG_PRIVATE_KEY_TEMPLATE_ATTRIBUTE,
    .list_in_2 = KM_TAG_PRIVATE_KEY_ATTRIBUTES,
    .storage_tag = KM_TAG_PRIVATE_PROTECTION_STORAGE_MASKS,
    .storage_reason = KM_KMIP_RESULT_REASON_PRIVATE_PROTECTION_STORAGE_UNAVAILABLE,
    .link_type = KM_KMIP_LINK_TYPE_PUBLIC_KEY_LINK,
};
static const pair_half public_half = {
    .object_type = KM_KMIP_OBJECT_TYPE_PUBLIC_KEY,
    .list_in_1 = KM_TAG_PUBLIC_KEY_TEMPLATE_ATTRIBUTE,
    .list_in_2 = KM_TAG_PUBLIC_KEY_ATTRIBUTES,
    .storage_tag = KM_TAG_PUBLIC_PROTECTION_STORAGE_MASKS,
    .storage_reason = KM_KMIP_RESULT_REASON_PUBLIC_PROTECTION_STORAGE_UNAVAILABLE,
    .link_type = KM_KMIP_LINK_TYPE_PRIVATE_KEY_LINK,
};

static KM_RESULT read_half(km_kmip_exchange *exchange, const pair_half *half, km_attributes common,
                           const char *other_half, km_attributes *out) {
    bool has_own_storage = km_ttlv_find(exchange->payload, half->storage_tag) != NULL;
    KM_TRY(check_storage(exchange, has_own_storage ? half->storage_tag : KM_TAG_COMMON_PROTECTION_STORAGE_MASKS,
                         half->storage_reason));

    KM_TRY(km_kmip_attributes_read(exchange, exchange->payload, half->list_in_1, half->list_in_2, out));
    km_kmip_creation_inherit(exchange->arena, common, out);
    km_attributes_set_number(exchange->arena, out, KM_TAG_OBJECT_TYPE, KM_TTLV_ENUMERATION, half->object_type);
    km_attributes_append(exchange->arena, out, km_attribute_new_link(exchange->arena, half->link_type, other_half));
    return KM_SUCCESS;
}

// Among the common attributes these are meant for the private half. A public key that nobody can get is of no use.
static km_attributes without_export_limits(km_arena *arena, km_attributes common) {
    km_attributes kept = {0};
    for (size_t i = 0; i < common.count; i++)
        if (!km_attribute_is(common.items[i], KM_TAG_SENSITIVE) &&
            !km_attribute_is(common.items[i], KM_TAG_EXTRACTABLE))
            km_attributes_append(arena, &kept, common.items[i]);
    return kept;
}

km_status km_kmip_create_key_pair(km_kmip_exchange *exchange) {
    KM_TRY(km_ttlv_check_tags(exchange->payload,
                              KM_TAGS(KM_TAG_COMMON_TEMPLATE_ATTRIBUTE, KM_TAG_COMMON_ATTRIBUTES,
                                      KM_TAG_COMMON_PROTECTION_STORAGE_MASKS, private_half.list_in_1,
                                      private_half.list_in_2, private_half.storage_tag, public_half.list_in_1,
                                      public_half.list_in_2, public_half.storage_tag)));
    Pb__CreateObjectRequest request = PB__CREATE_OBJECT_REQUEST__INIT;
    Pb__PublicObject public_object = PB__PUBLIC_OBJECT__INIT;
    KM_TRY(km_object_name_new(exchange->scope, exchange->arena, &request.key));
    KM_TRY(km_object_name_new(exchange->scope, exchange->arena, &public_object.key));

    km_attributes common = {0}, of_private = {0}, of_public = {0};
    KM_TRY(km_kmip_attributes_read(exchange, exchange->payload, KM_TAG_COMMON_TEMPLATE_ATTRIBUTE,
                                   KM_TAG_COMMON_ATTRIBUTES, &common));
    KM_TRY(read_half(exchange, &private_half, common, public_object.key, &of_private));
    KM_TRY(read_half(exchange, &public_half, without_export_limits(exchange->arena, common), request.key, &of_public));

    KM_ATTRIBUTES_PUT(&public_object, of_public);
    request.public_object = &public_object;
    return km_kmip_creation_submit(exchange, &request, of_private);
}
