// Who the module calls the cluster as: the holder of the PIN, or of the credentials in the settings. All sessions share
// one login, and so one libkeymill client. These functions take the module's lock themselves.
#pragma once

#include "client/pkcs11/state/call.h"

typedef struct {
    atomic_uint references;
    km_client *client;
    km_secret pin; // Empty for the credentials in the settings.
} km_ck_client;

// Drops a reference. The call must have paused OpenSSL.
void km_ck_client_free(km_ck_client **client);

// Asks the cluster whether the PIN is good.
KM_CK_RESULT km_ck_log_in(km_ck_call *call, km_span pin);
// After it no object is shown, even if the settings have credentials.
void km_ck_log_out(km_ck_call *call);
// Returns to the state before any login, if no session is open.
void km_ck_login_reset_if_unused(km_ck_call *call);
// Returns to that state, but keeps the clients for the next login. The child of a fork may be unable to open new ones,
// because it can no longer read the token file or the TLS files.
void km_ck_login_reset_in_child(void);
// Returns to that state, and closes every client.
void km_ck_login_close(km_ck_call *call);

// Whether C_Login has succeeded, and its token has not been refused since.
bool km_ck_is_logged_in(void);
// Whether the last login ended because the cluster refused its PIN.
bool km_ck_pin_was_refused(void);
// Whether the module may call the cluster, and so may show its objects.
bool km_ck_has_access(const km_ck_call *call);
// The km_now_us time at which the module last changed who it calls as.
int64_t km_ck_login_changed_us(void);

// A reference to the client to call with, or KM_UNAUTHENTICATED. The call must have paused OpenSSL.
KM_RESULT km_ck_login_client(const km_ck_call *call, km_ck_client **out);
// The cluster has refused this client's token for good. That ends its login, so that the application can make another.
void km_ck_login_refused(const km_ck_client *client);
