#include "worker/drivers/pkcs11/aes_gcm.h"

#include <openssl/crypto.h>

#include "common/crypto/aead.h"
#include "common/system/process.h"
#include "worker/drivers/pkcs11/decryption.h"
#include "worker/drivers/pkcs11/probe_key.h"

// PKCS#11 3.0 added it, and p11-kit's header of Debian 12 predates that.
enum { P11_AEAD_DECRYPT_FAILED = 0x35 };
enum { MAX_KEYS_BORROWED = 8 };

#define SAMPLE km_span_of("Keymill tests the token with it.")

typedef enum {
    NONCE_OURS,         // The token takes a random one from us. It may write its own over that.
    NONCE_WRITTEN_BACK, // It wants zeros, and writes its own over them, as AWS CloudHSM does.
    NONCE_APPENDED,     // It wants none, and puts its own after the tag, as a Luna in FIPS mode does.
} nonce_source;

struct km_p11_nonce_rule {
    nonce_source source;
    size_t nonce_bytes;
    CK_ULONG iv_bits; // What the token is told when it encrypts.
};

// In the order in which they are tried.
static const km_p11_nonce_rule rules[] = {
    {.source = NONCE_OURS, .nonce_bytes = KM_AEAD_NONCE_BYTES, .iv_bits = 96},
    {.source = NONCE_WRITTEN_BACK, .nonce_bytes = KM_AEAD_NONCE_BYTES, .iv_bits = 96},
    {.source = NONCE_APPENDED, .nonce_bytes = KM_AEAD_NONCE_BYTES, .iv_bits = 96},
    {.source = NONCE_APPENDED, .nonce_bytes = KM_P11_LONG_NONCE_BYTES, .iv_bits = 0},
};

typedef struct {
    CK_OBJECT_HANDLE key;
    km_span associated_data, plaintext;
} message;

// A decryption, and what it points to. It must not be moved.
typedef struct {
    km_p11_decryption request;
    CK_MECHANISM mechanism;
    CK_GCM_PARAMS params;
    uint8_t nonce[KM_P11_LONG_NONCE_BYTES];
} opening;

// ---- Single calls

static CK_GCM_PARAMS gcm_params(uint8_t *nonce, size_t nonce_bytes, CK_ULONG iv_bits, km_span associated_data) {
    return (CK_GCM_PARAMS){.pIv = nonce,
                           .ulIvLen = nonce_bytes,
                           .ulIvBits = iv_bits,
                           .pAAD = (uint8_t *)associated_data.data,
                           .ulAADLen = associated_data.len,
                           .ulTagBits = (CK_ULONG)KM_AEAD_TAG_BYTES * 8};
}

static KM_RESULT seal_once(km_p11_session *session, const km_p11_nonce_rule *rule, const message *in, km_buffer *out) {
    static const uint8_t zeros[KM_P11_LONG_NONCE_BYTES];
    bool appended = rule->source == NONCE_APPENDED;
    size_t body_bytes = in->plaintext.len + KM_AEAD_TAG_BYTES;
    // There is always room for an appended nonce: a token that finds too little leaves its operation open.
    CK_ULONG len = body_bytes + KM_P11_LONG_NONCE_BYTES;
    uint8_t *nonce = km_buffer_reserve(out, rule->nonce_bytes + len), *body = nonce + rule->nonce_bytes;
    if (rule->source == NONCE_OURS)
        km_random(nonce, rule->nonce_bytes);
    else
        memset(nonce, 0, rule->nonce_bytes);

    CK_GCM_PARAMS params =
        gcm_params(appended ? NULL : nonce, appended ? 0 : rule->nonce_bytes, rule->iv_bits, in->associated_data);
    KM_TRY(KM_P11(session, C_EncryptInit, &(CK_MECHANISM){CKM_AES_GCM, &params, sizeof params}, in->key));
    uint8_t *input = in->plaintext.len ? (uint8_t *)in->plaintext.data : nonce; // An empty span may hold NULL.
    KM_TRY(KM_P11(session, C_Encrypt, input, in->plaintext.len, body, &len));

    bool has_size = len == body_bytes + (appended ? rule->nonce_bytes : 0);
    if (has_size && appended)
        memcpy(nonce, body + body_bytes, rule->nonce_bytes);
    // Two messages under one nonce give away both plaintexts, and the means to forge tags.
    if (!has_size || memcmp(nonce, zeros, rule->nonce_bytes) == 0) {
        km_wipe(body, body_bytes + KM_P11_LONG_NONCE_BYTES);
        return km_fail(KM_UNAVAILABLE, "the token gave a ciphertext %s, which was not used",
                       has_size ? "with a nonce of zeros" : "of the wrong size");
    }
    out->len += rule->nonce_bytes + body_bytes;
    return KM_SUCCESS;
}

