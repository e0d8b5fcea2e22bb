// Makes the calls of a run's steps.
#include "client/kmsctl/apply/report.h"
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/formats/state_fields.h"

// Each of these requests has one field: the whole item, or its name.
static const struct {
    km_method_id put, remove;
} methods[KM_STATE_KINDS] = {
    [KM_STATE_ISSUER] = {.put = KM_METHOD_PUT_ISSUER, .remove = KM_METHOD_DELETE_ISSUER},
    [KM_STATE_NAMESPACE] = {.put = KM_METHOD_CREATE_NAMESPACE, .remove = KM_METHOD_DELETE_NAMESPACE},
    [KM_STATE_POLICY] = {.put = KM_METHOD_PUT_POLICY, .remove = KM_METHOD_DELETE_POLICY},
    [KM_STATE_ROLE] = {.put = KM_METHOD_PUT_ROLE, .remove = KM_METHOD_DELETE_ROLE},
};

static KM_RESULT send_item(km_apply *run, km_method_id method, const km_state_item *item, const void *message) {
    const ProtobufCFieldDescriptor *field = &km_methods[method].request->fields[0];
    void *request = km_pb_new(run->arena, km_methods[method].request);
    *(const void **)km_field_value(request, field) = field->type == PROTOBUF_C_TYPE_STRING ? item->name : message;
    const char *namespace = item->kind == KM_STATE_NAMESPACE ? "" : item->namespace;
    void *response;
    KM_TRY(km_apply_session_call(&run->session, namespace, method, request, &response));

    const Pb__IssuerStatus *issuer =
        method == KM_METHOD_PUT_ISSUER ? ((Pb__PutIssuerResponse *)response)->status : NULL;
    if (issuer && *issuer->fault)
        km_cli_say("The issuer '%s' was stored, but did not answer: %s", item->name, issuer->fault);
    return KM_SUCCESS;
}

static bool has_label(const Pb__Key *key, const char *name, const char *value) {
    for (size_t i = 0; i < key->n_labels; i++)
        if (strcmp(key->labels[i]->key, name) == 0)
            return !value || strcmp(key->labels[i]->value, value) == 0;
    return false;
}

static void change_labels(km_arena *arena, const Pb__Key *key, const Pb__Key *stored, Pb__UpdateKeyRequest *request) {
    request->remove_labels = KM_ARENA_NEW(arena, const char *, stored->n_labels);
    for (size_t i = 0; i < stored->n_labels; i++)
        if (!has_label(key, stored->labels[i]->key, NULL))
            request->remove_labels[request->n_remove_labels++] = stored->labels[i]->key;

    request->set_labels = KM_ARENA_NEW(arena, Pb__UpdateKeyRequest__SetLabelsEntry *, key->n_labels);
    for (size_t i = 0; i < key->n_labels; i++) {
        if (has_label(stored, key->labels[i]->key, key->labels[i]->value))
            continue;
        Pb__UpdateKeyRequest__SetLabelsEntry *label =
            km_pb_new(arena, &pb__update_key_request__set_labels_entry__descriptor);
        label->key = key->labels[i]->key;
        label->value = key->labels[i]->value;
        request->set_labels[request->n_set_labels++] = label;
    }
}

// Sets the request's field that has the name of the key's field. Returns false if it has none.
static bool copy_setting(const Pb__Key *key, const km_state_field *field, ProtobufCMessage *request) {
    static const size_t sizes[] = {
        [KM_FIELD_TEXT] = sizeof(char *),     [KM_FIELD_BOOL] = sizeof(protobuf_c_boolean),
        [KM_FIELD_NUMBER] = sizeof(uint32_t), [KM_FIELD_DURATION] = sizeof(uint64_t),
        [KM_FIELD_TEXTS] = sizeof(void *),    [KM_FIELD_MESSAGES] = sizeof(void *),
        [KM_FIELD_LABELS] = sizeof(void *), // The entries of all maps of text are encoded alike.
    };
    const ProtobufCFieldDescriptor *target = km_field_named(request, field->proto->name);
    if (!target)
        return false;
    memcpy(km_field_value(request, target), km_field_value(key, field->proto), sizes[field->form]);
    if (target->label == PROTOBUF_C_LABEL_REPEATED)
        *km_field_count(request, target) = *km_field_count(key, field->proto);
    if (target->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        *(uint32_t *)((char *)request + target->quantifier_offset) = target->id;
    return true;
}

static KM_RESULT update_key(km_apply *run, const km_state_item *item, const Pb__Key *stored) {
    Pb__UpdateKeyRequest request = PB__UPDATE_KEY_REQUEST__INIT;
    request.key = item->name;
    km_state_fields changed;
    km_state_differing_fields(item->message, stored, &changed);
    for (size_t i = 0; i < changed.count; i++)
        copy_setting(item->message, &changed.fields[i], &request.base);
    change_labels(run->arena, item->message, stored, &request);
    return km_apply_session_call(&run->session, item->namespace, KM_METHOD_UPDATE_KEY, &request, NULL);
}

static KM_RESULT create_key(km_apply *run, const km_state_item *item) {
    Pb__CreateKeyRequest request = PB__CREATE_KEY_REQUEST__INIT;
    request.key = item->name;
    km_state_fields settings;
    km_state_differing_fields(item->message, NULL, &settings);
    bool needs_update = false; // For a setting that only UpdateKey has.
    for (size_t i = 0; i < settings.count; i++)
        needs_update |= !copy_setting(item->message, &settings.fields[i], &request.base);

    Pb__CreateKeyResponse *response;
    KM_TRY(km_apply_session_call(&run->session, item->namespace, KM_METHOD_CREATE_KEY, &request, &response));
    return needs_update ? update_key(run, item, response->key) : KM_SUCCESS;
}

static KM_RESULT take_step(km_apply *run, const km_apply_step *step) {
    const km_apply_change *change = step->change;
    const km_state_item *item = km_apply_item(change);
    if (step->is_interim)
        return send_item(run, step->interim ? methods[item->kind].put : methods[item->kind].remove, item,
                         step->interim);
    if (item->kind == KM_STATE_KEY)
        return change->present ? update_key(run, item, change->present->message) : create_key(run, item);
    return send_item(run, change->wanted ? methods[item->kind].put : methods[item->kind].remove, item, item->message);
}

static void note_namespace_removed(km_apply *run, const char *namespace) {
    for (km_apply_change *change = run->changes; change < run->changes + run->change_count; change++)
        change->done |= strcmp(km_apply_item(change)->namespace, namespace) == 0;
}

void km_apply_execute(km_apply *run) {
    for (const km_apply_step *step = run->steps; step < run->steps + run->step_count; step++) {
        if (km_apply_problem(run, km_apply_item(step->change), take_step(run, step)))
            return;
        step->change->done = !step->is_interim;
        if (!step->change->wanted && step->change->present->kind == KM_STATE_NAMESPACE)
            note_namespace_removed(run, step->change->present->name);
    }
}
