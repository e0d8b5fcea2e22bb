// Agree, Encapsulate and Decapsulate, which give a secret which a key shares with a peer.
#include "common/crypto/key_der.h"
#include "worker/operations/operation.h"

// Only the bare point reaches OpenSSL. Its decoders take longer than the agreement does, and would let the peer spell
// out a curve of its own.
static KM_RESULT read_peer_key(const km_worker_job *job, km_span *out) {
    const km_key_type *type = job->key->type;
    km_public_key_parts own, peer;
    if (!km_public_key_split(km_buffer_span(&job->key->material.public_key), &own))
        return km_fail(KM_DATA_LOSS, "version %u of the key has no public key", job->key->number);
    if (!km_public_key_split(job->request.input, &peer))
        return km_fail(KM_INVALID, "the peer's public key is not a SubjectPublicKeyInfo in DER");
    if (!km_span_equal(peer.algorithm, own.algorithm))
        return km_fail(KM_INVALID, "the peer's public key does not name the curve %s, which a key of type %s needs",
                       type->curve ?: type->algorithm, type->name);
    *out = peer.key;
    return KM_SUCCESS;
}

km_status km_op_agree(km_worker_job *job) {
    if (job->key->public_only)
        return km_unwrapped_key_refuse_public(job->key, job->row->verb);
    km_span peer_key = {0};
    KM_TRY(read_peer_key(job, &peer_key));

    size_t opened = km_wire_open(job->out, KM_RESPONSE_OUTPUT);
    KM_TRY(job->key->type->family->agree(&job->key->pair, peer_key, job->out));
    km_operation_end_output(job, opened);
    return KM_SUCCESS;
}

km_status km_op_encapsulate(km_worker_job *job) {
    KM_AUTO(km_buffer) secret = {0};
    size_t opened = km_operation_begin_envelope(job);
    KM_TRY(job->key->type->family->encapsulate(&job->key->pair, job->out, &secret));
    km_operation_end_output(job, opened);
    km_wire_put_bytes(job->out, KM_RESPONSE_EXTRA, km_buffer_span(&secret));
    return KM_SUCCESS;
}

km_status km_op_decapsulate(km_worker_job *job) {
    const km_key_type *type = job->key->type;
    if (job->key->public_only)
        return km_unwrapped_key_refuse_public(job->key, job->row->verb);
    km_span ciphertext = job->request.input;
    if (!job->request.raw)
        KM_TRY(km_operation_open_envelope(job, job->request.input, "ciphertext", &ciphertext));
    if (ciphertext.len != type->kem_ciphertext_bytes)
        return km_fail(KM_INVALID, "a ciphertext of %s has %zu bytes, not %zu", type->name, type->kem_ciphertext_bytes,
                       ciphertext.len);

    size_t opened = km_wire_open(job->out, KM_RESPONSE_OUTPUT);
    KM_TRY(type->family->decapsulate(&job->key->pair, ciphertext, job->out));
    km_operation_end_output(job, opened);
    return KM_SUCCESS;
}
