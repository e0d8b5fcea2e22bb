#include "client/pkcs11/objects/change.h"

#include "client/pkcs11/objects/attributes.h"
#include "client/pkcs11/objects/draft.h"
#include "client/pkcs11/objects/lookup.h"
#include "client/pkcs11/objects/object_table.h"
#include "client/pkcs11/objects/search.h"
#include "client/pkcs11/objects/session_objects.h"
#include "client/pkcs11/objects/storing.h"
#include "common/objects/object_use.h"

CK_RV km_ck_change_stored(km_ck_call *call, const Pb__Key *key, const km_ck_stored *stored) {
    Pb__UpdateObjectRequest of_object = PB__UPDATE_OBJECT_REQUEST__INIT;
    of_object.key = key->name;
    of_object.edits = km_ck_stored_edits(key, stored, &call->arena, &of_object.n_edits);
    if (of_object.n_edits == 0)
        return CKR_OK;

    Pb__UpdateKeyRequest of_key = PB__UPDATE_KEY_REQUEST__INIT;
    of_key.key = key->name;
    of_key.attribute_edits = of_object.edits;
    of_key.n_attribute_edits = of_object.n_edits;
    of_key.omit_versions = true;
    km_status status = km_key_is_object(key) ? km_ck_rpc(call, KM_METHOD_UPDATE_OBJECT, &of_object, NULL)
                                             : km_ck_rpc_on_key(call, KM_METHOD_UPDATE_KEY, key, &of_key, NULL);
    km_ck_search_note_change();
    return km_ck_result(call, status);
}

// The other half of a pair changes too, and so may the labels of other versions.
static KM_CK_RESULT read_again(km_ck_call *call, const km_ck_object *object) {
    km_ck_lookup lookup = km_ck_lookup_begin(call);
    KM_CK_TRY(km_ck_result(call, km_ck_lookup_name(&lookup, object->key_name)));
    return km_ck_lookup_finish(&lookup);
}

// Applies the template to a copy of the object. An attribute that cannot change is refused, unless it would stay as it
// is.
static KM_CK_RESULT draft_change(const km_ck_call *call, const km_ck_object *object, km_ck_template template,
                                 km_ck_object *draft) {
    KM_CK_TRY(km_ck_template_check(call, template, km_ck_class_of(object), km_ck_key_type_of(object)));
    KM_CK_TRY(km_ck_template_apply(call, template, draft));
    if (!km_ck_object_is_in_cluster(object) && !km_ck_template_boolean(template, CKA_EXTRACTABLE, true))
        draft->extractable = false;

    unsigned lifted =
        (draft->flags & ~object->flags & KM_CK_READABLE) | (object->flags & ~draft->flags & KM_CK_NO_MODIFY);
    if (lifted)
        return km_ck_fail(call, CKR_ATTRIBUTE_READ_ONLY, "an object stays sensitive, or unmodifiable, once it is");
    for (size_t i = 0; i < template.count; i++) {
        const CK_ATTRIBUTE *given = &template.items[i];
        if (given->type != CKA_LABEL && !(given->type & CKA_VENDOR_DEFINED) && !km_ck_attribute_matches(draft, given))
            return km_ck_fail(call, CKR_ATTRIBUTE_READ_ONLY, "the attribute 0x%lx cannot change", given->type);
    }
    return CKR_OK;
}

// ---- C_SetAttributeValue

static void change_label(const km_ck_object *object, km_span label, const Pb__Key *key, km_ck_stored *stored) {
    bool is_half =
        !key->versions[0]->public_only && object->type && object->type->is_asymmetric && !object->is_keymill_object;
    if (is_half && km_ck_class_of(object) == CKO_PUBLIC_KEY) {
        stored->public_label = label;
        return;
    }
    if (is_half && stored->public_label.len == 0 && !(stored->flags & KM_CK_NO_PUBLIC_OBJECT))
        stored->public_label = object->label;
    stored->label = label;
}

