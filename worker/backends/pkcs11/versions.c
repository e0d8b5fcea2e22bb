#include "worker/backends/pkcs11/versions.h"

#include "common/formats/encoding.h"
#include "worker/backends/pkcs11/families.h"
#include "worker/backends/pkcs11/missing_objects.h"

#define LABEL_PREFIX "keymill-"
enum { REFERENCE_FORMAT = 1, LABEL_CLUSTER_BYTES = 8, MAX_INVENTORY_KEYS = 50000 };
// After a failure, this many keys are searched for one without its id. A YubiHSM holds no more.
enum { MAX_KEYS_EXAMINED = 256 };
// What a key's backend_note holds: its object handle, and the opening of the session for which that is valid.
enum { NOTE_HANDLE, NOTE_OPENING };

typedef struct {
    bool adopted;
    km_span id, label;
} reference;

static void put_reference(const reference *names, km_buffer *out) {
    km_buffer_append_u32(out, REFERENCE_FORMAT);
    km_buffer_append_u32(out, names->adopted);
    km_buffer_append_sized(out, names->id);
    km_buffer_append_sized(out, names->label);
}

static KM_RESULT read_reference(const km_unwrapped_key *key, reference *out) {
    km_span in = km_buffer_span(&key->material.key);
    uint32_t format = 0, adopted = 0, len = 0;
    KM_TRY(km_span_take_u32(&in, "reference", &format));
    if (format != REFERENCE_FORMAT)
        return km_fail(KM_PRECONDITION, "the key was made by a newer Keymill; upgrade this worker");
    KM_TRY(km_span_take_u32(&in, "reference", &adopted));
    out->adopted = adopted;
    KM_TRY(km_span_take_u32(&in, "reference", &len));
    KM_TRY(km_span_take(&in, len, "reference", &out->id));
    KM_TRY(km_span_take_u32(&in, "reference", &len));
    return km_span_take(&in, len, "reference", &out->label);
}

km_buffer km_p11_cluster_label(km_span cluster_id) {
    km_buffer label = {0};
    km_buffer_append_text(&label, LABEL_PREFIX);
    km_hex_encode((km_span){cluster_id.data, LABEL_CLUSTER_BYTES}, &label);
    return label;
}

static bool is_keymill_label(km_span label) {
    return km_span_starts_with(label, LABEL_PREFIX) &&
           label.len == strlen(LABEL_PREFIX) + 2 * (size_t)LABEL_CLUSTER_BYTES;
}

static CK_OBJECT_CLASS class_of(const km_key_type *type) {
    return type->is_asymmetric ? CKO_PRIVATE_KEY : CKO_SECRET_KEY;
}

static KM_RESULT describe(km_p11_session *session, const km_p11_family *family, const km_p11_key *key, bool adopted,
                          km_material *out) {
    km_material_free(out); // A step may run twice.
    put_reference(&(reference){.adopted = adopted, .id = key->id, .label = key->label}, &out->key);
    return family->describe(session, key, &out->public_key);
}

static KM_RESULT adopt(km_p11_session *session, const km_p11_family *family, const km_new_key *wanted,
                       km_material *out) {
    __attribute__((cleanup(km_p11_uri_free))) P11KitUri *uri = NULL;
    KM_TRY(km_p11_uri_parse(wanted->adopt_object, &uri));
    if (p11_kit_uri_get_module_path(uri) || p11_kit_uri_get_pin_source(uri))
        return km_fail(KM_INVALID, "the URI of a key to adopt names only the key; the worker has the module and PIN");

    CK_TOKEN_INFO token;
    KM_TRY(km_p11_check(session, "C_GetTokenInfo", session->calls->C_GetTokenInfo(session->slot, &token)));
    if (!p11_kit_uri_match_token_info(uri, &token))
        return km_fail(KM_INVALID, "the URI names another token than this group's; choose its group with --group");

    km_p11_key key = {.type = wanted->type};
    km_status found = km_p11_find_named(session, class_of(wanted->type), uri, &key.handle);
    // It may have been made a moment ago, perhaps after an earlier attempt to adopt it, so no miss is remembered.
    session->view_is_stale = found.code == KM_NOT_FOUND;
    KM_TRY(found.code == KM_NOT_FOUND ? km_fail(KM_INVALID, "%s", found.message) : found);
    KM_AUTO(km_buffer) id = {0};
    KM_AUTO(km_buffer) label = {0};
    KM_TRY(km_p11_read(session, key.handle, CKA_ID, &id));
    KM_TRY(km_p11_read(session, key.handle, CKA_LABEL, &label));
    key.id = km_buffer_span(&id);
    key.label = km_buffer_span(&label);

    // Adopting a root key would let a caller unseal the wrapping keys.
    if (km_p11_is_root_key_id(key.id))
        return km_fail(KM_PRECONDITION, "that object is a root key, which can never be adopted");
    // Adopting another key's version would let a caller use it outside that key's policy.
    if (is_keymill_label(key.label))
        return km_fail(KM_PRECONDITION, "that object is a version of a Keymill key already");
    return describe(session, family, &key, true, out);
}