static void prepare_opening(CK_OBJECT_HANDLE key, size_t nonce_bytes, km_span associated_data, km_span sealed,
                            opening *out) {
    if (!sealed.data || sealed.len < nonce_bytes)
        km_panic("a sealed message has no nonce");
    memcpy(out->nonce, sealed.data, nonce_bytes);
    out->params = gcm_params(out->nonce, nonce_bytes, nonce_bytes * 8, associated_data);
    out->mechanism = (CK_MECHANISM){CKM_AES_GCM, &out->params, sizeof out->params};
    out->request =
        (km_p11_decryption){.key = key, .mechanism = &out->mechanism, .ciphertext = km_span_from(sealed, nonce_bytes)};
}

static KM_RESULT check_opens(km_p11_session *session, const km_p11_nonce_rule *rule, const message *in,
                             km_span sealed) {
    opening own;
    prepare_opening(in->key, rule->nonce_bytes, in->associated_data, sealed, &own);
    KM_AUTO(km_buffer) opened = {0};
    km_status status = km_p11_decrypt(session, &session->token->gcm.refusals, &own.request, &opened);
    if (status.code == KM_INVALID && session->last_result != CKR_OK)
        return km_p11_fail(KM_UNAVAILABLE, "C_Decrypt", session->last_result);
    if (status.code != KM_INVALID)
        KM_TRY(status);
    if (status.code != KM_OK || opened.len != in->plaintext.len ||
        CRYPTO_memcmp(opened.data, in->plaintext.data, opened.len) != 0)
        return km_fail(KM_UNAVAILABLE, "the token does not decrypt what it has just encrypted");
    return KM_SUCCESS;
}

// ---- Sizes

static bool is_proven_size(const km_p11_gcm_record *gcm, size_t associated_bytes, size_t plaintext_bytes) {
    return associated_bytes <= gcm->proven_associated_bytes && plaintext_bytes <= gcm->proven_plaintext_bytes &&
           associated_bytes + plaintext_bytes <= gcm->proven_total_bytes;
}

// If two threads race here and the lower number stays, that costs one more check.
static void raise_to(atomic_size_t *proven, size_t bytes) {
    if (bytes > *proven)
        *proven = bytes;
}

static void note_proven_size(km_p11_gcm_record *gcm, const message *in) {
    raise_to(&gcm->proven_associated_bytes, in->associated_data.len);
    raise_to(&gcm->proven_plaintext_bytes, in->plaintext.len);
    raise_to(&gcm->proven_total_bytes, in->associated_data.len + in->plaintext.len);
}

static bool refused_the_size(const km_p11_session *session) {
    return session->last_result == CKR_DATA_LEN_RANGE || session->last_result == CKR_ENCRYPTED_DATA_LEN_RANGE;
}

static KM_RESULT too_large(size_t associated_bytes, size_t plaintext_bytes) {
    return km_fail(KM_INVALID,
                   "the message is too large for the token's AES-GCM: %zu bytes, and %zu of associated data; use a "
                   "data key ('kmsctl hsm check' finds the token's limit)",
                   plaintext_bytes, associated_bytes);
}

// A limit on the input would let a token encrypt a message that, with its tag, is too large to decrypt. So a message
// that is larger than any before it is opened once.
static KM_RESULT seal_and_prove(km_p11_session *session, const message *in, km_buffer *out) {
    km_p11_gcm_record *gcm = &session->token->gcm;
    size_t start = out->len;
    KM_TRY(seal_once(session, gcm->rule, in, out));
    km_status status = check_opens(session, gcm->rule, in, km_span_from(km_buffer_span(out), start));
    if (status.code == KM_OK)
        note_proven_size(gcm, in);
    if (status.code == KM_OK || session->last_result == CKR_KEY_FUNCTION_NOT_PERMITTED) // It may only encrypt.
        return KM_SUCCESS;
    km_buffer_truncate(out, start);
    return status;
}

// Tokens do not agree on the code for a message that is too large, so a small one shows whether the size is the cause.
static KM_RESULT seal_new_size(km_p11_session *session, const message *in, km_buffer *out) {
    km_status status = seal_and_prove(session, in, out);
    if (status.code != KM_OK && !refused_the_size(session)) {
        KM_AUTO(km_buffer) small = {0};
        session->lost = false;
        KM_TRY(seal_and_prove(session, &(message){in->key, SAMPLE, SAMPLE}, &small));
        status = seal_and_prove(session, in, out);
    }
    bool is_gone = session->lost && session->last_result != CKR_DEVICE_ERROR;
    if (status.code == KM_OK || is_gone || session->last_result == CKR_OK)
        return status;
    if (km_p11_may_recover(session))
        return km_fail(KM_UNAVAILABLE, "the token is busy, or a message of %zu bytes is too large for it: %s",
                       in->associated_data.len + in->plaintext.len, status.message);
    session->lost = false;
    return too_large(in->associated_data.len, in->plaintext.len);
}

