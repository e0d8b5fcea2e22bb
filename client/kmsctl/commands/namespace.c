// kmsctl namespace: the spaces that keys, policies, roles and tokens belong to.
#include "client/kmsctl/cli/output.h"

static KM_RESULT create_namespace(km_cli *cli) {
    Pb__CreateNamespaceRequest request = PB__CREATE_NAMESPACE_REQUEST__INIT;
    request.name = km_cli_operand(cli, 0);
    Pb__CreateNamespaceResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_CREATE_NAMESPACE, &request, &response));
    km_cli_done(cli, response, "Created the namespace '%s'.", request.name);
    return KM_SUCCESS;
}

static KM_RESULT list_namespaces(km_cli *cli) {
    Pb__ListNamespacesRequest request = PB__LIST_NAMESPACES_REQUEST__INIT;
    Pb__ListNamespacesResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_LIST_NAMESPACES, &request, &response));
    if (km_cli_json(cli, response))
        return KM_SUCCESS;
    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "NAME", "CREATED");
    for (size_t i = 0; i < response->n_namespaces; i++)
        km_table_row(&table, response->namespaces[i]->name, km_cli_time(cli, response->namespaces[i]->create_time));
    km_table_print(&table);
    return KM_SUCCESS;
}

static KM_RESULT delete_namespace(km_cli *cli) {
    Pb__DeleteNamespaceRequest request = PB__DELETE_NAMESPACE_REQUEST__INIT;
    request.name = km_cli_operand(cli, 0);
    KM_TRY(km_cli_confirm(cli, "This removes the namespace '%s' with its policies, roles and tokens.", request.name));
    Pb__DeleteNamespaceResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_DELETE_NAMESPACE, &request, &response));
    km_cli_done(cli, response, "Removed the namespace '%s'.", request.name);
    return KM_SUCCESS;
}

const km_command km_namespace_commands[] = {
    {.name = "namespace create",
     .summary = "Make a namespace.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl namespace create payments",
     .traits = KM_CLI_RPC,
     .run = create_namespace},
    {.name = "namespace list",
     .summary = "List the namespaces.",
     .example = "kmsctl namespace list",
     .traits = KM_CLI_RPC,
     .run = list_namespaces},
    {.name = "namespace delete",
     .summary = "Remove a namespace that has no keys.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl namespace delete payments",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .run = delete_namespace},
    {0},
};
