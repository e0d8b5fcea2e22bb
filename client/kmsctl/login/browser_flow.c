// The authorization code flow for a native program, as in RFC 8252: the browser comes back to a port on loopback.
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/login/provider.h"
#include "common/base/clock.h"
#include "common/net/http/http_server.h"
#include "common/net/http/issuer_url.h"

// How long the browser gets to take its last page.
#define LAST_PAGE_US KM_US_PER_SECOND

typedef struct {
    km_provider *provider;
    const char *url, *state;
    km_span path;
    struct event_base *base;
    km_http_server *server;

    bool answered;
    km_status outcome;
    const char *code;
} redirect;

static void redirect_free(redirect *self) {
    km_http_server_free(&self->server);
    if (self->base)
        event_base_free(self->base);
}

static void show(km_http_connection *connection, unsigned status, const char *text) {
    km_http_respond(connection, status, "text/plain; charset=utf-8", km_span_of(text));
}

// Any program or web page on this machine can reach the port, so a request without the state must not end the login.
static void on_request(void *context, km_http_connection *connection, const km_http_request *request) {
    redirect *self = context;
    if (!km_span_equal(request->path, self->path) || !km_span_is(request->method, "GET")) {
        show(connection, 404, "There is no such page.\n");
    } else if (self->answered || !km_oidc_redirect_has_state(request, self->state)) {
        show(connection, 400, "This is not the login that kmsctl waits for. Open the address that it printed.\n");
    } else {
        self->answered = true;
        self->outcome =
            km_oidc_parse_redirect(request, self->provider->role->issuer_url, self->provider->arena, &self->code);
        show(connection, 200,
             self->outcome.code == KM_OK ? "You can close this page and go back to kmsctl.\n"
                                         : "The login failed. kmsctl says why.\n");
    }
}

static KM_RESULT choose_url(redirect *self) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t len = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    km_status status = KM_SUCCESS;
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, len) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &len) != 0)
        status = km_fail(KM_UNAVAILABLE, "cannot find a free port on 127.0.0.1: %m");
    if (fd >= 0)
        close(fd);
    self->url = km_arena_printf(self->provider->arena, "http://127.0.0.1:%u/callback", ntohs(address.sin_port));
    return status;
}

// Sets self->path, and gives the address to listen on.
static KM_RESULT parse_url(redirect *self, const char **out) {
    static const struct {
        const char *start, *host;
    } hosts[] = {{"http://127.0.0.1:", "127.0.0.1"}, {"http://localhost:", "127.0.0.1"}, {"http://[::1]:", "[::1]"}};
    for (size_t i = 0; i < KM_COUNT(hosts); i++) {
        if (!km_span_starts_with(km_span_of(self->url), hosts[i].start))
            continue;
        const char *rest = self->url + strlen(hosts[i].start), *path = strchrnul(rest, '/');
        uint64_t port = 0;
        if (!km_span_to_u64((km_span){(const uint8_t *)rest, (size_t)(path - rest)}, &port) || port == 0 ||
            port > UINT16_MAX || strpbrk(path, "?#%"))
            break;
        self->path = km_span_of(*path ? path : "/");
        *out = km_arena_printf(self->provider->arena, "%s:%u", hosts[i].host, (unsigned)port);
        return KM_SUCCESS;
    }
    return km_fail(KM_INVALID,
                   "--redirect-url takes http://HOST:PORT/PATH, where HOST is 127.0.0.1, localhost or [::1]");
}

static KM_RESULT start_listening(redirect *self) {
    km_http_config config = {0};
    if (!self->url)
        KM_TRY(choose_url(self));
    KM_TRY(parse_url(self, &config.stream.address));
    self->base = event_base_new();
    if (!self->base)
        return km_fail(KM_INTERNAL, "cannot make an event loop");
    return km_http_server_open(self->base, &config, &(km_http_events){.request = on_request, .context = self},
                               &self->server);
}

static void serve_once(redirect *self) {
    event_base_loopexit(self->base, &(struct timeval){.tv_usec = 50 * KM_US_PER_MS});
    event_base_dispatch(self->base);
}

static KM_RESULT await_code(redirect *self) {
    while (!self->answered && km_now_us() < self->provider->deadline_us)
        serve_once(self);
    if (!self->answered)
        return km_fail(KM_DEADLINE,
                       "the browser did not come back to %.100s in time (--wait); if it runs on another "
                       "machine, use --device",
                       self->url);
    int64_t until_us = km_now_us() + LAST_PAGE_US;
    while (km_http_server_is_answering(self->server) && km_now_us() < until_us)
        serve_once(self);
    return self->outcome;
}

// The browser outlives this command, so it gets none of Keymill's variables, which may hold secrets.
static char **browser_environment(km_arena *arena) {
    size_t count = 0, kept = 0;
    while (environ[count])
        count++;
    char **variables = KM_ARENA_NEW(arena, char *, count + 1);
    for (size_t i = 0; i < count; i++)
        if (!km_span_starts_with(km_span_of(environ[i]), "KEYMILL_"))
            variables[kept++] = environ[i];
    return variables;
}

static void open_browser(km_arena *arena, const char *url) {
    const char *program = getenv("BROWSER");
    if (!program || !*program) {
        // Without a display, xdg-open would start a text browser that nobody sees.
        if (!getenv("DISPLAY") && !getenv("WAYLAND_DISPLAY"))
            return;
        program = "xdg-open";
    }
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
    posix_spawnattr_t attributes;
    sigset_t signals;
    sigfillset(&signals);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);

    char *const arguments[] = {(char *)program, (char *)url, NULL};
    int error = posix_spawnp(&(pid_t){0}, program, &files, &attributes, arguments, browser_environment(arena));
    if (error)
        km_cli_say("Open it yourself: cannot run %s: %s", program, strerror(error));
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
}

km_status km_provider_log_in_with_browser(km_provider *provider, const char *redirect_url, bool opens_browser,
                                          const char **id_token) {
    if (!provider->endpoints.authorization)
        return km_fail(KM_UNSUPPORTED, "the role's issuer has no authorization_endpoint; try --device");
    KM_TRY(km_issuer_url_check_named(provider->role->issuer_url, "the issuer's authorization_endpoint",
                                     provider->endpoints.authorization));

    KM_AUTO(redirect) self = {.provider = provider, .url = redirect_url, .state = km_provider_random_text(provider)};
    const char *nonce = km_provider_random_text(provider), *error = NULL;
    km_oidc_login login;
    KM_TRY(start_listening(&self));
    KM_TRY(km_provider_begin(provider, &login));
    const char *url = km_oidc_authorization_url(provider->endpoints.authorization, &login, self.url, self.state, nonce,
                                                provider->arena);
    km_cli_say("To log in, open this address in a browser on this machine:");
    km_cli_say("  %s", url);
    if (opens_browser)
        open_browser(provider->arena, url);
    KM_TRY(await_code(&self));

    KM_AUTO(km_buffer) grant = {0};
    km_oidc_put_code_grant(&grant, self.code, self.url);
    KM_TRY(km_provider_redeem(provider, km_buffer_span(&grant), id_token, &error));
    return km_oidc_check_nonce(*id_token, nonce);
}
