// A closed loop over TCP connections, for the fronts that libkeymill does not speak. One thread drives it all.
#pragma once

#include <openssl/types.h>

#include "bench/load/recorder.h"
#include "common/base/buffer.h"

// The calls in flight on one connection, where the protocol allows several.
enum { KM_CALLS_PER_CONNECTION = 16 };

typedef struct km_connections km_connections;
typedef struct km_load_connection km_load_connection;

// The slot of one call in flight. It is reused for the next call.
typedef struct {
    km_load_connection *connection;
    const km_load_case *sent;
    int64_t since_ns;
    bool waiting;
    km_buffer request, reply; // For the protocol. They are emptied before each call.
    unsigned outcome;         // For the protocol: an HTTP or gRPC status.
} km_load_call;

typedef struct km_load_protocol {
    size_t calls_per_connection;
    const char *alpn; // May be NULL.
    bool allows_tls_1_2;
    KM_RESULT (*open)(km_load_connection *connection);
    // Queues the call's request.
    KM_RESULT (*send)(km_load_call *call);
    // Calls km_load_call_end for each reply in the bytes. A failure ends the run.
    KM_RESULT (*receive)(km_load_connection *connection, km_span bytes);
    // Moves what is queued to the connection's output. May be NULL.
    KM_RESULT (*flush)(km_load_connection *connection);
    void (*close)(km_load_connection *connection);
} km_load_protocol;

// Vault's Transit API over HTTP/1.1, and unary calls of keymill.v1 over gRPC.
extern const km_load_protocol km_transit_protocol, km_grpc_protocol;

typedef struct {
    const km_load_protocol *protocol;
    const char *address; // "IPV4:PORT", with or without "http://".
    const char *token;
    const char *ca_file, *server_name; // NULL without TLS.
    const char *cert_file, *key_file;  // The client's. May be NULL.
    const char *object;                // For KMIP: the identifier of the key.
    bool needs_nonce;                  // For KMIP: the request must bring one.
} km_load_endpoint;

struct km_load_connection {
    km_connections *run;
    const km_load_endpoint *endpoint;
    int fd;
    SSL *ssl; // NULL without TLS.
    km_buffer output;
    void *state; // The protocol's.
};

// `output` is the ciphertext, plaintext or signature as bytes, unless the status is a failure.
void km_load_call_end(km_load_call *call, const km_status *status, km_span output);

// Opens the connections for so many calls in flight. It borrows the endpoint.
KM_RESULT km_connections_open(const km_load_endpoint *endpoint, size_t in_flight, km_connections **out);
// Runs the load once. After it they can only be freed.
KM_RESULT km_connections_run(km_connections *run, const km_workload *workload, int64_t duration_us,
                             km_load_result *result);
void km_connections_free(km_connections **connections);

// For requests that prepare a run. Both calls block: one sends the output, and the other passes what comes next to the
// protocol.
km_load_connection *km_connections_first(km_connections *run);
KM_RESULT km_load_connection_write(km_load_connection *connection);
KM_RESULT km_load_connection_read(km_load_connection *connection);

// Appends the path of a Transit request, and its JSON body.
KM_RESULT km_transit_request(const km_request *request, km_buffer *path, km_buffer *body);
