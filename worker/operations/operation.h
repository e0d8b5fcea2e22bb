// Runs one job: an operation on data (common/protocol/operations.def), or a worker task (link.proto).
#pragma once

#include "common/crypto/envelope.h"
#include "common/formats/wire.h"
#include "common/objects/mechanism.h"
#include "worker/operations/workspace.h"

typedef struct {
    km_workspace *workspace;
    uint32_t operation, version, target_version;
    const km_operation *row; // Of `operation`. NULL for a worker task that has none.
    km_span bytes;           // The encoded request.
    km_data_request request; // Decoded, for an operation on data.
    km_unwrapped_key *key;   // The job's version, if the operation takes one, derived for the request's context.
    km_buffer *out;          // The operation appends the fields of its response.
} km_worker_job;

// Finds the row, decodes the request, gets the key, checks that it may be used so, and runs the operation.
KM_RESULT km_operation_run(km_worker_job *job);
// Makes job->key the version at this index, with the same checks. It is for a worker task, and for an operation's
// target version.
KM_RESULT km_operation_take_key(km_worker_job *job, uint32_t index);

// For an operation on objects. It refuses a native key.
KM_RESULT km_operation_resolve_mechanism(const km_worker_job *job, km_resolved_mechanism *out);

// The body of a ciphertext, signature or MAC that must be of the job's key version.
KM_RESULT km_operation_open_envelope(const km_worker_job *job, km_span envelope, const char *what, km_span *body);

// Begins a response's envelope. Append the body, then end it.
static inline size_t km_operation_begin_envelope(km_worker_job *job) {
    size_t opened = km_wire_open(job->out, KM_RESPONSE_OUTPUT);
    km_envelope_put_header(job->out, job->key->number);
    return opened;
}

static inline void km_operation_end_output(km_worker_job *job, size_t opened) {
    km_wire_close(job->out, opened);
    km_wire_put_number(job->out, KM_RESPONSE_KEY_VERSION, job->key->number);
}

static inline void km_operation_put_verdict(km_worker_job *job, bool valid) {
    km_wire_put_number(job->out, KM_RESPONSE_KEY_VERSION, job->key->number);
    km_wire_put_number(job->out, KM_RESPONSE_VALID, valid);
}

// The key that a version's HMACs are made with.
static inline km_span km_unwrapped_key_hmac_key(const km_unwrapped_key *key) {
    return km_buffer_span(key->type->is_own_hmac_key ? &key->material.key : &key->material.hmac_key);
}

// Each row of operations.def has a function km_op_STEM. It finds the request decoded and the key checked.
#define KM_OPERATION(constant, number, stem, ...) KM_RESULT km_op_##stem(km_worker_job *job);
#include "common/protocol/operations.def"
#undef KM_OPERATION

// Worker tasks decode job->bytes and take their key themselves.
KM_RESULT km_op_generate(km_worker_job *job);
KM_RESULT km_op_import(km_worker_job *job);
KM_RESULT km_op_make_object(km_worker_job *job);
KM_RESULT km_op_export(km_worker_job *job);
KM_RESULT km_op_destroy(km_worker_job *job);
