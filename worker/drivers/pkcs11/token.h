// A token that a PKCS#11 URI (RFC 7512) names, and sessions with it that reopen when they are lost.
#pragma once

#include <p11-kit/uri.h>

#include "worker/drivers/pkcs11/module.h"

typedef struct {
    P11KitUri *uri;
    km_p11_module *module;
    const char *pin_file;
} km_p11_token;

// One thread uses a session at a time. Start with {.token = ...}; it opens at its first use.
typedef struct {
    km_p11_token *token;
    CK_FUNCTION_LIST *calls;
    CK_SESSION_HANDLE handle; // 0 while it is closed.
    CK_SLOT_ID slot;
    uint64_t openings;        // Object handles from an earlier opening are not valid.
    uint64_t module_restarts; // At the last opening.
    bool lost;                // The token answered in a way that calls for a new session.
} km_p11_session;

// Refuses what the URI's parser would pass in silence, and a PIN in the URI. Free *out with km_p11_uri_free.
KM_RESULT km_p11_uri_parse(const char *text, P11KitUri **out);
void km_p11_uri_free(P11KitUri **uri);

// Loads the module that the URI's module-path names. Free *out in either case.
KM_RESULT km_p11_token_open(const char *uri, km_p11_token *out);
void km_p11_token_free(km_p11_token *token);

// Runs `step` on an open session that is logged in. If the session turns out to be lost, it runs once more on a new
// one, so it must be safe to repeat. session->handle is 0 afterwards if the token could not be reached.
KM_RESULT km_p11_run(km_p11_session *session, KM_RESULT (*step)(km_p11_session *session, void *argument),
                     void *argument);
void km_p11_session_free(km_p11_session *session);

// For steps: a call's result as a status. It notes whether the session is lost.
KM_RESULT km_p11_check(km_p11_session *session, const char *call, CK_RV result);
#define KM_P11(session, call, ...) km_p11_check(session, #call, (session)->calls->call((session)->handle, __VA_ARGS__))
