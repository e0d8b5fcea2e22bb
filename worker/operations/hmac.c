// Hmac and VerifyHmac, and their twins for objects.
#include "worker/operations/operation.h"

static KM_RESULT put_mac(km_worker_job *job, const km_hash_type *hash, km_buffer *out) {
    KM_TRY(km_hashing_hmac(&job->workspace->hashing, hash, km_unwrapped_key_hmac_key(job->key), job->request.input,
                           km_buffer_reserve(out, hash->digest_bytes)));
    out->len += hash->digest_bytes;
    return KM_SUCCESS;
}

static KM_RESULT check_mac(km_worker_job *job, const km_hash_type *hash, km_span given, bool *valid) {
    km_buffer *right = &job->workspace->scratch;
    KM_TRY(put_mac(job, hash, right));
    *valid = given.len == right->len && CRYPTO_memcmp(given.data, right->data, given.len) == 0;
    return KM_SUCCESS;
}

km_status km_op_hmac(km_worker_job *job) {
    size_t opened = km_operation_begin_envelope(job);
    KM_TRY(put_mac(job, km_hash_type_by_id(job->request.hash), job->out));
    km_operation_end_output(job, opened);
    return KM_SUCCESS;
}

km_status km_op_verify_hmac(km_worker_job *job) {
    km_span given = {0};
    KM_TRY(km_operation_open_envelope(job, job->request.signature, "HMAC", &given));
    bool valid = false;
    KM_TRY(check_mac(job, km_hash_type_by_id(job->request.hash), given, &valid));
    km_operation_put_verdict(job, valid);
    return KM_SUCCESS;
}

km_status km_op_hmac_with_object(km_worker_job *job) {
    km_resolved_mechanism mechanism;
    KM_TRY(km_operation_resolve_mechanism(job, &mechanism));
    km_wire_put_header(job->out, KM_RESPONSE_OUTPUT, mechanism.scheme.hash->digest_bytes);
    return put_mac(job, mechanism.scheme.hash, job->out);
}

km_status km_op_verify_hmac_with_object(km_worker_job *job) {
    km_resolved_mechanism mechanism;
    KM_TRY(km_operation_resolve_mechanism(job, &mechanism));
    bool valid = false;
    KM_TRY(check_mac(job, mechanism.scheme.hash, job->request.signature, &valid));
    km_wire_put_number(job->out, KM_RESPONSE_VALID, valid);
    return KM_SUCCESS;
}
