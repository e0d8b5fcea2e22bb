// CreateNamespace, ListNamespaces and DeleteNamespace. Their audit records go to the default namespace.
#include "store/namespaces.h"

#include "common/base/name.h"
#include "coordinator/control/access/handlers.h"
#include "coordinator/control/context/commit.h"

km_status km_handle_create_namespace(km_handler_context *context, const Pb__CreateNamespaceRequest *request,
                                     Pb__CreateNamespaceResponse *response) {
    KM_TRY(km_name_check(km_span_of(request->name), "namespace"));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    Pb__Namespace *namespace = km_pb_new(context->arena, &pb__namespace__descriptor);
    namespace->name = request->name;
    namespace->create_time = change.now;
    KM_TRY(km_store_create_namespace(context->store, namespace));
    response->namespace_ = namespace;
    return km_commit(context, &change, response,
                     (km_audit_note){.subject = request->name, .namespace = KM_DEFAULT_NAMESPACE});
}

km_status km_handle_list_namespaces(km_handler_context *context, const Pb__ListNamespacesRequest *request,
                                    Pb__ListNamespacesResponse *response) {
    (void)request;
    return km_store_list_namespaces(context->store, context->arena, &response->namespaces, &response->n_namespaces);
}

km_status km_handle_delete_namespace(km_handler_context *context, const Pb__DeleteNamespaceRequest *request,
                                     Pb__DeleteNamespaceResponse *response) {
    KM_TRY(km_name_check(km_span_of(request->name), "namespace"));
    if (strcmp(request->name, KM_DEFAULT_NAMESPACE) == 0)
        return km_fail(KM_INVALID, "the default namespace cannot be deleted");

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_store_delete_namespace(context->store, request->name));
    return km_commit(context, &change, response,
                     (km_audit_note){.subject = request->name, .namespace = KM_DEFAULT_NAMESPACE});
}
