#include "worker/backends/cryptech/enrolment.h"

#include "worker/drivers/cryptech/xdr.h"

// No key type has these names, so a coordinator cannot have a worker generate or import such a record.
#define ENROLMENT_TYPE "card-enrolment"
#define COPY_TYPE "card-copy"

static Pb__WrappedVersion record(const char *type, const char *group, km_span card_id, km_span subject_id) {
    Pb__WrappedVersion version = PB__WRAPPED_VERSION__INIT;
    version.version_id = km_pb_bytes(subject_id);
    version.key_id = km_pb_bytes(card_id);
    version.number = 1;
    version.type = type;
    version.backend = KM_CRYPTECH_BACKEND;
    version.group = group;
    return version;
}

km_status km_enrolment_make(km_keyring *keyring, const char *group, const km_card_id *card, km_arena *arena,
                            Pb__WrappedVersion **out) {
    km_span id = km_arena_copy(arena, KM_SPAN(card->bytes));
    Pb__WrappedVersion *enrolment = KM_ARENA_NEW(arena, Pb__WrappedVersion, 1);
    *enrolment = record(ENROLMENT_TYPE, km_arena_text(arena, km_span_of(group)), id, id);
    KM_AUTO(km_material) content = {0};
    KM_AUTO(km_buffer) wrapped = {0};
    km_buffer_append(&content.key, id);
    KM_TRY(km_keyring_wrap(keyring, enrolment, &content, &wrapped));
    enrolment->wrapped = km_pb_bytes(km_arena_copy(arena, km_buffer_span(&wrapped)));
    *out = enrolment;
    return KM_SUCCESS;
}

km_status km_enrolment_check(km_keyring *keyring, const char *group, const km_card_id *card, km_span wrapped) {
    Pb__WrappedVersion enrolment = record(ENROLMENT_TYPE, group, KM_SPAN(card->bytes), KM_SPAN(card->bytes));
    enrolment.wrapped = km_pb_bytes(wrapped);
    KM_AUTO(km_material) content = {0};
    if (km_keyring_unwrap(keyring, &enrolment, &content).code != KM_OK)
        return km_fail(KM_DENIED, "the card %s is not enrolled in the group '%.64s'; see 'kmsctl card enrol'",
                       card->text, group);
    return KM_SUCCESS;
}

km_status km_copy_seal(km_keyring *keyring, const km_copy_address *address, const km_card_export *exported,
                       km_buffer *out) {
    Pb__WrappedVersion copy = record(COPY_TYPE, address->group, KM_SPAN(address->receiver->bytes), address->version_id);
    KM_AUTO(km_material) content = {0};
    km_xdr_put_bytes(&content.key, exported->pkcs8);
    km_xdr_put_bytes(&content.key, exported->kek);
    return km_keyring_wrap(keyring, &copy, &content, out);
}

km_status km_copy_open(km_keyring *keyring, const km_copy_address *address, km_span wrapped, km_material *room,
                       km_card_export *out) {
    Pb__WrappedVersion copy = record(COPY_TYPE, address->group, KM_SPAN(address->receiver->bytes), address->version_id);
    copy.wrapped = km_pb_bytes(wrapped);
    if (km_keyring_unwrap(keyring, &copy, room).code != KM_OK)
        return km_fail(KM_DENIED, "the copy was not made by a worker of this group, of this version and for this card");
    km_xdr in = {.rest = km_buffer_span(&room->key)};
    out->pkcs8 = km_xdr_bytes(&in);
    out->kek = km_xdr_bytes(&in);
    return KM_SUCCESS;
}
