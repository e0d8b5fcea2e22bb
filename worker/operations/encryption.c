// Encrypt, Decrypt, Rewrap and GenerateDataKey.
#include "common/crypto/oaep.h"
#include "worker/keys/material.h"
#include "worker/operations/operation.h"

enum { DEFAULT_DATA_KEY_BYTES = 32 };

// Vault's third convergent scheme: the nonce is the start of this HMAC. It does not cover the associated data.
static KM_RESULT convergent_nonce(km_worker_job *job, km_span plaintext, uint8_t mac[EVP_MAX_MD_SIZE]) {
    return km_hashing_hmac(&job->workspace->hashing, km_hash_type_by_id(PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA256),
                           KM_SPAN(job->key->nonce_key), plaintext, mac);
}

static KM_RESULT seal_convergently(km_worker_job *job, km_span plaintext) {
    km_workspace *workspace = job->workspace;
    uint8_t nonce[EVP_MAX_MD_SIZE];
    KM_TRY(convergent_nonce(job, plaintext, nonce));
    return workspace->instance->backend->encrypt(&workspace->thread, job->key, nonce, job->request.associated_data,
                                                 plaintext, job->out);
}

// One plaintext with two values of associated data gives two tags under one nonce, from which tags can be forged. The
// nonce is a MAC of the plaintext too, so checking it keeps a forger from changing the plaintext.
static KM_RESULT check_convergent_nonce(km_worker_job *job, km_span body, km_span plaintext) {
    uint8_t nonce[EVP_MAX_MD_SIZE];
    KM_TRY(convergent_nonce(job, plaintext, nonce));
    return CRYPTO_memcmp(nonce, body.data, KM_AEAD_NONCE_BYTES) == 0 ? KM_SUCCESS : km_decryption_failed();
}

static KM_RESULT resolve_oaep(const km_worker_job *job, km_resolved_mechanism *out) {
    const km_backend_instance *instance = job->workspace->instance;
    KM_TRY(km_mechanism_resolve_oaep(job->key->type, job->row, &job->request, out));
    if (!instance->backend->check_oaep)
        return KM_SUCCESS;
    return instance->backend->check_oaep(instance->state, &out->scheme, out->label);
}

static KM_RESULT encrypt_with_mechanism(km_worker_job *job, km_span plaintext) {
    km_resolved_mechanism mechanism;
    KM_TRY(resolve_oaep(job, &mechanism));
    return km_oaep_encrypt(&job->key->pair, &mechanism.scheme, mechanism.label, plaintext, job->out);
}

static KM_RESULT decrypt_with_mechanism(km_worker_job *job, km_span body, km_buffer *out) {
    km_workspace *workspace = job->workspace;
    km_resolved_mechanism mechanism;
    KM_TRY(resolve_oaep(job, &mechanism));
    return workspace->instance->backend->decrypt_oaep(&workspace->thread, job->key, &mechanism.scheme, mechanism.label,
                                                      body, out);
}

static KM_RESULT put_ciphertext(km_worker_job *job, km_span plaintext) {
    km_workspace *workspace = job->workspace;
    km_unwrapped_key *key = job->key;
    km_span associated_data = job->request.associated_data;
    size_t opened = km_operation_begin_envelope(job);

    if (job->request.mechanism.len > 0) {
        KM_TRY(encrypt_with_mechanism(job, plaintext));
    } else if (key->type->is_asymmetric) {
        // The public half is enough, so no backend is needed.
        KM_TRY(key->type->family->encrypt(&key->pair, associated_data, plaintext, job->out));
    } else if (key->convergent) {
        KM_TRY(seal_convergently(job, plaintext));
    } else {
        const uint8_t *nonce = NULL;
        if (!workspace->instance->fips)
            KM_TRY(km_workspace_nonce(workspace, &nonce));
        KM_TRY(workspace->instance->backend->encrypt(&workspace->thread, key, nonce, associated_data, plaintext,
                                                     job->out));
    }

    km_operation_end_output(job, opened);
    return KM_SUCCESS;
}

static KM_RESULT decrypt_into(km_worker_job *job, km_buffer *out) {
    km_workspace *workspace = job->workspace;
    const km_key_type *type = job->key->type;
    km_span body = {0};
    KM_TRY(km_operation_open_envelope(job, job->request.input, "ciphertext", &body));
    if (job->key->public_only)
        return km_unwrapped_key_refuse_public(job->key, "decrypt");
    KM_TRY(type->family->check_ciphertext(type, job->request.associated_data, body));
    if (job->request.mechanism.len > 0)
        return decrypt_with_mechanism(job, body, out);

    size_t start = out->len;
    KM_TRY(
        workspace->instance->backend->decrypt(&workspace->thread, job->key, job->request.associated_data, body, out));
    if (job->key->convergent)
        return check_convergent_nonce(job, body, km_span_from(km_buffer_span(out), start));
    return KM_SUCCESS;
}

km_status km_op_encrypt(km_worker_job *job) {
    return put_ciphertext(job, job->request.input);
}

km_status km_op_decrypt(km_worker_job *job) {
    size_t opened = km_wire_open(job->out, KM_RESPONSE_OUTPUT);
    KM_TRY(decrypt_into(job, job->out));
    km_operation_end_output(job, opened);
    return KM_SUCCESS;
}

km_status km_op_rewrap(km_worker_job *job) {
    uint8_t key_id[KM_ID_BYTES];
    memcpy(key_id, job->key->key_id, sizeof key_id);
    KM_TRY(decrypt_into(job, &job->workspace->scratch));
    KM_TRY(km_operation_take_key(job, job->target_version));
    if (memcmp(key_id, job->key->key_id, sizeof key_id) != 0)
        return km_fail(KM_INVALID, "a rewrap moves a ciphertext between versions of one key, not between keys");
    return put_ciphertext(job, km_buffer_span(&job->workspace->scratch));
}

km_status km_op_generate_data_key(km_worker_job *job) {
    uint32_t len = job->request.size_bytes ? job->request.size_bytes : DEFAULT_DATA_KEY_BYTES;
    if (len != 16 && len != 32 && len != 64)
        return km_fail(KM_INVALID, "a data key has 16, 32 or 64 bytes, not %u", len);

    km_buffer *data_key = &job->workspace->scratch;
    KM_TRY(km_random_secret(len, data_key));
    KM_TRY(put_ciphertext(job, km_buffer_span(data_key)));
    if (!job->request.wrapped_only)
        km_wire_put_bytes(job->out, KM_RESPONSE_EXTRA, km_buffer_span(data_key));
    return KM_SUCCESS;
}
