// Hash and GenerateRandom, which use no key.
#include "worker/keys/material.h"
#include "worker/operations/operation.h"

km_status km_op_hash(km_worker_job *job) {
    const km_hash_type *hash = km_hash_type_by_id(job->request.hash);
    uint8_t digest[EVP_MAX_MD_SIZE];
    KM_TRY(km_hashing_digest(&job->workspace->hashing, hash, job->request.input, digest));
    km_wire_put_bytes(job->out, KM_RESPONSE_OUTPUT, (km_span){digest, hash->digest_bytes});
    return KM_SUCCESS;
}

km_status km_op_generate_random(km_worker_job *job) {
    if (job->request.size_bytes == 0)
        return km_fail(KM_INVALID, "ask for 1 to %d random bytes", KM_MAX_RANDOM_BYTES);
    km_wire_put_header(job->out, KM_RESPONSE_OUTPUT, job->request.size_bytes);
    return km_random_secret(job->request.size_bytes, job->out);
}
