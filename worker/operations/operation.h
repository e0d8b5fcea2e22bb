// The table of what a job can ask for: keymill.v1's operations on data, and link.proto's tasks.
#pragma once

#include "common/crypto/envelope.h"
#include "common/formats/wire.h"
#include "common/protocol/data_message.h"
#include "worker/engine/frame_runner.h"

typedef struct {
    km_frame_runner *runner;
    uint32_t operation, version, target_version;
    km_span bytes;           // The encoded request.
    km_data_request request; // Decoded, for an operation on data.
    km_unwrapped_key *key;   // The job's version, if the operation takes one, derived for the request's context.
    km_buffer *out;          // The operation appends the fields of its response.
} km_worker_job;

// Finds the row, decodes the request, gets the key, checks that it may be used so, and runs the operation.
KM_RESULT km_operation_run(km_worker_job *job);
// For a rewrap: makes job->key the version at this index, with the same checks.
KM_RESULT km_operation_take_key(km_worker_job *job, uint32_t index);

// Fills in what the engine can do, each as "TYPE:OPERATION".
void km_engine_list_capabilities(const km_engine *engine, km_arena *arena, Pb__Hello *hello);
// Refuses a type that FIPS mode does not allow.
KM_RESULT km_engine_check_approved(const km_engine *engine, const km_key_type *type);
// Refuses, by name, an operation that the type or the engine lacks.
KM_RESULT km_engine_check_operation(const km_engine *engine, const km_key_type *type, uint32_t operation);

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

KM_RESULT km_op_encrypt(km_worker_job *job);
KM_RESULT km_op_decrypt(km_worker_job *job);
KM_RESULT km_op_rewrap(km_worker_job *job);
KM_RESULT km_op_data_key(km_worker_job *job);
KM_RESULT km_op_sign(km_worker_job *job);
KM_RESULT km_op_verify(km_worker_job *job);
KM_RESULT km_op_hmac(km_worker_job *job);
KM_RESULT km_op_verify_hmac(km_worker_job *job);
KM_RESULT km_op_hash(km_worker_job *job);
KM_RESULT km_op_random(km_worker_job *job);
KM_RESULT km_op_generate(km_worker_job *job);
KM_RESULT km_op_import(km_worker_job *job);
KM_RESULT km_op_export(km_worker_job *job);
KM_RESULT km_op_destroy(km_worker_job *job);
