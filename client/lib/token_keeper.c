// Only the thread that runs the keeper touches it, so it needs no lock. That thread makes blocking calls on the channel
// like any other caller.
#include "client/lib/token_keeper.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/lib/blocking.h"
#include "client/lib/login.h"
#include "common/base/fallible.h"
#include "common/base/thread.h"
#include "common/system/file.h"

#define RETRY_US (2 * KM_US_PER_SECOND)
#define FAILURE_PAUSE_US (50 * KM_US_PER_MS)
#define LONGEST_WAIT_SECONDS INT64_C(86400)

enum { KEPT_TEXTS = 7 };

struct km_token_keeper {
    km_channel *channel;
    km_client_config config; // Only what km_token_keeper_new copies. It borrows from `texts`.
    km_secret texts[KEPT_TEXTS];
    const km_login_observer *observer;
    int64_t due_us;       // Of the next login or renewal.
    int64_t logged_in_us; // 0 for a token that is not from a login.
    bool can_extend;      // A renewal would make the token last longer.
};

km_status km_token_file_read(const char *path, km_secret *out) {
    KM_TRY(km_file_read_secret(path, out));
    if (out->len <= KM_MAX_TOKEN_BYTES)
        return KM_SUCCESS;
    km_secret_free(out);
    return km_fail(KM_INVALID, "%.160s holds no token: a token has at most %d bytes", path, KM_MAX_TOKEN_BYTES);
}

// The next turn is halfway through the token's life, which leaves the other half for retries.
static void plan_next_turn(km_token_keeper *keeper, const Pb__Token *token) {
    keeper->due_us = KM_NEVER;
    keeper->can_extend = false;
    if (!token || token->expire_time == 0)
        return;
    keeper->can_extend = token->renewable && (!token->max_expire_time || token->expire_time < token->max_expire_time);

    // Durations are used, not the expiry time, so that this host's clock does not matter. They are in whole seconds,
    // and up to one of them may have passed already.
    int64_t now_us = km_now_us(), seconds = (int64_t)KM_MIN(token->ttl_seconds, (uint64_t)LONGEST_WAIT_SECONDS);
    if (keeper->logged_in_us && token->create_time > 0 && token->expire_time > token->create_time) {
        // The last renewal before the token's limit gives less than a whole lifetime.
        int64_t age_seconds = (now_us - keeper->logged_in_us) / KM_US_PER_SECOND;
        seconds = KM_MIN(seconds, token->expire_time - token->create_time - age_seconds);
    }
    keeper->due_us = now_us + KM_MAX((seconds - 1) * KM_US_PER_SECOND / 2, KM_US_PER_SECOND / 4);
}

static KM_RESULT log_in(km_token_keeper *keeper) {
    KM_AUTO(km_arena) arena = {0};
    Pb__LoginResponse *response = NULL;
    if (keeper->observer)
        KM_TRY(keeper->observer->before());
    km_status status = km_log_in(keeper->channel, &keeper->config, &arena, &response);
    if (keeper->observer)
        keeper->observer->after(status.code == KM_OK ? response : NULL);
    KM_TRY(status);

    KM_TRY(km_channel_set_token(keeper->channel, km_span_of(response->secret)));
    keeper->logged_in_us = km_now_us();
    plan_next_turn(keeper, response->token);
    return KM_SUCCESS;
}

static KM_RESULT renew(km_token_keeper *keeper) {
    KM_AUTO(km_arena) arena = {0};
    Pb__RenewSelfResponse *response = NULL;
    km_submission call = {.method = KM_METHOD_RENEW_SELF, .skips_token_wait = true};
    KM_TRY(km_blocking_rpc(keeper->channel, call, NULL, &arena, &response));
    plan_next_turn(keeper, response->token);
    return KM_SUCCESS;
}

static bool is_temporary(km_code code) {
    return km_code_retryable(code) || code == KM_DEADLINE;
}

