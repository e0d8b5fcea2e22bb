// Threads: the client's km-token notes each login. The main thread revokes when the command ends, and km-signal does
// when a signal comes, since a handler may do no more than wake it.
#include "client/kmsctl/cli/role_tokens.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "client/kmsctl/cli/backoff.h"
#include "client/kmsctl/cli/output.h"
#include "common/base/thread.h"

// How long an ending command waits for a login in flight, and then for each revocation.
enum { WAIT_MS = 5000 };
// A client logs in again halfway through a token's life, so older tokens than these have expired.
enum { KEPT_TOKENS = 3 };

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP};

typedef struct {
    km_secret secret;
    char accessor[64];
    int64_t expires_us;
} noted_token;

static struct {
    pthread_mutex_t lock; // Guards the next four.
    pthread_cond_t login_ended;
    bool logging_in, closed;
    noted_token tokens[KEPT_TOKENS];
    size_t logins;

    km_client_config config;
    bool watching;
    pthread_t watcher;
    sem_t wake;
    atomic_int caught;
    struct sigaction before[KM_COUNT(ending_signals)];
} state = {.lock = PTHREAD_MUTEX_INITIALIZER, .login_ended = PTHREAD_COND_INITIALIZER};

static KM_RESULT interrupted(void) {
    return km_fail(KM_PRECONDITION, "the command was interrupted");
}

km_status km_role_tokens_check_not_interrupted(void) {
    return state.caught ? interrupted() : KM_SUCCESS;
}

static KM_RESULT before_login(void) {
    pthread_mutex_lock(&state.lock);
    bool allowed = !state.closed;
    state.logging_in = allowed;
    pthread_mutex_unlock(&state.lock);
    return allowed ? KM_SUCCESS : interrupted();
}

static void after_login(const Pb__LoginResponse *response) {
    pthread_mutex_lock(&state.lock);
    if (response && response->token) {
        const Pb__Token *token = response->token;
        noted_token *noted = &state.tokens[state.logins++ % KEPT_TOKENS];
        km_secret_free(&noted->secret);
        noted->secret = km_secret_copy(km_span_of(response->secret));
        km_span_to_text(km_span_of(token->accessor), noted->accessor, sizeof noted->accessor);
        bool may_last = token->renewable || token->ttl_seconds == 0 || token->ttl_seconds > INT32_MAX;
        noted->expires_us = may_last ? KM_NEVER : km_now_us() + (int64_t)token->ttl_seconds * KM_US_PER_SECOND;
    }
    state.logging_in = false;
    pthread_cond_broadcast(&state.login_ended);
    pthread_mutex_unlock(&state.lock);
}

km_status km_revoke_own_token(km_client_config config, const char *token) {
    config.token = token;
    config.namespace_name = ""; // A token is revoked in its own.
    KM_AUTO_PTR(km_client) client = NULL;
    KM_AUTO(km_arena) arena = {0};
    KM_TRY(km_client_open_with(&config, &client));
    km_status status = km_backoff_rpc(client, KM_METHOD_REVOKE_SELF, NULL, &arena, NULL);
    return status.code == KM_UNAUTHENTICATED ? KM_SUCCESS : status;
}

static void revoke_all(void) {
    int64_t until_us = km_now_us() + WAIT_MS * KM_US_PER_MS;
    pthread_mutex_lock(&state.lock);
    state.closed = true;
    while (state.logging_in && km_now_us() < until_us)
        km_thread_wait_until(&state.login_ended, &state.lock, until_us);

    for (noted_token *token = state.tokens; token < state.tokens + KEPT_TOKENS; token++) {
        km_status status = KM_SUCCESS;
        if (token->secret.len > 0 && km_now_us() < token->expires_us)
            status = km_revoke_own_token(state.config, (const char *)token->secret.data);
        // Not through km_cli_say: the main thread may be stuck in a write that holds the lock of standard output.
        if (status.code != KM_OK)
            dprintf(STDERR_FILENO, "kmsctl: the login's token %s stays valid until it expires: cannot revoke it: %s\n",
                    token->accessor, status.message);
        km_secret_free(&token->secret);
    }
    pthread_mutex_unlock(&state.lock);
}

static void restore_handlers(void) {
    for (size_t i = 0; i < KM_COUNT(ending_signals); i++)
        sigaction(ending_signals[i], &state.before[i], NULL);
}

static void on_signal(int number) {
    state.caught = number;
    sem_post(&state.wake);
}

static void *watch_signals(void *unused) {
    while (sem_wait(&state.wake) != 0)
        continue;
    int number = state.caught;
    if (number) {
        restore_handlers(); // A second signal ends the process at once.
        revoke_all();
        kill(getpid(), number);
    }
    return unused;
}

static KM_RESULT start_watching(void) {
    sem_init(&state.wake, 0, 0);
    for (size_t i = 0; i < KM_COUNT(ending_signals); i++)
        sigaction(ending_signals[i], NULL, &state.before[i]);
    KM_TRY(km_thread_start("km-signal", watch_signals, NULL, &state.watcher));
    state.watching = true;
    // A signal that is ignored, as under nohup, stays so. One that the command handles makes it end in its usual way.
    // There is no SA_RESTART, so that a question at the terminal is cancelled at once.
    for (size_t i = 0; i < KM_COUNT(ending_signals); i++) {
        void (*handler)(int) = state.before[i].sa_handler;
        if (handler == SIG_DFL || (handler != SIG_IGN && getpid() == 1))
            sigaction(ending_signals[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    }
    return KM_SUCCESS;
}

km_status km_role_tokens_open_client(const km_client_config *config, km_client **out) {
    static const km_login_observer observer = {.before = before_login, .after = after_login};
    if (!state.watching) {
        state.config = *config;
        state.config.timeout_ms = KM_MIN(config->timeout_ms, WAIT_MS);
        KM_TRY(start_watching());
    }
    return km_client_open_observed(config, &observer, out);
}

void km_role_tokens_revoke(void) {
    if (!state.watching)
        return;
    revoke_all();
    restore_handlers();
    sem_post(&state.wake);
    pthread_join(state.watcher, NULL);
    state.watching = false;
}