static KM_CK_RESULT change_token_object(km_ck_call *call, const km_ck_object *object, const km_ck_object *draft) {
    const Pb__Key *key = NULL;
    KM_CK_TRY(km_ck_lookup_key_of(call, object, &key));
    km_ck_stored stored = km_ck_stored_read(key, &call->arena);
    if (key->n_versions == 0 || (stored.version && stored.version != object->identity.version))
        return km_ck_fail(call, CKR_ATTRIBUTE_READ_ONLY, "the attributes of '%s' belong to its version %u", key->name,
                          stored.version);

    stored.version = object->identity.version;
    stored.flags = (stored.flags | (draft->flags & ~object->flags)) & ~(object->flags & ~draft->flags);
    if (!km_span_equal(draft->subject, object->subject))
        stored.subject = draft->subject;
    if (!km_span_equal(draft->label, object->label))
        change_label(object, draft->label, key, &stored);
    if (!km_span_equal(draft->id, object->id)) {
        stored.id = draft->id;
        stored.certified_key = km_ck_stored_of(draft, NULL).certified_key;
    }
    KM_CK_TRY(km_ck_change_stored(call, key, &stored));
    return read_again(call, object);
}

static bool differs(const km_ck_object *a, const km_ck_object *b) {
    return a->flags != b->flags || !km_span_equal(a->id, b->id) || !km_span_equal(a->label, b->label) ||
           !km_span_equal(a->subject, b->subject);
}

CK_RV C_SetAttributeValue(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE handle, CK_ATTRIBUTE *attributes,
                          CK_ULONG count) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    km_ck_template template;
    KM_CK_HELD_OBJECT object = NULL;
    KM_CK_TRY(km_ck_template_take(attributes, count, &template));
    KM_CK_TRY(km_ck_object_table_get(&call, handle, &object));
    KM_CK_TRY(km_ck_check_may_write(&call, object));
    if (!km_ck_attribute_is_true(object, CKA_MODIFIABLE))
        return km_ck_fail(&call, CKR_ACTION_PROHIBITED, "the object is not modifiable");

    km_ck_object draft = *object;
    KM_CK_TRY(draft_change(&call, object, template, &draft));
    if (!object->on_token)
        return km_ck_object_table_replace(handle, object, &draft);
    return differs(object, &draft) ? change_token_object(&call, object, &draft) : CKR_OK;
}

// ---- C_CopyObject

// The copy takes the key over, and the session object goes on using it.
static KM_CK_RESULT keep_session_key(km_ck_call *call, const km_ck_object *draft, CK_OBJECT_HANDLE *out) {
    const Pb__Key *key = NULL;
    KM_CK_TRY(km_ck_lookup_key_of(call, draft, &key));
    if (!(km_ck_stored_read(key, &call->arena).flags & KM_CK_SESSION_KEY))
        return km_ck_fail(call, CKR_ACTION_PROHIBITED, "the key '%s' is a token object already", key->name);
    if (!km_ck_patterns_match(&call->settings->keys, key->name) ||
        !km_ck_patterns_match(&call->settings->types, key->type))
        return km_ck_fail(call, CKR_ACTION_PROHIBITED, "the setting 'keys' or 'types' would hide '%s'", key->name);

    km_ck_stored stored = km_ck_stored_of(draft, NULL);
    KM_CK_TRY(km_ck_change_stored(call, key, &stored));
    KM_CK_TRY(read_again(call, draft));
    *out = km_ck_object_table_find(&draft->identity);
    return *out != CK_INVALID_HANDLE ? CKR_OK : CKR_FUNCTION_FAILED;
}

CK_RV C_CopyObject(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE handle, CK_ATTRIBUTE *attributes, CK_ULONG count,
                   CK_OBJECT_HANDLE *copy) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    km_ck_template template;
    KM_CK_HELD_OBJECT object = NULL;
    if (!copy)
        return CKR_ARGUMENTS_BAD;
    KM_CK_TRY(km_ck_template_take(attributes, count, &template));
    KM_CK_TRY(km_ck_object_table_get(&call, handle, &object));

    km_ck_object draft = *object;
    draft.on_token = km_ck_template_boolean(template, CKA_TOKEN, object->on_token);
    draft.destroyable = km_ck_template_boolean(template, CKA_DESTROYABLE, true);
    draft.identity.chain_place = 0;
    KM_CK_TRY(draft_change(&call, object, template, &draft));
    KM_CK_TRY(km_ck_check_may_write(&call, &draft));
    if (!draft.on_token)
        return km_ck_session_object_add(&call, &draft, copy);

    // The module has the whole value of anything but a private key, and a secret that it has never seen.
    if (km_ck_class_of(object) == CKO_PRIVATE_KEY || object->value.len == 0)
        return keep_session_key(&call, &draft, copy);
    draft.flags &= ~(unsigned)KM_CK_NO_PUBLIC_OBJECT;
    return km_ck_object_add(&call, &draft, (km_span){0}, copy);
}
