#include "client/pkcs11/state/login.h"

#include <stdlib.h>

#include <openssl/crypto.h>

#include "client/lib/rpc.h"
#include "client/pkcs11/state/module.h"
#include "client/pkcs11/state/session_table.h"
#include "common/base/clock.h"
#include "common/base/fallible.h"
#include "common/base/utf8.h"

// A token is longer than this, and libp11 0.4.12 takes no more from a URI or a prompt.
enum { MAX_PLACEHOLDER_PIN_BYTES = 32 };

typedef enum { BEFORE_LOGIN, BY_SETTINGS, BY_PIN, LOGGED_OUT, PIN_REFUSED } login_state;

static login_state state;
static int64_t changed_us;
static km_ck_client *settings_client, *pin_client;

static void change_state(login_state next) {
    state = next;
    changed_us = km_now_us();
}

// ---- Clients

static km_ck_client *hold(km_ck_client *client) {
    if (client)
        client->references++;
    return client;
}

void km_ck_client_free(km_ck_client **client) {
    km_ck_client *self = *client;
    *client = NULL;
    if (!self || --self->references > 0)
        return;
    km_client_free(&self->client);
    km_secret_free(&self->pin);
    free(self);
}

static void swap(km_ck_client **a, km_ck_client **b) {
    km_ck_client *was_a = *a;
    *a = *b;
    *b = was_a;
}

static KM_RESULT open_client(const km_ck_settings *settings, km_span pin, km_ck_client **out) {
    KM_AUTO_PTR(km_ck_client) client = malloc(sizeof *client);
    if (!client)
        return KM_OUT_OF_MEMORY;
    *client = (km_ck_client){.references = 1};
    KM_TRY(km_secret_try_copy(pin, &client->pin));

    km_client_config config = settings->client;
    if (pin.len > 0)
        config.token = (const char *)client->pin.data;
    km_status status = km_client_open_with(&config, &client->client);
    // To the callers, KM_NOT_FOUND would mean a missing key and not a missing file.
    if (status.code != KM_OK)
        return km_status_as(status.code == KM_BUSY ? KM_BUSY : KM_INTERNAL, status);
    *out = hold(client);
    return KM_SUCCESS;
}

static km_ck_client *find_client(km_span pin) {
    KM_CK_LOCK();
    if (pin.len == 0)
        return hold(settings_client);
    bool same =
        pin_client && pin_client->pin.len == pin.len && CRYPTO_memcmp(pin_client->pin.data, pin.data, pin.len) == 0;
    return same ? hold(pin_client) : NULL;
}

// Of two threads that open one at the same time, the first to finish provides it. One that finishes after a C_Finalize
// uses its client just for its own call.
static KM_RESULT client_of_settings(const km_ck_settings *settings, km_ck_client **out) {
    *out = find_client((km_span){0});
    if (*out)
        return KM_SUCCESS;
    KM_AUTO_PTR(km_ck_client) opened = NULL;
    KM_TRY(open_client(settings, (km_span){0}, &opened));

    KM_CK_LOCK();
    bool is_current = km_ck_module.initialized && km_ck_module.settings == settings;
    if (is_current && !settings_client)
        settings_client = hold(opened);
    *out = hold(is_current ? settings_client : opened);
    return KM_SUCCESS;
}

km_status km_ck_login_client(const km_ck_call *call, km_ck_client **out) {
    {
        KM_CK_LOCK();
        if (state == BY_PIN) {
            *out = hold(pin_client);
            return KM_SUCCESS;
        }
        if (state == LOGGED_OUT || state == PIN_REFUSED || !call->settings->has_credentials)
            return km_fail(KM_UNAUTHENTICATED, "there is no login: give a token as the PIN, or set token-file or role");
    }
    return client_of_settings(call->settings, out);
}

// ---- Logging in

