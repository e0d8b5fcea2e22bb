// CreateNamespace, ListNamespaces and DeleteNamespace. Their audit records go to the default namespace.
#include "store/namespaces.h"

#include "common/base/name.h"
#include "coordinator/control/context/commit.h"
#include "coordinator/control/context/handlers.h"

km_status km_handle_create_namespace(km_control *control, const void *asked, void *answer) {
    const Pb__CreateNamespaceRequest *request = asked;
    Pb__CreateNamespaceResponse *response = answer;
    KM_TRY(km_name_check(km_span_of(request->name), "namespace"));
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(control->store, KM_TRANSACTION_CHANGE, &change));
    Pb__Namespace *namespace = response->namespace_ = km_pb_new(control->arena, &pb__namespace__descriptor);
    namespace->name = request->name;
    namespace->create_time = change.now;
    KM_TRY(km_store_create_namespace(control->store, namespace));
    return km_commit(control, &change, response,
                     (km_audit_note){.subject = request->name, .namespace = KM_DEFAULT_NAMESPACE});
}

km_status km_handle_list_namespaces(km_control *control, const void *asked, void *answer) {
    (void)asked;
    Pb__ListNamespacesResponse *response = answer;
    return km_store_list_namespaces(control->store, control->arena, &response->namespaces, &response->n_namespaces);
}

km_status km_handle_delete_namespace(km_control *control, const void *asked, void *answer) {
    const Pb__DeleteNamespaceRequest *request = asked;
    KM_TRY(km_name_check(km_span_of(request->name), "namespace"));
    if (strcmp(request->name, KM_DEFAULT_NAMESPACE) == 0)
        return km_fail(KM_INVALID, "the default namespace cannot be deleted");
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(control->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_store_delete_namespace(control->store, request->name));
    return km_commit(control, &change, answer,
                     (km_audit_note){.subject = request->name, .namespace = KM_DEFAULT_NAMESPACE});
}