// ---- Finding the rule

static KM_RESULT round_trip(km_p11_session *session, const km_p11_nonce_rule *rule, const message *in,
                            km_buffer *sealed) {
    km_status status;
    unsigned tries = 0;
    do
        status = seal_once(session, rule, in, sealed);
    while (km_p11_probe_again(session, status, &tries));
    KM_TRY(status);

    tries = 0;
    do
        status = check_opens(session, rule, in, km_buffer_span(sealed));
    while (km_p11_probe_again(session, status, &tries));
    return status;
}

// This also learns the token's code for a bad ciphertext, before there is any load that could hide it.
static KM_RESULT check_authenticates(km_p11_session *session, const km_p11_nonce_rule *rule, message in,
                                     km_span sealed) {
    in.associated_data.len--;
    opening changed;
    prepare_opening(in.key, rule->nonce_bytes, in.associated_data, sealed, &changed);
    KM_AUTO(km_buffer) opened = {0};
    km_p11_refusals *refusals = &session->token->gcm.refusals;
    km_status status = km_p11_decrypt(session, refusals, &changed.request, &opened);
    if (status.code == KM_OK)
        return km_fail(KM_UNSUPPORTED, "the token ignores the associated data");
    refusals->busy_is_distinct = status.code == KM_INVALID && !km_p11_may_be_busy(session);
    refusals->error_is_distinct = refusals->busy_is_distinct && session->last_result != CKR_DEVICE_ERROR;
    return KM_SUCCESS;
}

// KM_PRECONDITION if this key may not be used, KM_UNAVAILABLE if the token may recover, and else KM_UNSUPPORTED.
static KM_RESULT try_rules(km_p11_session *session, CK_OBJECT_HANDLE key) {
    const message sample = {key, SAMPLE, SAMPLE};
    km_status first_failure = KM_SUCCESS, transient_failure = KM_SUCCESS;
    km_code verdict = KM_UNSUPPORTED;
    for (const km_p11_nonce_rule *rule = rules; rule < rules + KM_COUNT(rules); rule++) {
        KM_AUTO(km_buffer) sealed = {0};
        km_status status = round_trip(session, rule, &sample, &sealed);
        if (status.code == KM_OK)
            status = check_authenticates(session, rule, sample, km_buffer_span(&sealed));
        if (status.code == KM_OK) {
            session->token->gcm.rule = rule;
            note_proven_size(&session->token->gcm, &sample);
            return KM_SUCCESS;
        }

        if (session->last_result == CKR_KEY_FUNCTION_NOT_PERMITTED)
            return status;
        if (rule == rules)
            first_failure = status;
        if (km_p11_may_recover(session))
            transient_failure = status;
        if (status.code == KM_PRECONDITION || session->last_result == CKR_MECHANISM_INVALID)
            verdict = KM_PRECONDITION;
        session->lost = false; // The code may only have been the token's way to refuse this rule.
    }
    if (transient_failure.code != KM_OK)
        return km_fail(KM_UNAVAILABLE, "AES-GCM fails: %s", transient_failure.message);
    return km_fail(verdict, "AES-GCM fails with every kind of nonce; with Keymill's, %s", first_failure.message);
}

// The keys may be another program's, so nothing that they encrypt may leave the process.
static KM_RESULT find_rule_with_keys_present(km_p11_session *session, km_status why_none_was_made) {
    // Tokens refuse to make keys with all sorts of codes, so only this shows whether the session is lost.
    session->lost = false;
    KM_TRY(km_p11_check_login(session));

    CK_ATTRIBUTE aes[] = {KM_P11_NUMBER(CKA_CLASS, CKO_SECRET_KEY), KM_P11_NUMBER(CKA_KEY_TYPE, CKK_AES)};
    CK_OBJECT_HANDLE keys[MAX_KEYS_BORROWED];
    size_t count = KM_COUNT(keys);
    KM_TRY(km_p11_find(session, aes, KM_COUNT(aes), keys, &count));
    if (count == 0)
        return km_fail(KM_UNSUPPORTED, "no AES key can be made: %s", why_none_was_made.message);
    for (size_t i = 0; i < count; i++) {
        km_status status = try_rules(session, keys[i]);
        KM_TRY(km_p11_check_login(session));
        if (status.code != KM_PRECONDITION)
            return status;
    }

    // Keys that may only decrypt allow no trial, and must stay usable. No size is proven, so encryptions are checked.
    session->token->gcm.rule = &rules[0];
    return KM_SUCCESS;
}

