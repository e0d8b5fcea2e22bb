// What a load sends, and how it knows a right reply from a wrong one: keys, inputs and ready-made requests.
#pragma once

#include "bench/load/operation.h"
#include "common/base/arena.h"

enum { KM_DEFAULT_PAYLOAD_BYTES = 64, KM_MAX_WORKLOAD_KEYS = 1000000 };

typedef struct {
    const km_bench_op *op;
    size_t payload_bytes;
    size_t keys;         // Calls are spread at random over this many. 0 is 1.
    const char *key;     // A key that exists, in place of the bench's own.
    const char *backend; // For the bench's own keys. NULL is "software".
    const char *group;
} km_workload_spec;

typedef struct {
    km_request request;
    km_span plaintext; // What was encrypted or signed, or the shared secret.
} km_load_case;

// Fixed once prepared, so that threads share it.
typedef struct {
    km_client *client;
    km_workload_spec spec;
    km_load_case *cases;
    size_t case_count;
    size_t ciphertext_bytes; // Of every right reply to an encryption.
    km_arena arena;
} km_workload;

// km_workload_prepare checks this too. It needs no cluster.
KM_RESULT km_workload_check_spec(const km_workload_spec *spec);
// Makes the keys that are missing, and uses each once. Borrows the client and the spec's strings.
KM_RESULT km_workload_prepare(km_client *client, const km_workload_spec *spec, km_workload **out);
void km_workload_free(km_workload **workload);

// The check that every reply gets. It is complete where the output is known.
static inline bool km_workload_plausible(const km_workload *workload, const km_load_case *sent, km_span output) {
    km_op op = workload->spec.op->op;
    if (km_bench_op_has_known_output(workload->spec.op))
        return km_span_equal(output, sent->plaintext);
    return op == KM_OP_ENCRYPT ? output.len == workload->ciphertext_bytes : output.len > 0;
}

// A reply that was kept for the full check.
typedef struct {
    const km_load_case *sent;
    km_secret output;
} km_sample;

// The full check, which blocks: the cluster decrypts ciphertexts, and OpenSSL here verifies signatures.
KM_RESULT km_workload_check(const km_workload *workload, const km_sample *samples, size_t count, uint64_t *wrong);
