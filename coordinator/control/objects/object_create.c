// CreateObject. A worker makes the versions first, outside any transaction, as for any key.
#include <openssl/sha.h>

#include "common/base/name.h"
#include "common/crypto/public_pem.h"
#include "common/objects/material_plan.h"
#include "common/objects/object_life.h"
#include "common/objects/object_name.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/context/worker_task.h"
#include "coordinator/control/keys/key_version.h"
#include "coordinator/control/objects/handlers.h"
#include "coordinator/control/objects/object_change.h"
#include "store/certificate_chains.h"

typedef struct {
    km_stored_key stored;
    km_material_plan plan;
    Pb__WrappedVersion *described;
    km_new_version version;
} new_object;

// The object, and for a pair that is generated its public half.
typedef struct {
    new_object items[2];
    size_t count;
} new_objects;

static KM_RESULT require_grant(const km_handler_context *context, km_method_id method, const char *name) {
    KM_TRY(km_name_check(km_span_of(name), "key"));
    if (!km_context_allows(context, method, name))
        return km_fail(KM_DENIED, "permission denied: this also needs the grant '%s' on '%s'",
                       km_method_by_id(method)->grant, name);
    return KM_SUCCESS;
}

static KM_RESULT check_request(const km_handler_context *context, const Pb__CreateObjectRequest *request) {
    if (request->material.len > 0)
        KM_TRY(require_grant(context, KM_METHOD_IMPORT_KEY, request->key));
    if (request->replaced)
        KM_TRY(require_grant(context, KM_METHOD_UPDATE_OBJECT, request->replaced->key));
    if (!request->public_object)
        return KM_SUCCESS;

    KM_TRY(require_grant(context, KM_METHOD_CREATE_OBJECT, request->public_object->key));
    if (request->material.len > 0)
        return km_fail(KM_INVALID,
                       "a public object goes only with a pair that is generated; store each half by itself");
    if (strcmp(request->key, request->public_object->key) == 0)
        return km_fail(KM_INVALID, "the two halves of a pair need different names");
    return KM_SUCCESS;
}

// Clients hold on to a name as the identifier of the material, so no later object may take it.
static KM_RESULT check_name_never_used(km_handler_context *context, const char *name) {
    KM_TRY(km_store_check_key_name_free(context->store, context->namespace, name));
    km_stored_key deleted;
    km_status status =
        km_store_read_deleted_key(context->store, context->namespace, name, "", context->arena, &deleted);
    if (status.code == KM_OK)
        return km_fail(KM_EXISTS, "a deleted key had the name '%s', and an object needs one that no key has had", name);
    return status.code == KM_NOT_FOUND ? KM_SUCCESS : status;
}

static KM_RESULT draft(km_handler_context *context, const char *name, km_attributes given, bool generated,
                       new_object *out) {
    KM_TRY(km_name_check(km_span_of(name), "key"));
    if (km_span_starts_with(km_span_of(name), KM_OBJECT_NAME_PREFIX) && km_object_name_scope(km_span_of(name)).len == 0)
        return km_fail(KM_INVALID, "an object whose name starts with 'kmip.' must have a KMIP client's form of name: "
                                   "'kmip.', a scope, '.' and 32 hex digits");

    KM_TRY(km_key_draft_bare(context, name, &out->stored));
    Pb__Key *key = out->stored.key;
    KM_TRY(km_object_start(key, given, generated, context->start_time, context->arena, &context->object_fault));
    key->imported = !generated;
    out->plan.attributes = KM_ATTRIBUTES_OF(key);
    return KM_SUCCESS;
}

