// kmsctl login and logout. A service's login prints its token, and a person's is saved for the commands that follow.
#include <stdlib.h>
#include <unistd.h>

#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/cli/role_tokens.h"
#include "client/kmsctl/login/provider.h"
#include "client/lib/login.h"
#include "common/base/clock.h"

static bool is_set(const char *variable) {
    const char *value = getenv(variable);
    return value && *value;
}

static void print_token(km_cli *cli, const Pb__LoginResponse *response) {
    if (!km_cli_json(cli, response))
        km_cli_write_line(km_span_of(response->secret));
}

static KM_RESULT log_service_in(km_cli *cli, const km_client_config *config) {
    Pb__LoginResponse *response = NULL;
    KM_TRY(km_log_in(cli->client->channel, config, &cli->arena, &response));
    print_token(cli, response);
    return KM_SUCCESS;
}

static KM_RESULT get_id_token(km_cli *cli, const Pb__DescribeLoginResponse *role, const char **out) {
    KM_AUTO(km_provider)
    provider = {.arena = &cli->arena,
                .role = role,
                .client_secret = km_options_text(cli->options, "client-secret"),
                .deadline_us = km_now_us() + km_options_number(cli->options, "wait") * KM_US_PER_MS};
    KM_TRY(km_provider_discover(&provider));
    if (km_cli_given(cli, "device"))
        return km_provider_log_in_with_device_code(&provider, out);
    return km_provider_log_in_with_browser(&provider, km_options_text(cli->options, "redirect-url"),
                                           !km_cli_given(cli, "no-browser"), out);
}

// A token that is in no file would stay valid with nobody to log it out.
static void revoke_unsaved(const km_client_config *config, const char *token, const char *which) {
    km_status status = km_revoke_own_token(*config, token);
    if (status.code != KM_OK)
        km_cli_say("The %s token stays valid until it expires: cannot revoke it: %s", which, status.message);
}

static KM_RESULT save(km_cli *cli, const km_client_config *config, const char *path, Pb__LoginResponse *response) {
    const Pb__Token *token = response->token;
    km_saved_login before = {0}, login = {response->secret, config->role, token->expire_time};
    bool replaces = km_saved_login_read(path, &cli->arena, &before).code == KM_OK && before.token;
    km_status status = km_saved_login_write(path, config->address, &login);
    if (status.code != KM_OK) {
        revoke_unsaved(config, login.token, "new");
        return status;
    }
    if (replaces && (before.expire_time == 0 || before.expire_time > time(NULL)))
        revoke_unsaved(config, before.token, "earlier login's");

    response->secret = "";
    km_cli_done(cli, response, "Logged in as %s until %s, with the policies: %s.", token->principal,
                km_cli_time(cli, token->expire_time), km_cli_join(cli, token->policies, token->n_policies));
    if (is_set("KEYMILL_TOKEN") || is_set("KEYMILL_TOKEN_FILE"))
        km_cli_say("Commands use this login only once KEYMILL_TOKEN and KEYMILL_TOKEN_FILE are unset.");
    return KM_SUCCESS;
}

static KM_RESULT log_person_in(km_cli *cli, const km_client_config *config, const Pb__DescribeLoginResponse *role) {
    const char *path = NULL;
    if (!km_cli_given(cli, "print")) {
        KM_TRY(km_saved_login_path(config, &cli->arena, &path));
        KM_TRY(km_saved_login_prepare(path));
    }
    Pb__LoginRequest request = PB__LOGIN_REQUEST__INIT;
    Pb__LoginResponse *response = NULL;
    request.role = config->role;
    KM_TRY(get_id_token(cli, role, &request.jwt));
    KM_TRY(km_cli_call(cli, KM_METHOD_LOGIN, &request, &response));
    if (!response->token || !*response->secret)
        return km_fail(KM_INTERNAL, "the login gave no token");
    if (path)
        return save(cli, config, path, response);
    print_token(cli, response);
    return KM_SUCCESS;
}

// The connection's options. A token from the environment plays no part: its file may be the one that is to be filled.
static km_client_config without_credentials(const km_cli *cli) {
    km_client_config config = km_cli_client_config(cli);
    config.token = "";
    config.token_file = config.role = config.role_id_file = config.secret_id_file = NULL;
    return config;
}

static KM_RESULT read_login_config(km_cli *cli, km_client_config *out) {
    km_client_config given = km_cli_client_config(cli), config = without_credentials(cli);
    KM_TRY(km_client_config_complete(&config));
    config.role = km_cli_operand(cli, 0);
    if (!config.role)
        config.role = given.role;
    if (!config.role && is_set("KEYMILL_ROLE"))
        config.role = getenv("KEYMILL_ROLE");
    config.role_id_file = given.role_id_file;
    config.secret_id_file = given.secret_id_file;
    KM_TRY(km_client_config_complete_proof(&config));
    *out = config;
    return KM_SUCCESS;
}