static KM_RESULT find_rule(km_p11_session *session) {
    KM_AUTO(km_p11_probe_key) key = {.session = session};
    km_status made = km_p11_probe_key_make(&key);
    if (made.code != KM_OK)
        return find_rule_with_keys_present(session, made);
    km_status status = try_rules(session, key.handle);
    if (status.code == KM_OK)
        return status;

    // A token that has become busy, or has gone, cannot make another key either.
    km_p11_probe_key_free(&key);
    KM_TRY(km_p11_probe_key_make(&key));
    return km_status_as(KM_UNSUPPORTED, status);
}

km_status km_p11_gcm_probe(km_p11_session *session, size_t *nonce_bytes) {
    if (!session->token->gcm.rule) {
        if (!km_p11_has_mechanism(session, CKM_AES_GCM, CKF_ENCRYPT | CKF_DECRYPT, 0))
            return km_fail(KM_UNSUPPORTED, "the token lacks CKM_AES_GCM");
        KM_TRY(find_rule(session));
    }
    *nonce_bytes = session->token->gcm.rule->nonce_bytes;
    return KM_SUCCESS;
}

// ---- Sealing and opening

km_status km_p11_gcm_seal(km_p11_session *session, CK_OBJECT_HANDLE key, km_span associated_data, km_span plaintext,
                          km_buffer *out) {
    size_t nonce_bytes = 0;
    KM_TRY(km_p11_gcm_probe(session, &nonce_bytes));
    const message in = {key, associated_data, plaintext};
    if (is_proven_size(&session->token->gcm, associated_data.len, plaintext.len))
        return seal_once(session, session->token->gcm.rule, &in, out);
    return seal_new_size(session, &in, out);
}

// For a token on which no sample can be made.
static KM_RESULT judge_by_code(km_p11_session *session, CK_RV refusal) {
    session->lost = false;
    km_status status = km_p11_check(session, "C_Decrypt", refusal);
    return km_p11_may_recover(session) ? status : km_decryption_failed();
}

// The samples never leave the process, so their nonces need not be counted against the key.
static KM_RESULT judge_refusal(km_p11_session *session, const km_p11_decryption *request, km_buffer *out) {
    km_p11_gcm_record *gcm = &session->token->gcm;
    CK_RV refusal = session->last_result;
    size_t nonce_bytes = 0;
    KM_AUTO(km_p11_probe_key) substitute = {.session = session};
    KM_AUTO(km_buffer) sealed = {0};
    message sample = {request->key, SAMPLE, SAMPLE};
    km_status status = km_p11_gcm_probe(session, &nonce_bytes);
    if (status.code == KM_OK)
        status = seal_once(session, gcm->rule, &sample, &sealed);
    if (gcm->rule && status.code == KM_PRECONDITION) { // An adopted key may be allowed only to decrypt.
        if (km_p11_probe_key_make_quickly(&substitute).code != KM_OK)
            return judge_by_code(session, refusal);
        sample.key = substitute.handle;
        status = seal_once(session, gcm->rule, &sample, &sealed);
    }
    if (status.code != KM_OK) {
        km_p11_doubt_refusals(&gcm->refusals);
        return km_fail(KM_UNAVAILABLE, "the token neither decrypts nor encrypts: %s", status.message);
    }

    opening good, bad;
    prepare_opening(sample.key, nonce_bytes, SAMPLE, km_buffer_span(&sealed), &good);
    prepare_opening(sample.key, nonce_bytes, km_span_from(SAMPLE, 1), km_buffer_span(&sealed), &bad);
    const km_p11_samples samples = {.good = good.request, .bad = {bad.request}, .bad_count = 1};
    return km_p11_judge_refusal(session, &gcm->refusals, request, &samples, out);
}

km_status km_p11_gcm_open(km_p11_session *session, CK_OBJECT_HANDLE key, size_t nonce_bytes, km_span associated_data,
                          km_span sealed, km_buffer *out) {
    if (sealed.len < nonce_bytes + KM_AEAD_TAG_BYTES)
        return km_decryption_failed();
    km_p11_gcm_record *gcm = &session->token->gcm;
    opening theirs;
    prepare_opening(key, nonce_bytes, associated_data, sealed, &theirs);
    km_status status = km_p11_decrypt(session, &gcm->refusals, &theirs.request, out);
    if (status.code != KM_INVALID)
        return status;

    size_t plaintext_bytes = sealed.len - nonce_bytes - KM_AEAD_TAG_BYTES;
    if (refused_the_size(session) && !is_proven_size(gcm, associated_data.len, plaintext_bytes))
        return too_large(associated_data.len, plaintext_bytes);
    // GCM has no padding, so a quick answer tells the caller nothing.
    if (refused_the_size(session) || session->last_result == CKR_ENCRYPTED_DATA_INVALID ||
        session->last_result == P11_AEAD_DECRYPT_FAILED)
        return status;
    return judge_refusal(session, &theirs.request, out);
}