static KM_RESULT check_pin(const km_ck_settings *settings, km_span pin, km_ck_client **out) {
    if (pin.len > KM_MAX_TOKEN_BYTES || !km_utf8_printable(pin) || (pin.len == 0 && !settings->has_credentials))
        return km_fail(KM_UNAUTHENTICATED, "the PIN must be a Keymill token");
    if (pin.len == 0)
        KM_TRY(client_of_settings(settings, out));
    else if (!(*out = find_client(pin)))
        KM_TRY(open_client(settings, pin, out));

    // A policy may deny this method, but only to a token that is valid.
    km_status status = km_rpc((*out)->client, KM_METHOD_DESCRIBE_SELF, NULL, NULL, NULL);
    return status.code == KM_DENIED ? KM_SUCCESS : status;
}

CK_RV km_ck_log_in(km_ck_call *call, km_span pin) {
    if (km_ck_is_logged_in())
        return CKR_USER_ALREADY_LOGGED_IN;
    pin = km_span_trim(pin);
    if (call->settings->ignores_short_pin && pin.len <= MAX_PLACEHOLDER_PIN_BYTES)
        pin = (km_span){0};

    km_ck_call_pause_openssl(call);
    KM_AUTO_PTR(km_ck_client) client = NULL;
    km_status status = check_pin(call->settings, pin, &client);
    if (status.code == KM_UNAUTHENTICATED)
        return km_ck_fail(call, CKR_PIN_INCORRECT, "%s", status.message);
    if (status.code != KM_OK)
        return km_ck_fail(call, km_is_out_of_memory(&status) ? CKR_HOST_MEMORY : CKR_DEVICE_ERROR, "%s",
                          status.message);

    KM_CK_LOCK();
    if (!km_ck_module.initialized || km_ck_module.settings != call->settings)
        return CKR_SESSION_CLOSED;
    if (state == BY_PIN || state == BY_SETTINGS)
        return CKR_USER_ALREADY_LOGGED_IN;
    change_state(pin.len > 0 ? BY_PIN : BY_SETTINGS);
    if (pin.len > 0)
        swap(&pin_client, &client); // The old one is closed after the lock has been released.
    return CKR_OK;
}

// ---- Logging out

static void end_login(km_ck_call *call, login_state next, bool closes_all) {
    km_ck_call_pause_openssl(call);
    // These two are closed after the lock has been released.
    KM_AUTO_PTR(km_ck_client) of_pin = NULL;
    KM_AUTO_PTR(km_ck_client) of_settings = NULL;

    KM_CK_LOCK();
    if (next == BEFORE_LOGIN && !closes_all && km_ck_sessions_are_open())
        return;
    if (state == BY_PIN || state == PIN_REFUSED || closes_all)
        swap(&of_pin, &pin_client);
    if (closes_all)
        swap(&of_settings, &settings_client);
    // Whatever was learnt through a client that is now closed must not pass for the next one's.
    if (state != next || closes_all)
        change_state(next);
}

void km_ck_log_out(km_ck_call *call) {
    end_login(call, LOGGED_OUT, false);
}

void km_ck_login_reset_if_unused(km_ck_call *call) {
    end_login(call, BEFORE_LOGIN, false);
}

void km_ck_login_close(km_ck_call *call) {
    end_login(call, BEFORE_LOGIN, true);
}

void km_ck_login_reset_in_child(void) {
    KM_CK_LOCK();
    change_state(BEFORE_LOGIN);
}

// A PIN that is refused must not make the module fall back on the settings, whose token may be allowed more.
void km_ck_login_refused(const km_ck_client *client) {
    KM_CK_LOCK();
    if (state == BY_PIN && client == pin_client)
        change_state(PIN_REFUSED);
    else if (state == BY_SETTINGS && client == settings_client)
        change_state(BEFORE_LOGIN);
}

// ---- The state

bool km_ck_is_logged_in(void) {
    KM_CK_LOCK();
    return state == BY_PIN || state == BY_SETTINGS;
}

bool km_ck_pin_was_refused(void) {
    KM_CK_LOCK();
    return state == PIN_REFUSED;
}

bool km_ck_has_access(const km_ck_call *call) {
    KM_CK_LOCK();
    return state == BEFORE_LOGIN ? call->settings->has_credentials : state == BY_PIN || state == BY_SETTINGS;
}

int64_t km_ck_login_changed_us(void) {
    KM_CK_LOCK();
    return changed_us;
}