static bool has_key_without_id(km_p11_session *session, const km_p11_key *key) {
    CK_ATTRIBUTE template[] = {KM_P11_NUMBER(CKA_CLASS, class_of(key->type)), KM_P11_BYTES(CKA_LABEL, key->label)};
    CK_OBJECT_HANDLE keys[MAX_KEYS_EXAMINED];
    size_t count = KM_COUNT(keys);
    if (km_p11_find(session, template, KM_COUNT(template), keys, &count).code != KM_OK)
        return false;
    for (size_t i = 0; i < count; i++) {
        KM_AUTO(km_buffer) id = {0};
        if (km_p11_read(session, keys[i], CKA_ID, &id).code == KM_OK && id.len != KM_ID_BYTES)
            return true;
    }
    return false;
}

static KM_RESULT generate(km_p11_session *session, const km_p11_family *family, km_p11_key *key) {
    km_status status = family->generate(session, key);
    if (session->last_result == CKR_DEVICE_MEMORY) // Here it means that the token is full.
        return km_status_as(KM_PRECONDITION, status);
    if (status.code == KM_OK || km_p11_may_be_busy(session) || !has_key_without_id(session, key))
        return status;

    // Each retry would leave another. None is destroyed, since a key in use looks the same if its id cannot be read.
    session->lost = false;
    return km_fail(KM_PRECONDITION,
                   "the token keeps keys without their 16-byte ids, which 'kmsctl doctor' lists; a YubiHSM needs the "
                   "right to put, get and delete opaque objects: %s",
                   status.message);
}

km_status km_p11_version_create(km_p11_session *session, km_span cluster_id, const km_new_key *wanted,
                                km_material *out) {
    const km_key_type *type = wanted->type;
    const km_p11_family *family = NULL;
    KM_TRY(km_p11_family_find(type, &family));
    if (wanted->adopt_object[0])
        return adopt(session, family, wanted, out);

    KM_AUTO(km_buffer) label = km_p11_cluster_label(cluster_id);
    km_p11_key key = {.type = type, .id = km_pb_span(wanted->version->version_id), .label = km_buffer_span(&label)};
    if (km_p11_is_root_key_id(key.id))
        return km_fail(KM_INVALID, "a version cannot have the id of a root key");

    km_status status = km_p11_find_one(session, class_of(type), &key.id, &key.label, &key.handle);
    if (status.code == KM_NOT_FOUND)
        status = generate(session, family, &key);
    if (status.code == KM_UNSUPPORTED)
        return km_fail(KM_UNSUPPORTED, "the token cannot generate a key of type %s: %s", type->name, status.message);
    KM_TRY(status);
    return describe(session, family, &key, false, out);
}

// Succeeds if a version that was not found is certainly not in the token.
static KM_RESULT confirm_absent(km_p11_session *session, const km_unwrapped_key *key) {
    KM_TRY(km_p11_check_login(session));
    if (km_p11_confirm_absent(session, KM_SPAN(key->version_id)))
        return KM_SUCCESS;
    return km_fail(KM_UNAVAILABLE,
                   "the token's module does not show version %u of the key, and cannot be restarted "
                   "just now to look again; try again shortly",
                   key->number);
}

km_status km_p11_version_find(km_p11_session *session, km_unwrapped_key *key, CK_OBJECT_HANDLE *out) {
    if (key->backend_note[NOTE_OPENING] != session->openings) {
        reference names = {0};
        KM_TRY(read_reference(key, &names));
        km_status status = km_p11_find_one(session, class_of(key->type), &names.id, &names.label, out);
        if (status.code == KM_NOT_FOUND)
            KM_TRY(confirm_absent(session, key));
        if (status.code == KM_NOT_FOUND) // Another token of the group may have it.
            return km_fail(KM_UNAVAILABLE, "version %u of the key is not in the token: it was deleted, or relabelled",
                           key->number);
        KM_TRY(status);
        key->backend_note[NOTE_HANDLE] = *out;
        key->backend_note[NOTE_OPENING] = session->openings;
    }
    *out = key->backend_note[NOTE_HANDLE];
    return KM_SUCCESS;
}

