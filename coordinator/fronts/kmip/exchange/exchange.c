#include "coordinator/fronts/kmip/exchange/exchange.h"

#include "common/objects/object_name.h"
#include "coordinator/fronts/kmip/exchange/failures.h"

// From 2.0 on, an identifier may also be an enumeration or a number that points to an earlier item.
static KM_RESULT find_identifier(const km_kmip_exchange *exchange, const km_ttlv **out) {
    const km_ttlv *id = km_ttlv_find(exchange->payload, KM_TAG_UNIQUE_IDENTIFIER);
    bool points_back =
        id && exchange->version >= KM_KMIP_2_0 && (id->type == KM_TTLV_ENUMERATION || id->type == KM_TTLV_INTEGER);
    KM_TRY(km_ttlv_optional(exchange->payload, KM_TAG_UNIQUE_IDENTIFIER, points_back ? id->type : KM_TTLV_TEXT, out));
    if (!points_back)
        return KM_SUCCESS;
    if (id->type != KM_TTLV_ENUMERATION || id->number != KM_KMIP_UNIQUE_IDENTIFIER_ID_PLACEHOLDER)
        return km_fail(KM_UNSUPPORTED, "a UniqueIdentifier can refer to an earlier item only as IDPlaceholder");
    *out = NULL;
    return KM_SUCCESS;
}

km_status km_kmip_take_object(km_kmip_exchange *exchange) {
    const km_ttlv *id;
    KM_TRY(find_identifier(exchange, &id));
    km_span name = id ? id->bytes : exchange->placeholder;
    if (!id && name.len == 0)
        return km_fail(KM_NOT_FOUND, "the item has no UniqueIdentifier, and no earlier item of the batch has made an "
                                     "object or found exactly one");
    if (km_object_name_scope(name).len == 0)
        return km_kmip_no_such_object(exchange);
    exchange->object = km_arena_text(exchange->arena, name);
    return KM_SUCCESS;
}
