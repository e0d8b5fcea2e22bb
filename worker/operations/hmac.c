// Hmac and VerifyHmac.
#include "worker/operations/operation.h"

static KM_RESULT put_mac(km_worker_job *job, km_buffer *out) {
    const km_hash_type *hash = km_hash_type_by_id(job->request.hash);
    KM_TRY(km_hashing_hmac(&job->workspace->hashing, hash, km_unwrapped_key_hmac_key(job->key), job->request.input,
                           km_buffer_reserve(out, hash->digest_bytes)));
    out->len += hash->digest_bytes;
    return KM_SUCCESS;
}

km_status km_op_hmac(km_worker_job *job) {
    size_t opened = km_operation_begin_envelope(job);
    KM_TRY(put_mac(job, job->out));
    km_operation_end_output(job, opened);
    return KM_SUCCESS;
}

km_status km_op_verify_hmac(km_worker_job *job) {
    km_span given = {0};
    KM_TRY(km_operation_open_envelope(job, job->request.signature, "HMAC", &given));
    km_buffer *right = &job->workspace->scratch;
    KM_TRY(put_mac(job, right));
    km_operation_put_verdict(job, given.len == right->len && CRYPTO_memcmp(given.data, right->data, given.len) == 0);
    return KM_SUCCESS;
}
