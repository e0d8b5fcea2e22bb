#include "client/kmsctl/apply/present.h"

enum { PAGE_SIZE = 1000 };

static KM_RESULT read_issuers(km_session *session, const char *namespace, km_state *state) {
    Pb__ListIssuersResponse *response;
    KM_TRY(km_session_call(session, namespace, KM_METHOD_LIST_ISSUERS, NULL, &response));
    for (size_t i = 0; i < response->n_issuers; i++)
        km_state_add(state, &session->cli->arena, namespace, response->issuers[i]);
    return KM_SUCCESS;
}

static KM_RESULT read_namespaces(km_session *session, const char *namespace, km_state *state) {
    Pb__ListNamespacesResponse *response;
    KM_TRY(km_session_call(session, namespace, KM_METHOD_LIST_NAMESPACES, NULL, &response));
    for (size_t i = 0; i < response->n_namespaces; i++)
        km_state_add(state, &session->cli->arena, namespace, response->namespaces[i]);
    return KM_SUCCESS;
}

static KM_RESULT list_keys(km_session *session, const char *namespace, bool deleted, km_state *state) {
    Pb__ListKeysRequest request = PB__LIST_KEYS_REQUEST__INIT;
    request.page_size = PAGE_SIZE;
    request.deleted = deleted;
    do {
        Pb__ListKeysResponse *page;
        KM_TRY(km_session_call(session, namespace, KM_METHOD_LIST_KEYS, &request, &page));
        for (size_t i = 0; i < page->n_keys; i++)
            if (page->keys[i]->state != PB__KEY_STATE__KEY_STATE_DESTROYED)
                km_state_add(state, &session->cli->arena, namespace, page->keys[i]);
        request.page_token = page->next_page_token;
    } while (*request.page_token);
    return KM_SUCCESS;
}

static KM_RESULT read_keys(km_session *session, const char *namespace, km_state *state) {
    return list_keys(session, namespace, false, state);
}

km_status km_present_read_deleted_keys(km_session *session, const char *namespace, km_state *state) {
    return list_keys(session, namespace, true, state);
}

static KM_RESULT read_policies(km_session *session, const char *namespace, km_state *state) {
    Pb__ListPoliciesResponse *list;
    KM_TRY(km_session_call(session, namespace, KM_METHOD_LIST_POLICIES, NULL, &list));
    for (size_t i = 0; i < list->n_names; i++) {
        Pb__GetPolicyRequest request = PB__GET_POLICY_REQUEST__INIT;
        request.name = list->names[i];
        Pb__GetPolicyResponse *response;
        km_status status = km_session_call(session, namespace, KM_METHOD_GET_POLICY, &request, &response);
        if (status.code == KM_NOT_FOUND) // It was deleted after the listing.
            continue;
        KM_TRY(status);
        km_state_add(state, &session->cli->arena, namespace, response->policy);
    }
    return KM_SUCCESS;
}

static KM_RESULT read_roles(km_session *session, const char *namespace, km_state *state) {
    Pb__ListRolesResponse *response;
    KM_TRY(km_session_call(session, namespace, KM_METHOD_LIST_ROLES, NULL, &response));
    for (size_t i = 0; i < response->n_roles; i++)
        km_state_add(state, &session->cli->arena, namespace, response->roles[i]);
    return KM_SUCCESS;
}

km_status km_present_read(km_session *session, km_state_kind kind, const char *namespace, km_state *state) {
    static km_status (*const readers[KM_STATE_KINDS])(km_session *, const char *, km_state *) = {
        [KM_STATE_ISSUER] = read_issuers,  [KM_STATE_NAMESPACE] = read_namespaces, [KM_STATE_KEY] = read_keys,
        [KM_STATE_POLICY] = read_policies, [KM_STATE_ROLE] = read_roles,
    };
    km_status status = readers[kind](session, namespace, state);
    if (status.code != KM_OK)
        return km_fail(status.code, "cannot read the %s: %s", km_state_kinds[kind].section, status.message);
    return KM_SUCCESS;
}

km_state_item *km_present_add_namespace(km_state *state, km_arena *arena, const char *name) {
    Pb__Namespace *namespace = km_pb_new(arena, &pb__namespace__descriptor);
    namespace->name = name;
    return km_state_add(state, arena, "", namespace);
}
