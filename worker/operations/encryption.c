// Encrypt, Decrypt, Rewrap and GenerateDataKey.
#include "worker/keys/material.h"
#include "worker/operations/operation.h"

enum { OAEP_SHA256_EXTRA_BYTES = 2 * 32 + 2, DEFAULT_DATA_KEY_BYTES = 32 };

static KM_RESULT no_associated_data(void) {
    return km_fail(KM_INVALID, "an RSA key takes no associated data");
}

static KM_RESULT encrypt_to_rsa(km_worker_job *job, km_span plaintext) {
    size_t len = km_key_type_bytes(job->key->type);
    if (job->request.associated_data.len > 0)
        return no_associated_data();
    if (plaintext.len > len - OAEP_SHA256_EXTRA_BYTES)
        return km_fail(KM_INVALID, "the plaintext is too large: %s takes %zu bytes, not %zu; use a data key",
                       job->key->type->name, len - OAEP_SHA256_EXTRA_BYTES, plaintext.len);
    EVP_PKEY_CTX *context = NULL;
    KM_TRY(km_unwrapped_key_context(job->key, KM_PKEY_ENCRYPT, NULL, &context));
    uint8_t *to = km_buffer_reserve(job->out, len);
    if (EVP_PKEY_encrypt(context, to, &len, plaintext.len ? plaintext.data : to, plaintext.len) <= 0)
        return km_fail_openssl("encryption");
    job->out->len += len;
    return KM_SUCCESS;
}

static KM_RESULT put_ciphertext(km_worker_job *job, km_span plaintext) {
    km_frame_runner *runner = job->runner;
    size_t opened = km_operation_begin_envelope(job);
    if (job->key->type->family == KM_FAMILY_RSA) {
        KM_TRY(encrypt_to_rsa(job, plaintext));
    } else {
        const uint8_t *nonce = NULL;
        if (!runner->engine->fips)
            KM_TRY(km_frame_runner_nonce(runner, &nonce));
        KM_TRY(runner->engine->backend->encrypt(&runner->thread, job->key, nonce, job->request.associated_data, plaintext,
                                                job->out));
    }
    km_operation_end_output(job, opened);
    return KM_SUCCESS;
}

static KM_RESULT decrypt_into(km_worker_job *job, km_buffer *out) {
    km_span body = {0};
    KM_TRY(km_operation_open_envelope(job, job->request.input, "ciphertext", &body));
    if (job->key->type->family == KM_FAMILY_RSA) {
        if (job->request.associated_data.len > 0)
            return no_associated_data();
        if (body.len != km_key_type_bytes(job->key->type))
            return km_decryption_failed();
    } else if (body.len < KM_AEAD_EXTRA_BYTES) {
        return km_fail(KM_INVALID, "the ciphertext is too short; check that it was copied whole");
    }
    km_frame_runner *runner = job->runner;
    return runner->engine->backend->decrypt(&runner->thread, job->key, job->request.associated_data, body, out);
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
    KM_TRY(decrypt_into(job, &job->runner->scratch));
    KM_TRY(km_operation_take_key(job, job->target_version));
    if (memcmp(key_id, job->key->key_id, sizeof key_id) != 0)
        return km_fail(KM_INVALID, "a rewrap moves a ciphertext between versions of one key, not between keys");
    return put_ciphertext(job, km_buffer_span(&job->runner->scratch));
}

km_status km_op_data_key(km_worker_job *job) {
    uint32_t len = job->request.size_bytes ? job->request.size_bytes : DEFAULT_DATA_KEY_BYTES;
    if (len != 16 && len != 32 && len != 64)
        return km_fail(KM_INVALID, "a data key has 16, 32 or 64 bytes, not %u", len);
    km_buffer *data_key = &job->runner->scratch;
    KM_TRY(km_random_secret(len, data_key));
    KM_TRY(put_ciphertext(job, km_buffer_span(data_key)));
    if (!job->request.wrapped_only)
        km_wire_put_bytes(job->out, KM_RESPONSE_EXTRA, km_buffer_span(data_key));
    return KM_SUCCESS;
}
