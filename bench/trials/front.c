// The table of fronts that the bench can drive.
#include "bench/trials/front.h"

const km_bench_front km_bench_fronts[KM_BENCH_FRONT_COUNT] = {
    [KM_FRONT_LIBKEYMILL] = {.id = "nng", .other_name = "libkeymill", .label = "libkeymill"},
    [KM_FRONT_GRPC] = {.id = "grpc",
                       .label = "gRPC",
                       .address_variable = "KEYMILL_GRPC_ADDR",
                       .token_variable = "KEYMILL_TOKEN",
                       .protocol = &km_grpc_protocol},
    [KM_FRONT_TRANSIT] = {.id = "transit",
                          .other_name = "http",
                          .label = "Transit over HTTP",
                          .address_variable = "VAULT_ADDR",
                          .token_variable = "VAULT_TOKEN",
                          .protocol = &km_transit_protocol},
};

km_status km_bench_front_find(const char *name, const km_bench_front **out) {
    for (size_t i = 0; i < KM_BENCH_FRONT_COUNT; i++) {
        const km_bench_front *front = &km_bench_fronts[i];
        if (strcmp(name, front->id) == 0 || (front->other_name && strcmp(name, front->other_name) == 0)) {
            *out = front;
            return KM_SUCCESS;
        }
    }
    return km_fail(KM_INVALID, "no front named '%.40s'; there are libkeymill, grpc and transit", name);
}

size_t km_bench_front_connections(const km_bench_front *front, size_t in_flight) {
    size_t calls = front->protocol ? front->protocol->calls_per_connection : KM_CALLS_PER_CONNECTION;
    size_t connections = (in_flight + calls - 1) / calls;
    return front->protocol ? connections : KM_MIN(connections, KM_MAX_LOAD_CLIENTS);
}

typedef struct {
    km_load_endpoint endpoint;
    km_connections *connections; // Only during the trial's turn.
} front_load;

// Outside the measurement, because a TLS handshake costs a front far more than a call.
static KM_RESULT connect_to_front(const km_trial *trial) {
    front_load *load = trial->context;
    return km_connections_open(&load->endpoint, trial->load.in_flight, &load->connections);
}

static KM_RESULT drive_front(const km_trial *trial, int64_t duration_us, km_load_result *result) {
    front_load *load = trial->context;
    km_status status = km_connections_run(load->connections, trial->workload, duration_us, result);
    km_connections_free(&load->connections);
    return status;
}

void km_trial_use_endpoint(km_trial *trial, const km_load_endpoint *endpoint) {
    front_load *load = KM_ARENA_NEW(&trial->testbed->arena, front_load, 1);
    load->endpoint = *endpoint;
    trial->context = load;
    trial->before = connect_to_front;
    trial->drive = drive_front;
}

km_status km_trial_use_front(km_trial *trial, const km_bench_front *front) {
    km_testbed *testbed = trial->testbed;
    if (!front->protocol) {
        trial->load.clients = testbed->load_clients;
        trial->load.client_count = km_bench_front_connections(front, trial->load.in_flight);
        for (size_t i = 0; i < trial->load.client_count; i++)
            if (!testbed->load_clients[i])
                KM_TRY(km_testbed_connect(testbed, &testbed->load_clients[i]));
        return KM_SUCCESS;
    }

    km_load_endpoint endpoint = {
        .protocol = front->protocol,
        .address = km_testbed_variable(testbed, front->address_variable),
        .token = km_testbed_variable(testbed, front->token_variable),
        .ca_file = testbed->ca_file,
        .server_name = testbed->server_name,
    };
    km_trial_use_endpoint(trial, &endpoint);
    return KM_SUCCESS;
}
