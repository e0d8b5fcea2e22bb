// Sign and Verify.
#include "common/base/log.h"
#include "worker/operations/operation.h"

// What the private key signs: a digest, or for Ed25519 the message.
typedef struct {
    km_signature_scheme scheme;
    km_span input;
    uint8_t digest[EVP_MAX_MD_SIZE];
} signed_input;

static KM_RESULT prepare(km_worker_job *job, bool verifying, signed_input *out) {
    KM_TRY(km_signature_scheme_read(job->key->type, &job->request, verifying, &out->scheme));
    out->input = job->request.input;
    if (out->scheme.hash && !job->request.prehashed) {
        KM_TRY(km_hashing_digest(&job->runner->hashing, out->scheme.hash, out->input, out->digest));
        out->input = (km_span){out->digest, out->scheme.hash->digest_bytes};
    }
    return KM_SUCCESS;
}

static bool is_fixed_ecdsa(const km_worker_job *job) {
    return job->key->type->family == KM_FAMILY_ECDSA &&
           job->request.encoding == PB__SIGNATURE_ENCODING__SIGNATURE_ENCODING_FIXED;
}

// A faulty RSA signature can give the private key away, so none leaves unchecked.
static KM_RESULT sign_on_card(km_worker_job *job, const signed_input *what, km_buffer *out) {
    km_frame_runner *runner = job->runner;
    KM_AUTO(km_buffer) given = {0};
    KM_TRY(runner->engine->backend->sign(&runner->thread, job->key, &what->scheme, what->input, &given));
    if (job->key->type->family != KM_FAMILY_ECDSA)
        km_buffer_append(out, km_buffer_span(&given));
    else if (given.len == 2 * km_key_type_bytes(job->key->type))
        KM_TRY(km_ecdsa_fixed_to_der(job->key->type, km_buffer_span(&given), out));
    bool valid = false;
    KM_TRY(km_unwrapped_key_verify(job->key, &what->scheme, what->input, km_buffer_span(out), &valid));
    if (valid)
        return KM_SUCCESS;
    km_log(KM_LOG_ERROR, "the card gave a signature that does not verify", "card", runner->engine->info.card);
    km_status why = km_fail(KM_UNAVAILABLE, "the card gave a signature that does not verify; it was not returned");
    return runner->engine->backend->distrust ? runner->engine->backend->distrust(&runner->thread, why) : why;
}

km_status km_op_sign(km_worker_job *job) {
    km_frame_runner *runner = job->runner;
    signed_input what;
    KM_TRY(prepare(job, false, &what));
    km_buffer *signature = &runner->scratch;
    KM_TRY(job->key->on_card
               ? sign_on_card(job, &what, signature)
               : runner->engine->backend->sign(&runner->thread, job->key, &what.scheme, what.input, signature));

    size_t opened = km_operation_begin_envelope(job);
    if (is_fixed_ecdsa(job))
        KM_TRY(km_ecdsa_der_to_fixed(job->key->type, km_buffer_span(signature), job->out));
    else
        km_buffer_append(job->out, km_buffer_span(signature));
    km_operation_end_output(job, opened);
    if (job->key->derived) {
        opened = km_wire_open(job->out, KM_RESPONSE_EXTRA);
        KM_TRY(km_unwrapped_key_raw_public(job->key, job->out));
        km_wire_close(job->out, opened);
    }
    return KM_SUCCESS;
}

km_status km_op_verify(km_worker_job *job) {
    const km_key_type *type = job->key->type;
    km_buffer *scratch = &job->runner->scratch;
    km_span signature = {0};
    KM_TRY(km_operation_open_envelope(job, job->request.signature, "signature", &signature));
    signed_input what;
    KM_TRY(prepare(job, true, &what));
    if (is_fixed_ecdsa(job)) {
        KM_TRY(km_ecdsa_fixed_to_der(type, signature, scratch));
        signature = km_buffer_span(scratch);
    }
    bool valid = false;
    KM_TRY(km_unwrapped_key_verify(job->key, &what.scheme, what.input, signature, &valid));
    // One that is not even DER is most likely in the other encoding, and "not valid" would hide that.
    if (!valid && type->family == KM_FAMILY_ECDSA && !is_fixed_ecdsa(job))
        KM_TRY(km_ecdsa_der_to_fixed(type, signature, scratch));
    km_operation_put_verdict(job, valid);
    return KM_SUCCESS;
}