static KM_RESULT plan(km_handler_context *context, const Pb__CreateObjectRequest *request, new_objects *out) {
    bool generated = request->material.len == 0;
    const Pb__PublicObject *half = request->public_object;
    out->count = half ? 2 : 1;
    KM_TRY(draft(context, request->key, KM_ATTRIBUTES_OF(request), generated, &out->items[0]));
    if (half)
        KM_TRY(draft(context, half->key, KM_ATTRIBUTES_OF(half), generated, &out->items[1]));

    km_material_plan *first = &out->items[0].plan, *second = half ? &out->items[1].plan : NULL;
    if (generated)
        KM_TRY(km_material_plan_generation(first, second, context->arena, &context->object_fault));
    else
        KM_TRY(km_material_plan_storage(first, km_pb_span(request->material), context->arena, &context->object_fault));

    for (new_object *object = out->items; object < out->items + out->count; object++) {
        object->stored.key->type = object->plan.type->name;
        KM_TRY(km_version_describe(context->arena, object->stored.key, 1, &object->described));
        object->described->public_only = object->plan.public_only;
    }
    return KM_SUCCESS;
}

static KM_RESULT take_version(new_object *object, const Pb__NewObject *made, km_arena *arena) {
    if (!made || !made->version || made->digest.len > SHA256_DIGEST_LENGTH)
        return km_fail(KM_INTERNAL, "a worker returned an object that cannot be");
    if (made->digest.len > 0)
        km_material_plan_add_digest(&object->plan, km_pb_span(made->digest), arena);
    KM_ATTRIBUTES_PUT(object->stored.key, object->plan.attributes);
    return km_version_complete(object->described, made->version, arena, &object->version);
}

static KM_RESULT make_versions(km_handler_context *context, ProtobufCBinaryData material, new_objects *objects) {
    new_object *object = &objects->items[0], *half = objects->count > 1 ? &objects->items[1] : NULL;
    Pb__MakeObjectTask request = PB__MAKE_OBJECT_TASK__INIT;
    request.version = object->described;
    request.material = material;
    request.public_key = km_pb_bytes(object->plan.public_key);
    request.size_bytes = object->plan.size_bytes;
    if (half) {
        request.public_version = half->described;
        request.format = (uint32_t)km_material_plan_number(&object->plan, KM_TAG_KEY_FORMAT_TYPE);
        request.public_format = (uint32_t)km_material_plan_number(&half->plan, KM_TAG_KEY_FORMAT_TYPE);
    }

    km_worker_task task = {.operation = PB__TASK__TASK_MAKE_OBJECT,
                           .backend = KM_SOFTWARE_BACKEND,
                           .key_type = object->plan.type->name,
                           .feature = KM_FEATURE_OBJECT,
                           .request = &request,
                           .response_type = &pb__make_object_result__descriptor};
    Pb__MakeObjectResult *result = NULL;
    KM_TRY(km_worker_task_run(context, &task, &result));
    KM_TRY(take_version(object, result->object, context->arena));
    return half ? take_version(half, result->public_object, context->arena) : KM_SUCCESS;
}

// A link can name any key, so the answer must not tell of one that the caller may not describe.
static KM_RESULT check_successor_is_gone(km_handler_context *context, const char *name, const Pb__Attribute *link) {
    km_span linked = km_attribute_value_bytes(km_attribute_field(link, KM_TAG_LINKED_OBJECT_IDENTIFIER));
    const char *successor = km_arena_text(context->arena, linked);
    if (require_grant(context, KM_METHOD_DESCRIBE_OBJECT, successor).code == KM_OK) {
        km_stored_key stored;
        km_status status =
            km_store_read_key_settings(context->store, context->namespace, successor, context->arena, &stored);
        if (status.code != KM_OK)
            return status.code == KM_NOT_FOUND ? KM_SUCCESS : status;
    }
    context->object_fault = KM_OBJECT_FAULT_STATE;
    return km_fail(KM_PRECONDITION, "the object '%.64s' was replaced already, by '%.64s'; replace that one", name,
                   successor);
}

