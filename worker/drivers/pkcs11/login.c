#include "worker/drivers/pkcs11/login.h"

#include <openssl/evp.h>

#include "common/system/file.h"

enum { MAX_REFUSALS = 32, MAX_ACCEPTANCES = 32, DIGEST_BYTES = 32 };

// Held through a login, so that sessions which find themselves logged out together still try the PIN once.
static pthread_mutex_t logging_in = PTHREAD_MUTEX_INITIALIZER;
// For each PIN that a token has refused, a digest of the token and the PIN. The same lock guards it.
static uint8_t refusals[MAX_REFUSALS][DIGEST_BYTES];
static size_t refusal_count;
// The same for the PINs that last worked. The newest takes the place of the oldest.
static uint8_t acceptances[MAX_ACCEPTANCES][DIGEST_BYTES];
static size_t acceptance_count;

km_status km_p11_is_logged_in(CK_FUNCTION_LIST *calls, CK_SESSION_HANDLE session, bool *out) {
    CK_SESSION_INFO info;
    CK_RV result = calls->C_GetSessionInfo(session, &info);
    if (result != CKR_OK)
        return km_p11_fail(KM_UNAVAILABLE, "C_GetSessionInfo", result);
    *out = info.state == CKS_RW_USER_FUNCTIONS || info.state == CKS_RO_USER_FUNCTIONS;
    return KM_SUCCESS;
}

static KM_RESULT digest_of(const CK_TOKEN_INFO *token, km_span pin, uint8_t digest[DIGEST_BYTES]) {
    KM_AUTO(km_buffer) both = {0};
    km_buffer_append(&both, KM_SPAN(token->serialNumber));
    km_buffer_append(&both, KM_SPAN(token->label));
    km_buffer_append(&both, pin);
    return EVP_Q_digest(NULL, "SHA2-256", NULL, both.data, both.len, digest, NULL) ? KM_SUCCESS
                                                                                   : km_fail_openssl("compute a hash");
}

static bool is_among(uint8_t digests[][DIGEST_BYTES], size_t count, const uint8_t digest[DIGEST_BYTES]) {
    for (size_t i = 0; i < count; i++)
        if (memcmp(digests[i], digest, DIGEST_BYTES) == 0)
            return true;
    return false;
}

static bool has_worked(const uint8_t digest[DIGEST_BYTES]) {
    return is_among(acceptances, KM_MIN(acceptance_count, MAX_ACCEPTANCES), digest);
}

static bool blames_pin(CK_RV result) {
    return result == CKR_PIN_INCORRECT || result == CKR_PIN_INVALID || result == CKR_PIN_LEN_RANGE ||
           result == CKR_PIN_EXPIRED || result == CKR_PIN_LOCKED || result == CKR_ARGUMENTS_BAD;
}

// Tokens differ in how they report a wrong PIN, so a failure with another code may have used up a try too. It has if
// the token's flags now say so. Where the code says nothing, only a PIN that has worked before is sent again: an outage
// may have such a code too.
static bool may_have_used_a_try(CK_FUNCTION_LIST *calls, CK_SLOT_ID slot, const CK_TOKEN_INFO *before, CK_RV result,
                                const uint8_t digest[DIGEST_BYTES]) {
    const CK_FLAGS warnings = CKF_USER_PIN_COUNT_LOW | CKF_USER_PIN_FINAL_TRY | CKF_USER_PIN_LOCKED;
    CK_TOKEN_INFO after;
    if (calls->C_GetTokenInfo(slot, &after) == CKR_OK && (after.flags & ~before->flags & warnings))
        return true;
    bool says_nothing = result >= CKR_VENDOR_DEFINED || result == CKR_GENERAL_ERROR;
    return says_nothing && !has_worked(digest);
}

static KM_RESULT wrong_pin(const char *pin_file) {
    return km_fail(KM_UNAUTHENTICATED,
                   "the token refused the PIN in %.120s; it will not be tried again, so put the right one there",
                   pin_file);
}

// A token may have a PIN without requiring it, and then shows its private keys only after a login.
static bool takes_login(const CK_TOKEN_INFO *token, const char *pin_file) {
    return token->flags & CKF_LOGIN_REQUIRED || (pin_file && token->flags & CKF_USER_PIN_INITIALIZED);
}

static KM_RESULT login_locked(CK_FUNCTION_LIST *calls, CK_SLOT_ID slot, CK_SESSION_HANDLE session, const char *pin_file,
                              bool *has_login) {
    bool logged_in = false;
    *has_login = true;
    KM_TRY(km_p11_is_logged_in(calls, session, &logged_in));
    if (logged_in)
        return KM_SUCCESS;

    CK_TOKEN_INFO token;
    CK_RV result = calls->C_GetTokenInfo(slot, &token);
    if (result != CKR_OK)
        return km_p11_fail(KM_UNAVAILABLE, "C_GetTokenInfo", result);
    *has_login = takes_login(&token, pin_file);
    if (!*has_login)
        return KM_SUCCESS;
    if (!pin_file)
        return km_fail(KM_INVALID, "the token needs a PIN; put it in a file, and add &pin-source=FILE to the URI");

    KM_AUTO(km_secret) pin = {0};
    km_status read = km_file_read_secret(pin_file, &pin);
    if (read.code != KM_OK)
        return km_fail(KM_PRECONDITION, "the token's PIN: %s", read.message);

    uint8_t digest[DIGEST_BYTES];
    KM_TRY(digest_of(&token, km_secret_span(&pin), digest));
    if (is_among(refusals, refusal_count, digest))
        return wrong_pin(pin_file);
    if (token.flags & CKF_USER_PIN_LOCKED)
        return km_fail(KM_UNAUTHENTICATED, "the token's PIN is locked; have its security officer reset it");
    if (token.flags & CKF_USER_PIN_FINAL_TRY)
        return km_fail(KM_UNAUTHENTICATED, "one more wrong PIN would lock the token; log in once with its own tools");
    if (refusal_count == MAX_REFUSALS)
        return km_fail(KM_UNAUTHENTICATED, "%d PINs have been refused; restart the process to try more", MAX_REFUSALS);

    result = calls->C_Login(session, CKU_USER, pin.data, pin.len);
    if (result == CKR_OK && !has_worked(digest))
        memcpy(acceptances[acceptance_count++ % MAX_ACCEPTANCES], digest, DIGEST_BYTES);
    if (result == CKR_OK || result == CKR_USER_ALREADY_LOGGED_IN)
        return KM_SUCCESS;
    if (!blames_pin(result) && !may_have_used_a_try(calls, slot, &token, result, digest))
        return km_p11_fail(KM_UNAVAILABLE, "C_Login", result);

    memcpy(refusals[refusal_count++], digest, DIGEST_BYTES);
    if (blames_pin(result))
        return wrong_pin(pin_file);
    return km_fail(KM_UNAUTHENTICATED,
                   "the token answered the PIN in %.100s with 0x%lx, which may be a refusal; it will not be tried "
                   "again, so put the right one there, or restart if it is right",
                   pin_file, result);
}

km_status km_p11_login(CK_FUNCTION_LIST *calls, CK_SLOT_ID slot, CK_SESSION_HANDLE session, const char *pin_file,
                       bool *has_login) {
    pthread_mutex_lock(&logging_in);
    km_status status = login_locked(calls, slot, session, pin_file, has_login);
    pthread_mutex_unlock(&logging_in);
    return status;
}
