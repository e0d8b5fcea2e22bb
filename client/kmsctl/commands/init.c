// kmsctl init and kmsctl admin-token: what it takes to get a first token, or another after the last was lost.
#include "client/kmsctl/offline/init.h"

#include <sys/stat.h>

#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/offline/database_wait.h"
#include "common/formats/json.h"
#include "common/system/file.h"
#include "store/applied_revisions.h"
#include "store/role_secrets.h"
#include "store/token_search.h"
#include "store/tokens.h"

static const km_option init_options[] = {
    {"token-file", KM_OPTION_TEXT, "FILE",
     .help = "Write the first admin token here instead of printing it; if the file exists, use the token in it."},
    {"database-wait", KM_OPTION_DURATION, "TIME", "0", "How long to wait for a database that is not up yet.",
     .max = 24LL * 3600 * 1000, .from_environment = true},
    {0},
};

static KM_RESULT init(km_cli *cli) {
    km_init_config config = {.database_url = km_options_text(cli->options, "database-url"),
                             .root_keys = km_options_list(cli->options, "root-key"),
                             .token_file = km_options_text(cli->options, "token-file")};
    if (!config.root_keys[0])
        return km_cli_misuse(cli, "--root-key is required: say where the root key is, or where to make it");
    KM_TRY(km_database_wait(config.database_url, km_options_number(cli->options, "database-wait")));
    km_init_result result;
    KM_TRY(km_init(&config, &cli->arena, &result));
    cli->damage = result.damage;

    const char *shown_token = result.created && !config.token_file ? result.token : "";
    KM_AUTO(km_buffer) line = {0};
    if (km_cli_wants_json(cli)) {
        km_json_begin_object(&line, NULL);
        km_json_put_text(&line, "cluster_id", result.cluster_id);
        km_json_put_bool(&line, "created", result.created);
        km_json_put_text(&line, "token", shown_token);
        km_json_end_object(&line);
    } else if (result.created) {
        km_cli_say("Made the cluster %s. Its admin token is %s%s.", result.cluster_id,
                   config.token_file ? "in " : "shown this once", config.token_file ? config.token_file : "");
        km_buffer_append_text(&line, shown_token);
    } else {
        km_cli_say("The cluster %s is set up already, and its schema is up to date. If its admin token is lost, run "
                   "'kmsctl admin-token'.",
                   result.cluster_id);
    }
    if (result.made_roots > 0)
        km_cli_say("Made a root key. Keep a copy apart from the database's backups: without it every key is lost.");
    if (line.len > 0)
        km_cli_write_line(km_buffer_span(&line));
    return KM_SUCCESS;
}

// Revokes the default namespace's tokens that hold "admin", but for one.
static KM_RESULT revoke_other_admins(km_offline *offline, const char *kept_accessor, size_t *revoked) {
    for (const char *after = "";;) {
        KM_AUTO(km_arena) page = {0};
        Pb__Token **tokens = NULL;
        size_t count = 0;
        km_token_query query = {.namespace = KM_DEFAULT_NAMESPACE};
        KM_TRY(km_store_list_tokens(offline->store, &query, after, 1000, &page, &tokens, &count));
        if (count == 0)
            return KM_SUCCESS;
        for (size_t i = 0; i < count; i++) {
            if (!km_token_holds(tokens[i], KM_ADMIN_POLICY) || strcmp(tokens[i]->accessor, kept_accessor) == 0)
                continue;
            Pb__RevokeTokensResponse outcome = PB__REVOKE_TOKENS_RESPONSE__INIT;
            const char *found = NULL; // It may have gone with its parent.
            query.accessor = tokens[i]->accessor;
            KM_TRY(km_store_revoke_tokens(offline->store, &query, NULL, &page, &outcome, &found));
            KM_TRY(km_offline_audit(offline, "token.revoke", tokens[i]->accessor, "by root key"));
            ++*revoked;
        }
        after = km_arena_text(&offline->arena, km_span_of(tokens[count - 1]->accessor));
    }
}

static KM_RESULT revoke_all_tokens(km_offline *offline, size_t *revoked) {
    KM_TRY(km_store_delete_all_tokens(offline->store, revoked));
    // Whoever could read or forge tokens could do the same with these, and get new tokens for them.
    size_t secrets = 0;
    KM_TRY(km_store_delete_all_role_secrets(offline->store, &secrets));
    if (secrets > 0)
        KM_TRY(km_offline_audit(offline, "role.secret-revoke-all", "",
                                km_arena_printf(&offline->arena, "secrets=%zu", secrets)));
    return km_offline_audit(offline, "token.revoke-all", "", km_arena_printf(&offline->arena, "tokens=%zu", *revoked));
}

static const km_option admin_token_options[] = {
    {"token-file", KM_OPTION_TEXT, "FILE", .help = "Write the token to this new file instead of printing it."},
    {"revoke-others", KM_OPTION_SWITCH, .help = "Revoke every other admin token of the default namespace."},
    {"revoke-all", KM_OPTION_SWITCH, .help = "Revoke every other token, and every AppRole secret, in every namespace."},
    {0},
};

static KM_RESULT admin_token(km_cli *cli) {
    KM_AUTO(km_offline) offline = {0};
    KM_TRY(km_offline_open(cli, &offline));
    const char *path = km_options_text(cli->options, "token-file"), *text = NULL;
    KM_TRY(km_token_text(NULL, &cli->arena, &text));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(offline.store, KM_TRANSACTION_CHANGE, &change));
    bool revoke_all = km_options_switch(cli->options, "revoke-all");
    size_t revoked = 0;
    if (revoke_all)
        KM_TRY(revoke_all_tokens(&offline, &revoked));
    const Pb__Token *token = NULL;
    KM_TRY(km_put_admin_token(&offline, text, &token));
    if (km_options_switch(cli->options, "revoke-others"))
        KM_TRY(revoke_other_admins(&offline, token->accessor, &revoked));

    // The file is written before the commit, so that no token is revoked unless the new one is safely stored.
    if (path)
        KM_TRY(km_file_write(path, km_span_of(km_arena_printf(&cli->arena, "%s\n", text)), S_IRUSR | S_IWUSR, false));
    KM_TRY(km_transaction_commit(&change));
    if (revoked > 0)
        km_store_await_coordinators(offline.store);

    Pb__CreateTokenResponse response = PB__CREATE_TOKEN_RESPONSE__INIT;
    response.secret = path ? "" : text;
    response.token = (Pb__Token *)token;
    km_cli_done(cli, &response, "Made an admin token with the accessor %s. Other %s revoked: %zu.", token->accessor,
                revoke_all ? "tokens" : "admin tokens", revoked);
    if (!path && !km_cli_wants_json(cli))
        km_cli_write_line(km_span_of(text));
    return KM_SUCCESS;
}

const km_command km_init_commands[] = {
    {.name = "init",
     .summary = "Set a database up as a new cluster, or bring its schema up to date.",
     .example = "kmsctl init --database-url-file db.url --root-key root.key --token-file admin.token",
     .traits = KM_CLI_OFFLINE | KM_CLI_JSON,
     .options = init_options,
     .run = init},
    {.name = "admin-token",
     .summary = "Make a new admin token with the root key, when the last one is lost.",
     .example = "kmsctl admin-token --database-url-file db.url --root-key root.key --revoke-others",
     .traits = KM_CLI_OFFLINE | KM_CLI_JSON,
     .options = admin_token_options,
     .run = admin_token},
    {0},
};
