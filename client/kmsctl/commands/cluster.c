// kmsctl cluster: the running processes.
#include "client/kmsctl/cli/coordinator_state.h"
#include "client/kmsctl/cli/output.h"

static void print_coordinators(km_cli *cli, const Pb__GetClusterStatusResponse *status) {
    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "COORDINATOR", "NODE", "PID", "STATE", "VERSION", "CALLS", "ERRORS", "QUEUED", "MEMORY",
                 "CAUSE");
    for (size_t i = 0; i < status->n_coordinators; i++) {
        const Pb__CoordinatorStatus *row = status->coordinators[i];
        km_table_row(&table, row->id, row->node, km_cli_number(cli, row->pid), km_coordinator_state(row), row->version,
                     km_cli_number(cli, row->calls), km_cli_number(cli, row->errors), km_cli_number(cli, row->queued),
                     km_cli_size(cli, row->resident_bytes), row->detail);
    }
    km_table_print(&table);
}

static void print_workers(km_cli *cli, const Pb__GetClusterStatusResponse *status) {
    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "WORKER", "NODE", "PID", "CPU", "BACKEND", "GROUP", "CARD", "VERSION", "CALLS", "IN-FLIGHT",
                 "QUEUED", "MEMORY", "ADDRESS", "CERTIFICATE", "STATE");
    for (size_t i = 0; i < status->n_workers; i++) {
        const Pb__WorkerStatus *row = status->workers[i];
        km_table_row(&table, row->id, row->node, km_cli_number(cli, row->pid),
                     row->cpu < 0 ? "" : km_cli_number(cli, (uint64_t)row->cpu), row->backend, row->group, row->card,
                     row->version, km_cli_number(cli, row->calls), km_cli_number(cli, row->in_flight),
                     km_cli_number(cli, row->queued), km_cli_size(cli, row->resident_bytes), row->address,
                     row->certificate_fingerprint,
                     km_arena_printf(&cli->arena, "%s%s%s", row->state, *row->detail ? ": " : "", row->detail));
    }
    km_table_print(&table);
}

static KM_RESULT show_status(km_cli *cli) {
    Pb__GetClusterStatusRequest request = PB__GET_CLUSTER_STATUS_REQUEST__INIT;
    Pb__GetClusterStatusResponse *status;
    KM_TRY(km_cli_call(cli, KM_METHOD_GET_CLUSTER_STATUS, &request, &status));
    if (km_cli_json(cli, status))
        return KM_SUCCESS;
    print_coordinators(cli, status);
    km_cli_write(km_span_of("\n"));
    print_workers(cli, status);
    if (status->n_workers == 0)
        km_cli_say("warning: no worker is connected, and a coordinator is not ready without one; start keymill-worker, "
                   "or see in its log why it cannot join");
    for (size_t i = 0; i < status->n_warnings; i++)
        km_cli_say("warning: %s", status->warnings[i]);
    return KM_SUCCESS;
}

static const km_option drain_options[] = {
    {"worker", KM_OPTION_TEXT, "ID", .help = "One worker, as 'cluster status' names it."},
    {"node", KM_OPTION_TEXT, "NAME", .help = "Every worker of this node."},
    {"undo", KM_OPTION_SWITCH, .help = "Send it work again."},
    {0},
};

static KM_RESULT drain(km_cli *cli) {
    const char *worker = km_options_text(cli->options, "worker"), *node = km_options_text(cli->options, "node");
    if (!worker == !node)
        return km_cli_misuse(cli, "give either --worker or --node");
    Pb__DrainRequest request = PB__DRAIN_REQUEST__INIT;
    request.worker_id = worker ? worker : "";
    request.node = node ? node : "";
    request.undo = km_options_switch(cli->options, "undo");
    Pb__DrainResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_DRAIN, &request, &response));
    km_cli_done(cli, response, "%s gets %s.", worker ? worker : node, request.undo ? "work again" : "no more work");
    return KM_SUCCESS;
}

const km_command km_cluster_commands[] = {
    {.name = "cluster status",
     .summary = "List the coordinators and workers.",
     .example = "kmsctl cluster status --json",
     .traits = KM_CLI_RPC,
     .run = show_status},
    {.name = "cluster drain",
     .summary = "Stop sending work to a worker or a node.",
     .example = "kmsctl cluster drain --node rack2-host7",
     .traits = KM_CLI_RPC,
     .options = drain_options,
     .run = drain},
    {0},
};