// Gives the caller's edits, after those that delete the links to replacements that were destroyed. Changes take turns,
// so of two calls that replace one object, the second finds the link that the first has added, and is refused.
static KM_RESULT plan_replacement(km_handler_context *context, const Pb__UpdateObjectRequest *asked,
                                  Pb__UpdateObjectRequest *out) {
    km_stored_key old;
    KM_TRY(km_object_read(context, asked->key, &old));
    out->key = asked->key;
    out->edits = KM_ARENA_NEW(context->arena, Pb__AttributeEdit *, old.key->n_attributes + asked->n_edits);

    for (size_t i = 0; i < old.key->n_attributes; i++) {
        Pb__Attribute *link = old.key->attributes[i];
        if (!km_attribute_is_link(link, KM_KMIP_LINK_TYPE_REPLACEMENT_OBJECT_LINK))
            continue;
        KM_TRY(check_successor_is_gone(context, asked->key, link));
        Pb__AttributeEdit *edit =
            km_attribute_edit_new(context->arena, PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_DELETE, link);
        km_attribute_edit_choose_index(edit, link->index);
        out->edits[out->n_edits++] = edit;
    }
    for (size_t i = 0; i < asked->n_edits; i++)
        out->edits[out->n_edits++] = asked->edits[i];
    return KM_SUCCESS;
}

static KM_RESULT update_replaced(km_handler_context *context, const Pb__CreateObjectRequest *request) {
    Pb__UpdateObjectRequest update = PB__UPDATE_OBJECT_REQUEST__INIT;
    KM_TRY(plan_replacement(context, request->replaced, &update));
    Pb__UpdateObjectResponse updated = PB__UPDATE_OBJECT_RESPONSE__INIT;
    const char *edits = "";
    KM_TRY(km_object_update(context, &update, &updated, &edits));
    return km_audit_also(context,
                         (km_audit_note){
                             .subject = request->replaced->key,
                             .operation = km_method_by_id(KM_METHOD_UPDATE_OBJECT)->grant,
                             .detail = km_arena_printf(context->arena, "replacement=%s %s", request->key, edits),
                         });
}

// A certificate is public unless its owner says otherwise. A copy in the place of its version's chain lets those who
// may describe it read it, with no worker and no export.
static KM_RESULT put_certificate(km_handler_context *context, const new_object *object) {
    const Pb__Key *key = object->stored.key;
    if (object->plan.certificate.len == 0 || !key->exportable)
        return KM_SUCCESS;
    const char *pem = km_pem_encode(object->plan.type->pem_label, object->plan.certificate, context->arena);
    return km_store_put_certificate_chain(context->store, key->id, key->latest_version, pem);
}

static KM_RESULT put(km_handler_context *context, new_object *object, km_audit_note *note) {
    Pb__Key *key = object->stored.key;
    KM_TRY(check_name_never_used(context, key->name));
    KM_TRY(km_key_put_first_versions(context, &object->stored, &object->version, 1));
    KM_TRY(km_store_put_object(context->store, &object->stored, &context->object_fault));
    KM_TRY(put_certificate(context, object));

    *note = (km_audit_note){
        .subject = key->name,
        .operation = km_method_by_id(key->imported ? KM_METHOD_IMPORT_KEY : KM_METHOD_CREATE_OBJECT)->grant,
        .detail = km_key_creation_detail(key, context->arena),
    };
    return KM_SUCCESS;
}

km_status km_handle_create_object(km_handler_context *context, const Pb__CreateObjectRequest *request,
                                  Pb__CreateObjectResponse *response) {
    KM_TRY(check_request(context, request));
    new_objects objects = {0};
    KM_TRY(plan(context, request, &objects));
    KM_TRY(make_versions(context, request->material, &objects));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    if (request->replaced)
        KM_TRY(update_replaced(context, request));

    km_audit_note note;
    KM_TRY(put(context, &objects.items[0], &note));
    response->key = objects.items[0].stored.key;
    if (objects.count > 1) {
        KM_TRY(km_audit_also(context, note));
        KM_TRY(put(context, &objects.items[1], &note));
        response->public_key = objects.items[1].stored.key;
    }
    return km_commit(context, &change, response, note);
}