static KM_RESULT log_in(km_cli *cli) {
    km_client_config config, anonymous = without_credentials(cli);
    KM_TRY(read_login_config(cli, &config));
    bool has_proof = config.jwt_file || km_config_has_approle(&config);
    bool is_person = km_cli_given(cli, "device") || km_cli_given(cli, "no-browser");
    if (!config.role && (is_person || !km_config_has_approle(&config)))
        return km_cli_misuse(cli, "name the role to log in to");
    KM_TRY(km_client_open_with(&anonymous, &cli->client));

    // A certificate may be the proof, or only what the port demands of everyone. The role decides.
    km_status refusal = KM_SUCCESS;
    if (!is_person && (has_proof || config.cert_file)) {
        refusal = log_service_in(cli, &config);
        if (has_proof || (refusal.code != KM_DENIED && refusal.code != KM_UNAUTHENTICATED))
            return refusal;
    }

    Pb__DescribeLoginRequest request = PB__DESCRIBE_LOGIN_REQUEST__INIT;
    Pb__DescribeLoginResponse *role = NULL;
    request.role = config.role;
    km_status described = km_cli_call(cli, KM_METHOD_DESCRIBE_LOGIN, &request, &role);
    if (described.code == KM_OK)
        return log_person_in(cli, &config, role);
    KM_TRY(refusal);
    if (is_person || km_code_retryable(described.code) || described.code == KM_DEADLINE)
        return described;
    // The caller may be a service that lacks its proof. The coordinator says which proofs it takes.
    if (described.code == KM_NOT_FOUND)
        km_cli_say("kmsctl: %s", described.message);
    return log_service_in(cli, &config);
}

static KM_RESULT log_out(km_cli *cli) {
    km_client_config config = without_credentials(cli);
    const char *path = NULL;
    km_saved_login login;
    KM_TRY(km_client_config_complete(&config));
    KM_TRY(km_saved_login_path(&config, &cli->arena, &path));
    bool forgets = km_cli_given(cli, "forget");
    km_status status = km_saved_login_read(path, &cli->arena, &login);
    if (status.code == KM_OK && !login.token) {
        km_cli_done(cli, &(Pb__RevokeSelfResponse)PB__REVOKE_SELF_RESPONSE__INIT, "There is no saved login for %s.",
                    config.address);
        return KM_SUCCESS;
    }

    if (status.code == KM_OK)
        status = km_revoke_own_token(config, login.token);
    if (status.code != KM_OK && !forgets)
        return km_fail(status.code, "the login is still saved (--forget removes it anyway): %s", status.message);
    if (unlink(path) != 0)
        return km_fail(KM_PRECONDITION, "cannot remove %.160s: %m", path);
    km_cli_done(cli, &(Pb__RevokeSelfResponse)PB__REVOKE_SELF_RESPONSE__INIT, "Logged out.");
    if (status.code != KM_OK)
        km_cli_say("The token was not revoked, and stays valid until it expires: %s", status.message);
    return KM_SUCCESS;
}

static const km_option login_options[] = {
    {"device", KM_OPTION_SWITCH, .help = "Show a code to enter in a browser on any device."},
    {"no-browser", KM_OPTION_SWITCH, .help = "Only print the address; do not start a browser."},
    {"redirect-url", KM_OPTION_TEXT, "URL", .help = "Where the browser comes back, if the issuer needs a fixed port.",
     .from_environment = true},
    {"client-secret", KM_OPTION_TEXT, "TEXT", .help = "The secret of the issuer's client, if it has one.",
     .from_environment = true, .secret = true},
    {"wait", KM_OPTION_DURATION, "TIME", "10m", .help = "How long the person may take.", .min = 1, .max = 3600000},
    {"print", KM_OPTION_SWITCH, .help = "Print a person's token instead of saving it."},
    {0},
};

static const km_option logout_options[] = {
    {"forget", KM_OPTION_SWITCH, .help = "Remove the saved login even if its token cannot be revoked."},
    {0},
};

const km_command km_login_commands[] = {
    {.name = "login",
     .summary = "Log in with a browser; or trade a certificate, JWT or AppRole for a token, and print it.",
     .operands = "[ROLE]",
     .max_operands = 1,
     .example = "kmsctl login --role developers",
     .traits = KM_CLI_RPC,
     .options = login_options,
     .run = log_in},
    {.name = "logout",
     .summary = "Revoke and remove the saved login.",
     .example = "kmsctl logout",
     .traits = KM_CLI_RPC,
     .options = logout_options,
     .run = log_out},
    {0},
};
