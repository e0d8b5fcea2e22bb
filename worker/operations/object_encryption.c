// EncryptWithObject and DecryptWithObject. Objects are software keys, so these need no backend.
#include <openssl/core_names.h>
#include <openssl/rand.h>

#include "common/crypto/oaep.h"
#include "worker/operations/operation.h"

static KM_RESULT keyed_context(km_worker_job *job, const km_resolved_mechanism *mechanism, EVP_CIPHER_CTX **out) {
    static const char *const gcm[] = {"AES-128-GCM", "AES-192-GCM", "AES-256-GCM"};
    static const char *const cbc[] = {"AES-128-CBC", "AES-192-CBC", "AES-256-CBC"};
    size_t size = (job->key->material.key.len - 16) / 8; // Its size was checked when it was unwrapped.
    return km_ciphers_keyed_as(&job->workspace->ciphers, job->key, mechanism->cbc ? cbc[size] : gcm[size], out);
}

// If `to` is NULL, the bytes are associated data.
static bool update(EVP_CIPHER_CTX *context, uint8_t *to, km_span from, int *written) {
    *written = 0;
    return from.len == 0 || EVP_CipherUpdate(context, to, written, from.data, (int)from.len) > 0;
}

// ---- GCM

// Makes *context a new one with the same cipher and key. The caller frees *own. A context that other jobs share must
// keep the usual size of nonce, and a provider draws only one nonce for each context.
static KM_RESULT use_own_context(const km_worker_job *job, size_t nonce_bytes, EVP_CIPHER_CTX **own,
                                 EVP_CIPHER_CTX **context) {
    const OSSL_PARAM params[] = {OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_AEAD_IVLEN, &nonce_bytes), OSSL_PARAM_END};
    *own = EVP_CIPHER_CTX_new();
    if (!*own ||
        EVP_EncryptInit_ex2(*own, EVP_CIPHER_CTX_get0_cipher(*context), job->key->working_key, NULL, params) <= 0)
        return km_fail_openssl("set a cipher's key");
    *context = *own;
    return KM_SUCCESS;
}

static KM_RESULT encrypt_gcm(km_worker_job *job, const km_resolved_mechanism *mechanism) {
    const km_data_request *request = &job->request;
    bool usual_size = mechanism->nonce_bytes == KM_AEAD_NONCE_BYTES;
    const uint8_t *nonce = mechanism->takes_nonce ? request->nonce.data : NULL;
    // In FIPS mode the module must draw the nonce, which it does if it is given none.
    if (!nonce && usual_size && !job->workspace->instance->fips)
        KM_TRY(km_workspace_nonce(job->workspace, &nonce));

    KM_OPENSSL(EVP_CIPHER_CTX) own = NULL;
    EVP_CIPHER_CTX *context = NULL;
    KM_TRY(keyed_context(job, mechanism, &context));
    if (!nonce || !usual_size)
        KM_TRY(use_own_context(job, mechanism->nonce_bytes, &own, &context));

    uint8_t tag[KM_AEAD_TAG_BYTES], drawn[KM_MAX_GCM_NONCE_BYTES];
    OSSL_PARAM results[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, sizeof tag), OSSL_PARAM_END,
                            OSSL_PARAM_END};
    if (!nonce)
        results[1] = (OSSL_PARAM)OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_IV, drawn, mechanism->nonce_bytes);

    km_wire_put_header(job->out, KM_RESPONSE_OUTPUT, request->input.len);
    int written = 0;
    if (EVP_CipherInit_ex2(context, NULL, NULL, nonce, 1, NULL) <= 0 ||
        !update(context, NULL, request->associated_data, &written) ||
        !update(context, km_buffer_reserve(job->out, request->input.len), request->input, &written) ||
        EVP_EncryptFinal_ex(context, tag, &written) <= 0 || EVP_CIPHER_CTX_get_params(context, results) <= 0)
        return km_fail_openssl("encrypt");
    job->out->len += request->input.len;

    if (mechanism->draws_nonce)
        km_wire_put_bytes(job->out, KM_RESPONSE_EXTRA, (km_span){nonce ? nonce : drawn, mechanism->nonce_bytes});
    km_wire_put_bytes(job->out, KM_RESPONSE_TAG, (km_span){tag, mechanism->tag_bytes});
    return KM_SUCCESS;
}

