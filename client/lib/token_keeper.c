// Only the thread that runs the keeper touches it, so it needs no lock. That thread makes blocking calls on the channel
// like any other caller.
#include "client/lib/token_keeper.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/lib/blocking.h"
#include "common/base/fallible.h"
#include "common/base/thread.h"
#include "common/system/file.h"

#define RETRY_US (2 * KM_US_PER_SECOND)
#define FAILURE_PAUSE_US (50 * KM_US_PER_MS)
#define LONGEST_WAIT_SECONDS INT64_C(86400)

struct km_token_keeper {
    km_channel *channel;
    char *token_file, *role, *jwt_file; // NULL if not given.
    bool renews;
    int64_t due_us; // Of the next login or renewal.
};

km_status km_token_file_read(const char *path, km_secret *out) {
    KM_TRY(km_file_read_secret(path, out));
    if (out->len <= KM_MAX_TOKEN_BYTES)
        return KM_SUCCESS;
    km_secret_free(out);
    return km_fail(KM_INVALID, "%.160s holds no token: a token has at most %d bytes", path, KM_MAX_TOKEN_BYTES);
}

// Halfway through the token's life, which leaves the other half for retries.
static int64_t renewal_time_us(const Pb__Token *token) {
    if (!token || token->expire_time == 0)
        return KM_NEVER;
    // The lifetime is used, not the expiry time, so that this host's clock does not matter. It is in whole seconds,
    // and up to one of them may have passed already.
    int64_t seconds = (int64_t)KM_MIN(token->ttl_seconds, (uint64_t)LONGEST_WAIT_SECONDS);
    return km_now_us() + KM_MAX((seconds - 1) * KM_US_PER_SECOND / 2, KM_US_PER_SECOND / 4);
}

static KM_RESULT log_in(km_token_keeper *keeper) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_secret) jwt = {0};
    Pb__LoginRequest request = PB__LOGIN_REQUEST__INIT;
    Pb__LoginResponse *response = NULL;
    request.role = keeper->role;
    if (keeper->jwt_file) { // The kubelet replaces it from time to time.
        KM_TRY(km_file_read_secret(keeper->jwt_file, &jwt));
        request.jwt = (const char *)jwt.data;
    }

    KM_TRY(km_blocking_rpc(keeper->channel, (km_submission){.method = KM_METHOD_LOGIN}, &request, &arena, &response));
    if (!*response->secret)
        return km_fail(KM_INTERNAL, "the login gave no token");
    KM_TRY(km_channel_set_token(keeper->channel, km_span_of(response->secret)));
    keeper->due_us = renewal_time_us(response->token);
    return KM_SUCCESS;
}

static KM_RESULT renew(km_token_keeper *keeper) {
    KM_AUTO(km_arena) arena = {0};
    Pb__RenewSelfResponse *response = NULL;
    km_submission call = {.method = KM_METHOD_RENEW_SELF, .skips_token_wait = true};
    KM_TRY(km_blocking_rpc(keeper->channel, call, NULL, &arena, &response));
    keeper->due_us = renewal_time_us(response->token);
    return KM_SUCCESS;
}

static KM_RESULT reread_token_file(km_token_keeper *keeper) {
    KM_AUTO(km_secret) token = {0};
    KM_TRY(km_token_file_read(keeper->token_file, &token));
    KM_TRY(km_channel_set_token(keeper->channel, km_secret_span(&token)));
    if (keeper->renews)
        keeper->due_us = KM_MIN(keeper->due_us, km_now_us() + RETRY_US);
    return KM_SUCCESS;
}

static KM_RESULT refresh(km_token_keeper *keeper, bool is_renewal) {
    if (keeper->role)
        return log_in(keeper);
    return is_renewal ? renew(keeper) : reread_token_file(keeper);
}

void km_token_keeper_run(km_channel *channel, void *context) {
    km_token_keeper *keeper = context;
    keeper->channel = channel;
    while (km_channel_await_token_need(keeper->channel, keeper->due_us)) {
        bool is_renewal = !keeper->role && keeper->due_us <= km_now_us();
        km_status status = refresh(keeper, is_renewal);
        if (status.code == KM_OK || status.code == KM_CANCELLED)
            continue;

        // After a permanent refusal, the keeper tries again only when a call needs a token.
        bool temporary = km_code_retryable(status.code) || status.code == KM_DEADLINE;
        if (is_renewal || keeper->role)
            keeper->due_us = temporary ? km_now_us() + RETRY_US : KM_NEVER;
        if (!is_renewal)
            km_channel_fail_token(keeper->channel, &status);
        usleep(FAILURE_PAUSE_US);
    }
}

km_status km_token_keeper_new(const km_client_config *config, km_token_keeper **out) {
    KM_AUTO_PTR(km_token_keeper) keeper = malloc(sizeof *keeper);
    if (!keeper)
        return KM_OUT_OF_MEMORY;
    // A role logs in when the first call needs it.
    *keeper =
        (km_token_keeper){.renews = config->renew_token, .due_us = config->renew_token && !config->role ? 0 : KM_NEVER};
    KM_TRY(km_text_try_copy(config->token_file, &keeper->token_file));
    KM_TRY(km_text_try_copy(config->role, &keeper->role));
    KM_TRY(km_text_try_copy(config->jwt_file, &keeper->jwt_file));
    *out = keeper;
    keeper = NULL;
    return KM_SUCCESS;
}

void km_token_keeper_free(km_token_keeper **keeper) {
    km_token_keeper *self = *keeper;
    if (!self)
        return;
    free(self->token_file);
    free(self->role);
    free(self->jwt_file);
    free(self);
    *keeper = NULL;
}
