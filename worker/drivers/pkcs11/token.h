// A token that a PKCS#11 URI (RFC 7512) names, and sessions with it that reopen when they are lost.
#pragma once

#include <p11-kit/uri.h>

#include "worker/drivers/pkcs11/module.h"

// What decryption.c has learnt of how a token refuses the ciphertexts of one mechanism.
typedef struct {
    atomic_bool busy_is_distinct;  // It answers no bad ciphertext with a code that may mean "busy".
    atomic_bool error_is_distinct; // Nor any with CKR_DEVICE_ERROR.
    _Atomic int64_t doubt_until_us;
} km_p11_refusals;

// What aes_gcm.c has learnt of a token.
typedef struct km_p11_nonce_rule km_p11_nonce_rule;
typedef struct {
    const km_p11_nonce_rule *rule; // NULL until a probe has found it.
    // The most that has made a round trip.
    atomic_size_t proven_plaintext_bytes, proven_associated_bytes, proven_total_bytes;
    km_p11_refusals refusals;
} km_p11_gcm_record;

// Start with {0}.
typedef struct {
    P11KitUri *uri;
    km_p11_module *module;
    const char *pin_file; // NULL if the URI names none.
    km_p11_gcm_record gcm;
    km_p11_refusals oaep_refusals;
} km_p11_token;

// One thread uses a session at a time. Start with {.token = ...}; it opens at its first use.
typedef struct {
    km_p11_token *token;
    CK_FUNCTION_LIST *calls;
    CK_SESSION_HANDLE handle; // 0 while it is closed.
    CK_SLOT_ID slot;
    uint64_t openings;           // Object handles from an earlier opening are not valid.
    uint64_t module_restarts;    // At the last opening.
    bool lost;                   // The token answered in a way that calls for a new session.
    bool view_is_stale;          // A step missed an object that the module may show after a restart.
    bool has_login;              // False on a token that takes none, and so has no private objects.
    CK_RV last_result;           // The last that km_p11_check was given,
    _Atomic int64_t answered_us; // and when. Any thread may read this one.
} km_p11_session;

// Refuses what the URI's parser would pass in silence, and a PIN in the URI. Free *out with km_p11_uri_free.
KM_RESULT km_p11_uri_parse(const char *text, P11KitUri **out);
void km_p11_uri_free(P11KitUri **uri);

// Loads the module that the URI's module-path names. Free *out in either case.
KM_RESULT km_p11_token_open(const char *uri, km_p11_token *out);
void km_p11_token_free(km_p11_token *token);

// Runs `step` on an open session that is logged in. If the session turns out to be lost, it runs once more on a new
// one, and likewise after a restart for a stale view, so it must be safe to repeat. session->handle is 0 afterwards if
// the token could not be reached.
KM_RESULT km_p11_run(km_p11_session *session, KM_RESULT (*step)(km_p11_session *session, void *argument),
                     void *argument);
void km_p11_session_free(km_p11_session *session);

// For steps. A session that was logged out sees no private objects and is not told so. This fails it as lost.
KM_RESULT km_p11_check_login(km_p11_session *session);
// Whether the last call failed with a code that tokens give when they are overloaded.
bool km_p11_may_be_busy(const km_p11_session *session);
// The same, or with CKR_DEVICE_ERROR: another try may work.
bool km_p11_may_recover(const km_p11_session *session);
// Whether the token lists the mechanism for these uses. A size of 0 passes any range, and so does a token that states
// none.
bool km_p11_has_mechanism(km_p11_session *session, CK_MECHANISM_TYPE mechanism, CK_FLAGS uses, CK_ULONG size);

// For steps: a call's result as a status. It notes whether the session is lost.
KM_RESULT km_p11_check(km_p11_session *session, const char *call, CK_RV result);
#define KM_P11(session, call, ...) km_p11_check(session, #call, (session)->calls->call((session)->handle, __VA_ARGS__))
