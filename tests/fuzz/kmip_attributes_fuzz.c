// Reads a Register payload. What the handlers would accept must be written in every version, and read back the same.
#include <stdlib.h>

#include "common/kmip/ttlv_binary.h"
#include "common/objects/attribute_check.h"
#include "coordinator/fronts/kmip/translation/attribute_codec.h"
#include "coordinator/fronts/kmip/translation/managed_object.h"

static km_ttlv *through_the_wire(km_arena *arena, const km_ttlv *item) {
    KM_AUTO(km_buffer) encoded = {0};
    km_ttlv_encode(item, &encoded);
    km_ttlv *decoded = NULL;
    if (km_ttlv_decode(km_arena_copy(arena, km_buffer_span(&encoded)), arena, &decoded).code != KM_OK)
        abort();
    return decoded;
}

static void check_round_trip(km_kmip_exchange *exchange, const Pb__Attribute *attribute) {
    km_ttlv *written = km_ttlv_add_structure(exchange->arena, NULL, KM_TAG_ATTRIBUTES);
    km_kmip_attribute_write(exchange, attribute, written);
    km_kmip_reference_write(exchange, attribute, written);
    written = through_the_wire(exchange->arena, written);

    Pb__Attribute *read = NULL, *named = NULL;
    if (km_kmip_attribute_read(exchange, written->first, &read).code != KM_OK || !km_attribute_equal(read, attribute))
        abort();
    if (km_kmip_reference_read(exchange, written->last, &named).code != KM_OK || !named ||
        !km_attribute_same_name(named, attribute))
        abort();
}

static void check_every_version(km_kmip_exchange *exchange, km_attributes given) {
    static const unsigned versions[] = {KM_KMIP_1_0, KM_KMIP_1_1, KM_KMIP_1_2, KM_KMIP_1_3,
                                        KM_KMIP_1_4, KM_KMIP_2_0, KM_KMIP_2_1};
    km_attributes accepted = {0};
    for (size_t i = 0; i < given.count; i++) {
        Pb__Attribute *checked = NULL;
        if (km_attribute_check(given.items[i], exchange->arena, &checked).code == KM_OK)
            km_attributes_append(exchange->arena, &accepted, checked);
    }

    Pb__Key key = PB__KEY__INIT;
    KM_ATTRIBUTES_PUT(&key, accepted);
    for (size_t v = 0; v < KM_COUNT(versions); v++) {
        exchange->version = versions[v];
        km_attributes shown = km_kmip_attributes_of_object(exchange, &key);
        for (size_t i = 0; i < shown.count; i++)
            check_round_trip(exchange, shown.items[i]);
    }
}

static void check_object(km_kmip_exchange *exchange, km_attributes attributes) {
    const km_ttlv *type = NULL;
    km_span material = {0};
    if (km_ttlv_required(exchange->payload, KM_TAG_OBJECT_TYPE, KM_TTLV_ENUMERATION, &type).code != KM_OK ||
        km_kmip_attributes_take_field(exchange, type, &attributes).code != KM_OK ||
        km_kmip_object_read(exchange, (uint32_t)type->number, &attributes, &material).code != KM_OK)
        return;

    Pb__Key key = PB__KEY__INIT;
    KM_ATTRIBUTES_PUT(&key, attributes);
    Pb__ExportObjectResponse exported = PB__EXPORT_OBJECT_RESPONSE__INIT;
    exported.key = &key;
    exported.material = km_pb_bytes(material);
    exported.format = (uint32_t)km_attributes_number(attributes, KM_TAG_KEY_FORMAT_TYPE);
    exchange->version = KM_KMIP_2_1;
    exchange->reply = km_ttlv_add_structure(exchange->arena, NULL, KM_TAG_RESPONSE_PAYLOAD);
    if (material.len == 0 || km_kmip_object_write(exchange, &exported).code != KM_OK)
        abort();

    km_attributes again = {0};
    km_span material_again = {0};
    exchange->payload = through_the_wire(exchange->arena, exchange->reply);
    if (km_kmip_object_read(exchange, (uint32_t)type->number, &again, &material_again).code != KM_OK ||
        !km_span_equal(material, material_again))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    km_ttlv *payload = NULL;
    if (km_ttlv_decode((km_span){data, size}, &arena, &payload).code != KM_OK || payload->type != KM_TTLV_STRUCTURE)
        return 0;

    km_kmip_exchange exchange = {.arena = &arena, .payload = payload};
    km_attributes given = {0};
    if (km_kmip_attributes_collect(&exchange, payload, &given).code != KM_OK)
        return 0;
    check_every_version(&exchange, given);
    check_object(&exchange, given);
    return 0;
}
