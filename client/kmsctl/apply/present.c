#include "client/kmsctl/apply/present.h"

#include "client/kmsctl/formats/state_fields.h"

enum { PAGE_SIZE = 1000 };

// For a method whose response has all the items, as its first field.
static KM_RESULT list_whole(km_apply_session *session, km_method_id method, const char *namespace, km_state *state) {
    ProtobufCMessage *response;
    KM_TRY(km_apply_session_call(session, namespace, method, NULL, &response));
    const ProtobufCFieldDescriptor *list = &response->descriptor->fields[0];
    void **items = *(void ***)km_field_value(response, list);
    for (size_t i = 0; i < *km_field_count(response, list); i++)
        km_state_add(state, &session->cli->arena, namespace, items[i]);
    return KM_SUCCESS;
}

// A file has no attributes, and those of many objects would fill the memory.
static KM_RESULT add_without_attributes(Pb__Key *key, const char *namespace, km_arena *arena, km_state *state) {
    key->n_attributes = 0;
    KM_AUTO(km_buffer) packed = {0};
    km_pack(key, &packed);
    Pb__Key *copy = NULL;
    KM_TRY(km_unpack(&pb__key__descriptor, km_buffer_span(&packed), arena, &copy));
    km_state_add(state, arena, namespace, copy);
    return KM_SUCCESS;
}

static KM_RESULT list_keys(km_apply_session *session, const char *namespace, bool deleted, km_state *state) {
    km_arena *arena = &session->cli->arena;
    Pb__ListKeysRequest request = PB__LIST_KEYS_REQUEST__INIT;
    request.page_size = PAGE_SIZE;
    request.deleted = deleted;
    do {
        KM_AUTO(km_arena) page_arena = {0};
        Pb__ListKeysResponse *page;
        KM_TRY(km_apply_session_rpc(session, namespace, KM_METHOD_LIST_KEYS, &request, &page_arena, &page));
        for (size_t i = 0; i < page->n_keys; i++)
            if (page->keys[i]->state != PB__KEY_STATE__KEY_STATE_DESTROYED)
                KM_TRY(add_without_attributes(page->keys[i], namespace, arena, state));
        request.page_token = km_arena_text(arena, km_span_of(page->next_page_token));
    } while (*request.page_token);
    return KM_SUCCESS;
}

km_status km_present_read_deleted_keys(km_apply_session *session, const char *namespace, km_state *state) {
    return list_keys(session, namespace, true, state);
}

static KM_RESULT read_policies(km_apply_session *session, const char *namespace, km_state *state) {
    Pb__ListPoliciesResponse *list;
    KM_TRY(km_apply_session_call(session, namespace, KM_METHOD_LIST_POLICIES, NULL, &list));
    for (size_t i = 0; i < list->n_names; i++) {
        Pb__GetPolicyRequest request = PB__GET_POLICY_REQUEST__INIT;
        request.name = list->names[i];
        Pb__GetPolicyResponse *response;
        km_status status = km_apply_session_call(session, namespace, KM_METHOD_GET_POLICY, &request, &response);
        if (status.code == KM_NOT_FOUND) // It was deleted after the listing.
            continue;
        KM_TRY(status);
        km_state_add(state, &session->cli->arena, namespace, response->policy);
    }
    return KM_SUCCESS;
}

static KM_RESULT read_kind(km_apply_session *session, km_state_kind kind, const char *namespace, km_state *state) {
    switch (kind) {
    case KM_STATE_ISSUER:
        return list_whole(session, KM_METHOD_LIST_ISSUERS, namespace, state);
    case KM_STATE_NAMESPACE:
        return list_whole(session, KM_METHOD_LIST_NAMESPACES, namespace, state);
    case KM_STATE_KEY:
        return list_keys(session, namespace, false, state);
    case KM_STATE_POLICY:
        return read_policies(session, namespace, state);
    default:
        return list_whole(session, KM_METHOD_LIST_ROLES, namespace, state);
    }
}

km_status km_present_read(km_apply_session *session, km_state_kind kind, const char *namespace, km_state *state) {
    km_status status = read_kind(session, kind, namespace, state);
    if (status.code != KM_OK)
        return km_fail(status.code, "cannot read the %s: %s", km_state_kinds[kind].section, status.message);
    return KM_SUCCESS;
}

km_state_item *km_present_add_namespace(km_state *state, km_arena *arena, const char *name) {
    Pb__Namespace *namespace = km_pb_new(arena, &pb__namespace__descriptor);
    namespace->name = name;
    return km_state_add(state, arena, "", namespace);
}
