#include "worker/drivers/pkcs11/decryption.h"

#include "common/base/clock.h"
#include "common/crypto/aead.h"

// For a token that has one code for "busy" and "bad ciphertext": how often a ciphertext must fail again, each time just
// after a good one has passed, and how long no ciphertext is blamed once the token has failed a good one.
enum { ROUNDS_IF_AMBIGUOUS = 3 };
#define DOUBT_US KM_US_PER_SECOND

void km_p11_doubt_refusals(km_p11_refusals *known) {
    known->doubt_until_us = km_now_us() + DOUBT_US;
}

km_status km_p11_decrypt(km_p11_session *session, km_p11_refusals *known, const km_p11_decryption *request,
                         km_buffer *out) {
    KM_TRY(KM_P11(session, C_DecryptInit, request->mechanism, request->key));
    km_span ciphertext = request->ciphertext;
    CK_ULONG len = ciphertext.len;
    uint8_t *plaintext = km_buffer_reserve(out, ciphertext.len);
    km_status status = KM_P11(session, C_Decrypt, (uint8_t *)ciphertext.data, ciphertext.len, plaintext, &len);
    if (status.code == KM_OK && len <= ciphertext.len) {
        out->len += len;
        return KM_SUCCESS;
    }
    km_wipe(plaintext, ciphertext.len);

    // If the device really has an error, the good sample will meet it too.
    if (session->last_result == CKR_DEVICE_ERROR && !known->error_is_distinct)
        session->lost = false;
    if (session->lost || (known->busy_is_distinct && km_p11_may_be_busy(session)))
        return status;
    return km_decryption_failed();
}

static KM_RESULT decrypt_sample(km_p11_session *session, km_p11_refusals *known, const km_p11_decryption *sample) {
    KM_AUTO(km_buffer) plaintext = {0};
    return km_p11_decrypt(session, known, sample, &plaintext);
}

static KM_RESULT check_good_sample(km_p11_session *session, km_p11_refusals *known, const km_p11_samples *samples) {
    km_status status = decrypt_sample(session, known, &samples->good);
    if (status.code == KM_OK)
        return KM_SUCCESS;
    km_p11_doubt_refusals(known);
    if (status.code == KM_INVALID)
        status = km_p11_check(session, "C_Decrypt", session->last_result);
    return km_fail(KM_UNAVAILABLE, "a ciphertext that is known to be good does not decrypt: %s", status.message);
}

// A token that is busy just now can hide that its codes are distinct, but cannot make them seem so. That is why only a
// "yes" is remembered.
static KM_RESULT learn_codes(km_p11_session *session, km_p11_refusals *known, const km_p11_samples *samples) {
    bool distinct = true, gives_error = false;
    for (size_t i = 0; i < samples->bad_count && distinct; i++) {
        km_status status = decrypt_sample(session, known, &samples->bad[i]);
        if (session->lost)
            return status;
        distinct = status.code == KM_INVALID && !km_p11_may_be_busy(session);
        gives_error |= session->last_result == CKR_DEVICE_ERROR;
    }
    if (distinct) {
        KM_TRY(check_good_sample(session, known, samples));
        known->error_is_distinct = !gives_error;
        known->busy_is_distinct = true;
    }
    return KM_SUCCESS;
}

km_status km_p11_judge_refusal(km_p11_session *session, km_p11_refusals *known, const km_p11_decryption *request,
                               const km_p11_samples *samples, km_buffer *out) {
    if (!known->busy_is_distinct)
        KM_TRY(learn_codes(session, known, samples));

    bool distinct = known->busy_is_distinct;
    for (int round = 0; round < (distinct ? 1 : ROUNDS_IF_AMBIGUOUS); round++) {
        KM_TRY(check_good_sample(session, known, samples));
        km_status status = km_p11_decrypt(session, known, request, out);
        if (status.code == KM_OK)
            km_p11_doubt_refusals(known);
        if (status.code != KM_INVALID)
            return status;
    }
    if (!distinct && km_now_us() < known->doubt_until_us)
        return km_fail(KM_UNAVAILABLE, "the token has just failed on good ciphertexts, and may be busy; try again");
    return km_decryption_failed();
}