// A login spends one of an AppRole secret's uses, so that token is renewed for as long as it can be. Any other proof is
// shown afresh, and the token is renewed only if that is no longer accepted, as when a CI job outlasts its JWT.
static KM_RESULT stay_logged_in(km_token_keeper *keeper) {
    if (!keeper->can_extend)
        return log_in(keeper);
    if (km_config_has_approle(&keeper->config)) {
        km_status status = renew(keeper);
        return status.code == KM_OK || is_temporary(status.code) ? status : log_in(keeper);
    }
    km_status status = log_in(keeper);
    return status.code == KM_UNAUTHENTICATED && renew(keeper).code == KM_OK ? KM_SUCCESS : status;
}

static KM_RESULT reread_token_file(km_token_keeper *keeper) {
    KM_AUTO(km_secret) token = {0};
    KM_TRY(km_token_file_read(keeper->config.token_file, &token));
    KM_TRY(km_channel_set_token(keeper->channel, km_secret_span(&token)));
    if (keeper->config.renew_token)
        keeper->due_us = KM_MIN(keeper->due_us, km_now_us() + RETRY_US);
    return KM_SUCCESS;
}

static KM_RESULT refresh(km_token_keeper *keeper, bool is_due) {
    if (km_config_logs_in(&keeper->config))
        return is_due ? stay_logged_in(keeper) : log_in(keeper);
    return is_due ? renew(keeper) : reread_token_file(keeper);
}

void km_token_keeper_run(km_channel *channel, void *context) {
    km_token_keeper *keeper = context;
    keeper->channel = channel;
    bool logs_in = km_config_logs_in(&keeper->config);
    while (km_channel_await_token_need(keeper->channel, keeper->due_us)) {
        bool is_due = keeper->due_us <= km_now_us();
        km_status status = refresh(keeper, is_due);
        if (status.code == KM_OK || status.code == KM_CANCELLED)
            continue;

        // After a permanent refusal, the keeper tries again only when a call needs a token.
        if (is_due || logs_in)
            keeper->due_us = is_temporary(status.code) ? km_now_us() + RETRY_US : KM_NEVER;
        if (!is_due || logs_in) {
            km_channel_fail_token(keeper->channel, &status);
            usleep(FAILURE_PAUSE_US);
        }
    }
}

km_status km_token_keeper_new(const km_client_config *config, const km_login_observer *observer,
                              km_token_keeper **out) {
    KM_AUTO_PTR(km_token_keeper) keeper = malloc(sizeof *keeper);
    if (!keeper)
        return KM_OUT_OF_MEMORY;
    // A role logs in when the first call needs it.
    bool renews_at_once = config->renew_token && !km_config_logs_in(config);
    *keeper = (km_token_keeper){
        .config.renew_token = config->renew_token, .observer = observer, .due_us = renews_at_once ? 0 : KM_NEVER};

    km_client_config *kept = &keeper->config;
    const struct {
        const char *from, **to;
    } texts[KEPT_TEXTS] = {
        {config->token_file, &kept->token_file},
        {config->role, &kept->role},
        {config->jwt_file, &kept->jwt_file},
        {config->role_id, &kept->role_id},
        {config->role_id_file, &kept->role_id_file},
        {config->secret_id, &kept->secret_id},
        {config->secret_id_file, &kept->secret_id_file},
    };
    for (size_t i = 0; i < KEPT_TEXTS; i++) {
        if (!texts[i].from)
            continue;
        KM_TRY(km_secret_try_copy(km_span_of(texts[i].from), &keeper->texts[i]));
        *texts[i].to = (const char *)keeper->texts[i].data;
    }
    *out = keeper;
    keeper = NULL;
    return KM_SUCCESS;
}

void km_token_keeper_free(km_token_keeper **keeper) {
    km_token_keeper *self = *keeper;
    if (!self)
        return;
    for (size_t i = 0; i < KEPT_TEXTS; i++)
        km_secret_free(&self->texts[i]);
    free(self);
    *keeper = NULL;
}
