// Sign and Verify, and their twins for objects.
#include "common/base/log.h"
#include "worker/operations/operation.h"

// What the private key signs: a digest, or the message itself if the type takes no hash.
typedef struct {
    km_signature_scheme scheme;
    km_span input;
    uint8_t digest[EVP_MAX_MD_SIZE];
} signed_input;

// The scheme is set already.
static KM_RESULT take_input(km_worker_job *job, signed_input *out) {
    out->input = job->request.input;
    if (out->scheme.hash && !job->request.prehashed) {
        KM_TRY(km_hashing_digest(&job->workspace->hashing, out->scheme.hash, out->input, out->digest));
        out->input = (km_span){out->digest, out->scheme.hash->digest_bytes};
    }
    return KM_SUCCESS;
}

static KM_RESULT prepare(km_worker_job *job, bool verifying, signed_input *out) {
    const km_data_request *request = &job->request;
    const km_signature_options options = {.hash = request->hash,
                                          .padding = request->padding,
                                          .salt = request->salt,
                                          .salt_bytes = request->salt_bytes,
                                          .prehashed = request->prehashed,
                                          .verifying = verifying,
                                          .external_mu = request->external_mu,
                                          .context = request->signature_context,
                                          .input_bytes = request->input.len};
    KM_TRY(km_signature_scheme_read(job->key->type, &options, &out->scheme));
    return take_input(job, out);
}

static KM_RESULT prepare_for_object(km_worker_job *job, signed_input *out) {
    km_resolved_mechanism mechanism;
    KM_TRY(km_operation_resolve_mechanism(job, &mechanism));
    out->scheme = mechanism.scheme;
    return take_input(job, out);
}

// A family with one encoding ignores the request's choice.
static bool uses_fixed_encoding(const km_worker_job *job) {
    return job->key->type->family->signature_to_fixed &&
           job->request.encoding == PB__SIGNATURE_ENCODING__SIGNATURE_ENCODING_FIXED;
}

// An HSM answers in the fixed encoding, if the family has one. False if its answer is not in that encoding.
static bool decode_hsm_signature(const km_key_type *type, km_span given, km_buffer *out) {
    if (type->family->signature_from_fixed)
        return type->family->signature_from_fixed(type, given, out).code == KM_OK;
    km_buffer_append(out, given);
    return true;
}

// A verifier elsewhere may insist on the longest salt, so that stays the default wherever the HSM takes it. Some take
// only a salt as long as the hash, which is also the most that FIPS 186-5 allows.
static KM_RESULT ask_hsm(km_worker_job *job, signed_input *what, km_buffer *out) {
    km_workspace *workspace = job->workspace;
    km_signature_scheme *scheme = &what->scheme;
    km_status status = workspace->instance->backend->sign(&workspace->thread, job->key, scheme, what->input, out);
    bool chose_salt = job->request.salt != PB__SALT__SALT_UNSPECIFIED;
    if (status.code != KM_UNSUPPORTED || !scheme->pss || chose_salt)
        return status;
    scheme->salt_bytes = (int)scheme->hash->digest_bytes;
    return workspace->instance->backend->sign(&workspace->thread, job->key, scheme, what->input, out);
}

// A faulty RSA signature can give the private key away, so none leaves unchecked.
static KM_RESULT sign_in_hsm(km_worker_job *job, signed_input *what, km_buffer *out) {
    km_workspace *workspace = job->workspace;
    KM_AUTO(km_buffer) given = {0};
    KM_TRY(ask_hsm(job, what, &given));

    bool valid = false;
    if (decode_hsm_signature(job->key->type, km_buffer_span(&given), out))
        KM_TRY(km_unwrapped_key_verify(job->key, &what->scheme, what->input, km_buffer_span(out), &valid));
    if (valid)
        return KM_SUCCESS;

    km_log(KM_LOG_ERROR, "the card gave a signature that does not verify", "card", workspace->instance->info.card);
    km_status why = km_fail(KM_UNAVAILABLE, "the card gave a signature that does not verify; it was not returned");
    return workspace->instance->backend->distrust ? workspace->instance->backend->distrust(&workspace->thread, why)
                                                  : why;
}

km_status km_op_sign(km_worker_job *job) {
    km_workspace *workspace = job->workspace;
    const km_key_type *type = job->key->type;
    if (job->key->public_only)
        return km_unwrapped_key_refuse_public(job->key, "sign");

    signed_input what;
    KM_TRY(prepare(job, false, &what));
    km_buffer *signature = &workspace->scratch;
    if (job->key->in_hsm)
        KM_TRY(sign_in_hsm(job, &what, signature));
    else
        KM_TRY(workspace->instance->backend->sign(&workspace->thread, job->key, &what.scheme, what.input, signature));

    size_t opened = km_operation_begin_envelope(job);
    if (uses_fixed_encoding(job))
        KM_TRY(type->family->signature_to_fixed(type, km_buffer_span(signature), job->out));
    else
        km_buffer_append(job->out, km_buffer_span(signature));
    km_operation_end_output(job, opened);

    // Each context has its own public key, which the caller can learn only here.
    if (job->key->derived) {
        opened = km_wire_open(job->out, KM_RESPONSE_EXTRA);
        KM_TRY(km_raw_public_key(type, job->key->pair.pkey, job->out));
        km_wire_close(job->out, opened);
    }
    return KM_SUCCESS;
}

km_status km_op_verify(km_worker_job *job) {
    const km_key_type *type = job->key->type;
    km_buffer *scratch = &job->workspace->scratch;
    km_span signature = {0};
    KM_TRY(km_operation_open_envelope(job, job->request.signature, "signature", &signature));
    signed_input what;
    KM_TRY(prepare(job, true, &what));
    if (uses_fixed_encoding(job)) {
        KM_TRY(type->family->signature_from_fixed(type, signature, scratch));
        signature = km_buffer_span(scratch);
    }

    bool valid = false;
    KM_TRY(km_unwrapped_key_verify(job->key, &what.scheme, what.input, signature, &valid));
    // A signature that does not even parse is most likely in the other encoding, and "not valid" would hide that.
    if (!valid && type->family->signature_to_fixed && !uses_fixed_encoding(job))
        KM_TRY(type->family->signature_to_fixed(type, signature, scratch));
    km_operation_put_verdict(job, valid);
    return KM_SUCCESS;
}

km_status km_op_sign_with_object(km_worker_job *job) {
    km_workspace *workspace = job->workspace;
    signed_input what;
    KM_TRY(prepare_for_object(job, &what));
    size_t opened = km_wire_open(job->out, KM_RESPONSE_OUTPUT);
    KM_TRY(workspace->instance->backend->sign(&workspace->thread, job->key, &what.scheme, what.input, job->out));
    km_wire_close(job->out, opened);
    return KM_SUCCESS;
}

km_status km_op_verify_with_object(km_worker_job *job) {
    signed_input what;
    KM_TRY(prepare_for_object(job, &what));
    bool valid = false;
    KM_TRY(km_unwrapped_key_verify(job->key, &what.scheme, what.input, job->request.signature, &valid));
    km_wire_put_number(job->out, KM_RESPONSE_VALID, valid);
    return KM_SUCCESS;
}
