// Activate, Revoke and Destroy.
#include "common/objects/object_life.h"
#include "coordinator/fronts/kmip/operations/operations.h"
#include "coordinator/fronts/kmip/translation/attribute_codec.h"

static KM_RESULT on_changed(km_sequence *sequence, const km_status *outcome, const void *response) {
    (void)response;
    KM_TRY(*outcome);
    km_kmip_exchange *exchange = km_kmip_exchange_of(sequence);
    km_ttlv_add_text(exchange->arena, exchange->reply, KM_TAG_UNIQUE_IDENTIFIER, exchange->object);
    return km_kmip_succeed(exchange);
}

static KM_RESULT set_state(km_kmip_exchange *exchange, Pb__ObjectState state, km_attributes attributes) {
    KM_TRY(km_kmip_take_object(exchange));
    Pb__SetObjectStateRequest request = PB__SET_OBJECT_STATE_REQUEST__INIT;
    request.key = exchange->object;
    request.state = state;
    KM_ATTRIBUTES_PUT(&request, attributes);
    return km_sequence_call(&exchange->sequence, KM_METHOD_SET_OBJECT_STATE, &request, (km_span){0}, on_changed);
}

km_status km_kmip_activate(km_kmip_exchange *exchange) {
    KM_TRY(km_ttlv_check_tags(exchange->payload, KM_TAGS(KM_TAG_UNIQUE_IDENTIFIER)));
    return set_state(exchange, PB__OBJECT_STATE__OBJECT_STATE_ACTIVE, (km_attributes){0});
}

km_status km_kmip_revoke(km_kmip_exchange *exchange) {
    const km_ttlv *payload = exchange->payload, *reason = NULL, *date = NULL;
    KM_TRY(km_ttlv_check_tags(
        payload, KM_TAGS(KM_TAG_UNIQUE_IDENTIFIER, KM_TAG_REVOCATION_REASON, KM_TAG_COMPROMISE_OCCURRENCE_DATE)));
    KM_TRY(km_ttlv_required(payload, KM_TAG_REVOCATION_REASON, KM_TTLV_STRUCTURE, &reason));
    KM_TRY(km_ttlv_optional(payload, KM_TAG_COMPROMISE_OCCURRENCE_DATE, KM_TTLV_TIME, &date));

    km_attributes attributes = {0};
    KM_TRY(km_kmip_attributes_take_field(exchange, reason, &attributes));
    KM_TRY(km_kmip_attributes_take_field(exchange, date, &attributes));
    return set_state(exchange, km_object_revoked_state(attributes.items[0]), attributes);
}

km_status km_kmip_destroy(km_kmip_exchange *exchange) {
    KM_TRY(km_ttlv_check_tags(exchange->payload, KM_TAGS(KM_TAG_UNIQUE_IDENTIFIER)));
    KM_TRY(km_kmip_take_object(exchange));
    Pb__DestroyObjectRequest request = PB__DESTROY_OBJECT_REQUEST__INIT;
    request.key = exchange->object;
    return km_sequence_call(&exchange->sequence, KM_METHOD_DESTROY_OBJECT, &request, (km_span){0}, on_changed);
}