// A token whose PIN is optional hides from a worker without it the private halves that other workers have made.
static KM_RESULT check_private_half_is_shown(km_p11_session *session, const km_unwrapped_key *key,
                                             const reference *names) {
    if (session->has_login || !key->type->is_asymmetric)
        return KM_SUCCESS;
    CK_TOKEN_INFO token;
    KM_TRY(km_p11_check(session, "C_GetTokenInfo", session->calls->C_GetTokenInfo(session->slot, &token)));
    CK_OBJECT_HANDLE private_half = 0;
    if (!(token.flags & CKF_USER_PIN_INITIALIZED) ||
        km_p11_find_one(session, CKO_PRIVATE_KEY, &names->id, &names->label, &private_half).code == KM_OK)
        return KM_SUCCESS;
    return km_fail(KM_UNAVAILABLE,
                   "the token shows only the public half of version %u without a login, so nothing was destroyed; add "
                   "&pin-source=FILE to the worker's URI",
                   key->number);
}

km_status km_p11_version_destroy(km_p11_session *session, km_unwrapped_key *key) {
    reference names = {0};
    KM_TRY(read_reference(key, &names));
    if (names.adopted)
        return KM_SUCCESS;

    key->backend_note[NOTE_OPENING] = 0;
    CK_ATTRIBUTE template[] = {KM_P11_BYTES(CKA_ID, names.id), KM_P11_BYTES(CKA_LABEL, names.label)};
    CK_OBJECT_HANDLE objects[8];
    size_t count = KM_COUNT(objects);
    KM_TRY(km_p11_check_login(session)); // Otherwise only the public half of a pair would be found.
    KM_TRY(km_p11_find(session, template, KM_COUNT(template), objects, &count));
    if (count == 0)
        return confirm_absent(session, key);
    KM_TRY(check_private_half_is_shown(session, key, &names));

    for (size_t i = 0; i < count; i++) {
        km_status status = KM_P11(session, C_DestroyObject, objects[i]);
        // A module may also go on showing an object that another process has destroyed.
        session->view_is_stale = session->last_result == CKR_OBJECT_HANDLE_INVALID;
        KM_TRY(status);
    }
    km_p11_note_destroyed(session, KM_SPAN(key->version_id));
    return KM_SUCCESS;
}

static KM_RESULT describe_object(km_p11_session *session, CK_OBJECT_HANDLE key, km_span label, km_arena *arena,
                                 Pb__CardObject **out) {
    KM_AUTO(km_buffer) id = {0};
    KM_TRY(km_p11_read(session, key, CKA_ID, &id));
    KM_AUTO(km_buffer) name = {0};
    km_buffer_printf(&name, "pkcs11:object=%.*s;id=", KM_SHOW(label));
    for (size_t i = 0; i < KM_MIN(id.len, KM_ID_BYTES); i++)
        km_buffer_printf(&name, "%%%02x", id.data[i]);
    *out = km_pb_new(arena, &pb__card_object__descriptor);
    (*out)->name = km_arena_text(arena, km_buffer_span(&name));
    if (id.len == KM_ID_BYTES)
        (*out)->version_id = km_pb_bytes(km_arena_copy(arena, km_buffer_span(&id)));
    return KM_SUCCESS;
}

km_status km_p11_inventory(km_p11_session *session, km_span cluster_id, km_buffer *out) {
    static const CK_OBJECT_CLASS classes[] = {CKO_SECRET_KEY, CKO_PRIVATE_KEY};
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) label = km_p11_cluster_label(cluster_id);
    CK_OBJECT_HANDLE *keys = KM_ARENA_NEW(&arena, CK_OBJECT_HANDLE, MAX_INVENTORY_KEYS + 1);
    Pb__Inventory inventory = PB__INVENTORY__INIT;
    for (size_t i = 0; i < KM_COUNT(classes); i++) {
        CK_ATTRIBUTE template[] = {KM_P11_NUMBER(CKA_CLASS, classes[i]), KM_P11_BYTES(CKA_LABEL, label)};
        size_t count = MAX_INVENTORY_KEYS + 1 - inventory.n_objects;
        KM_TRY(km_p11_find(session, template, KM_COUNT(template), keys + inventory.n_objects, &count));
        inventory.n_objects += count;
    }
    if (inventory.n_objects > MAX_INVENTORY_KEYS)
        return km_fail(KM_OUT_OF_RANGE, "the token has over %d of this cluster's keys, too many to list",
                       MAX_INVENTORY_KEYS);

    inventory.objects = KM_ARENA_NEW(&arena, Pb__CardObject *, inventory.n_objects);
    for (size_t i = 0; i < inventory.n_objects; i++)
        KM_TRY(describe_object(session, keys[i], km_buffer_span(&label), &arena, &inventory.objects[i]));
    km_pack(&inventory, out);
    return KM_SUCCESS;
}