static KM_RESULT decrypt_gcm(km_worker_job *job, const km_resolved_mechanism *mechanism) {
    const km_data_request *request = &job->request;
    km_span body = request->input, tag = request->signature;
    if (tag.len == 0) {
        if (body.len < mechanism->tag_bytes)
            return km_decryption_failed();
        body.len -= mechanism->tag_bytes;
        tag = km_span_from(request->input, body.len);
    }

    KM_OPENSSL(EVP_CIPHER_CTX) own = NULL;
    EVP_CIPHER_CTX *context = NULL;
    KM_TRY(keyed_context(job, mechanism, &context));
    if (mechanism->nonce_bytes != KM_AEAD_NONCE_BYTES)
        KM_TRY(use_own_context(job, mechanism->nonce_bytes, &own, &context));

    km_wire_put_header(job->out, KM_RESPONSE_OUTPUT, body.len);
    return km_aead_open_parts(context, request->nonce.data, request->associated_data, body, tag, job->out);
}

// ---- CBC

// It sets the key again, because AES has one key schedule for each direction.
static KM_RESULT run_cbc(km_worker_job *job, const km_resolved_mechanism *mechanism, const uint8_t *iv, bool encrypt) {
    EVP_CIPHER_CTX *context = NULL;
    KM_TRY(keyed_context(job, mechanism, &context));
    if (EVP_CipherInit_ex2(context, NULL, job->key->working_key, iv, encrypt, NULL) <= 0 ||
        EVP_CIPHER_CTX_set_padding(context, mechanism->padded) <= 0)
        return km_fail_openssl("set a cipher's key");

    size_t opened = km_wire_open(job->out, KM_RESPONSE_OUTPUT);
    size_t room = job->request.input.len + KM_AES_BLOCK_BYTES;
    uint8_t *to = km_buffer_reserve(job->out, room);
    int written = 0, last = 0;
    if (!update(context, to, job->request.input, &written) || EVP_CipherFinal_ex(context, to + written, &last) <= 0) {
        km_wipe(to, room);
        return encrypt ? km_fail_openssl("encrypt") : km_decryption_failed();
    }
    job->out->len += (size_t)written + (size_t)last;
    km_wire_close(job->out, opened);
    return KM_SUCCESS;
}

static KM_RESULT encrypt_cbc(km_worker_job *job, const km_resolved_mechanism *mechanism) {
    if (mechanism->takes_nonce)
        return run_cbc(job, mechanism, job->request.nonce.data, true);

    uint8_t iv[KM_AES_BLOCK_BYTES];
    if (RAND_bytes(iv, sizeof iv) <= 0)
        return km_fail_openssl("draw an IV");
    KM_TRY(run_cbc(job, mechanism, iv, true));
    km_wire_put_bytes(job->out, KM_RESPONSE_EXTRA, KM_SPAN(iv));
    return KM_SUCCESS;
}

// ---- The operations

km_status km_op_encrypt_with_object(km_worker_job *job) {
    km_resolved_mechanism mechanism;
    KM_TRY(km_operation_resolve_mechanism(job, &mechanism));
    if (!job->key->type->is_asymmetric)
        return mechanism.cbc ? encrypt_cbc(job, &mechanism) : encrypt_gcm(job, &mechanism);

    size_t opened = km_wire_open(job->out, KM_RESPONSE_OUTPUT);
    KM_TRY(km_oaep_encrypt(&job->key->pair, &mechanism.scheme, mechanism.label, job->request.input, job->out));
    km_wire_close(job->out, opened);
    return KM_SUCCESS;
}

km_status km_op_decrypt_with_object(km_worker_job *job) {
    km_resolved_mechanism mechanism;
    KM_TRY(km_operation_resolve_mechanism(job, &mechanism));
    if (!job->key->type->is_asymmetric)
        return mechanism.cbc ? run_cbc(job, &mechanism, job->request.nonce.data, false) : decrypt_gcm(job, &mechanism);

    size_t opened = km_wire_open(job->out, KM_RESPONSE_OUTPUT);
    KM_TRY(km_oaep_decrypt(&job->key->pair, &mechanism.scheme, mechanism.label, job->request.input, job->out));
    km_wire_close(job->out, opened);
    return KM_SUCCESS;
}
