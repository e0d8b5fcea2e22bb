// kmsctl dev: a whole cluster in one folder of this machine, for trying Keymill and for tests.
#include <stdlib.h>
#include <unistd.h>

#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/dev/cards.h"
#include "client/kmsctl/dev/console.h"
#include "client/kmsctl/dev/kmip.h"
#include "client/kmsctl/dev/postgres.h"
#include "client/kmsctl/dev/processes.h"
#include "client/kmsctl/dev/servers.h"
#include "client/kmsctl/offline/init.h"
#include "common/formats/json.h"
#include "common/system/file.h"
#include "common/system/process.h"
#include "store/tokens.h"

#define TOKEN_FILE "admin.token"

static KM_RESULT read_token(km_dev *dev, const char **out) {
    KM_AUTO(km_secret) token = {0};
    KM_TRY(km_file_read_secret(km_dev_path(dev, TOKEN_FILE), &token));
    *out = km_arena_text(&dev->cli->arena, km_secret_span(&token));
    return KM_SUCCESS;
}

static KM_RESULT replace_token(km_dev *dev, const char **out) {
    KM_AUTO(km_offline) offline = {0};
    KM_TRY(km_offline_open_roots(&offline, (const char *const[]){km_dev_path(dev, "root.key"), NULL}));
    KM_TRY(km_offline_connect(&offline, dev->database_url));
    KM_TRY(km_offline_reload(&offline));

    KM_AUTO(km_transaction) change = {0};
    const Pb__Token *token;
    KM_TRY(km_token_text(NULL, &dev->cli->arena, out));
    KM_TRY(km_transaction_begin(offline.store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_put_admin_token(&offline, *out, &token));
    KM_TRY(km_transaction_commit(&change));
    km_cli_say("The admin token was lost or revoked, so there is a new one.");
    return km_file_write(km_dev_path(dev, TOKEN_FILE), km_span_of(km_dev_text(dev, "%s\n", *out)), 0600, true);
}

// A new, empty cluster in the place of a lost one would be mistaken for it, and a restore would then be refused.
static KM_RESULT check_not_lost(km_dev *dev) {
    if (!km_dev_setting(dev, "cluster"))
        return KM_SUCCESS;
    KM_AUTO(km_offline) offline = {0};
    bool exists = false;
    KM_TRY(km_offline_connect(&offline, dev->database_url));
    KM_TRY(km_store_has_cluster(offline.store, &exists));
    if (!exists)
        return km_fail(KM_PRECONDITION, "this folder had a cluster, but its database is empty; run 'dev up "
                                        "--database-only' and 'kmsctl restore'. For a new cluster use another folder: "
                                        "this one's root.key opens the backups");
    return KM_SUCCESS;
}

static KM_RESULT start_servers(km_dev *dev, const char **token) {
    KM_TRY(check_not_lost(dev));
    km_init_config config = {.database_url = dev->database_url,
                             .root_keys = (const char *const[]){km_dev_path(dev, "root.key"), NULL},
                             .token_file = km_dev_path(dev, TOKEN_FILE)};
    km_init_result result;
    KM_TRY(km_init(&config, &dev->cli->arena, &result));
    if (result.created)
        km_cli_say("Made a new cluster, %s.", result.cluster_id);
    if (result.damage.code != KM_OK)
        km_cli_say("Warning: %s.", result.damage.message);
    km_dev_set(dev, "cluster", km_dev_text(dev, "%s", result.cluster_id));
    KM_TRY(km_dev_save(dev));
    if (km_dev_has_kmip(dev))
        KM_TRY(km_dev_make_kmip_certificates(dev));

    if (read_token(dev, token).code == KM_OK) {
        km_status status = km_dev_servers_start(dev, *token);
        if (status.code != KM_UNAUTHENTICATED)
            return status;
    }
    KM_TRY(replace_token(dev, token));
    return km_dev_servers_start(dev, *token);
}

static const char *quoted(km_dev *dev, const char *text) {
    KM_AUTO(km_buffer) word = {0};
    for (const char *c = text; *c; c++)
        km_buffer_append(&word, *c == '\'' ? km_span_of("'\\''") : (km_span){(const uint8_t *)c, 1});
    bool plain = !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,@=")];
    return plain ? text : km_dev_text(dev, "'%s'", km_buffer_text(&word));
}

static void export(km_dev *dev, const char *name, const char *value, km_buffer *env) {
    km_buffer_printf(env, "export %s=%s\n", name, quoted(dev, value));
}

// Without a token there are no servers.
static KM_RESULT write_env(km_dev *dev, const char *token) {
    KM_AUTO(km_buffer) env = {0};
    export(dev, "KEYMILL_DATABASE_URL", dev->database_url, &env);
    if (token) {
        KM_AUTO(km_buffer) urls = {0};
        for (unsigned number = 1; number <= km_dev_setting_number(dev, "coordinators"); number++)
            km_buffer_printf(&urls, "%stcp://%s", number > 1 ? "," : "",
                             km_dev_coordinator_address(dev, number, "nng"));
        export(dev, "KEYMILL_ADDR", km_buffer_text(&urls), &env);
        export(dev, "KEYMILL_TOKEN", token, &env);
        export(dev, "KEYMILL_GRPC_ADDR", km_dev_coordinator_address(dev, 1, "grpc"), &env);
        export(dev, "KEYMILL_METRICS_ADDR", km_dev_coordinator_address(dev, 1, "metrics"), &env);
        export(dev, "VAULT_ADDR", km_dev_text(dev, "http://%s", km_dev_coordinator_address(dev, 1, "vault")), &env);
        export(dev, "VAULT_TOKEN", token, &env);
    }
    if (token && km_dev_has_kmip(dev)) {
        export(dev, "KEYMILL_KMIP_ADDR", km_dev_coordinator_address(dev, 1, "kmip"), &env);
        export(dev, "KEYMILL_KMIP_CA", km_dev_path(dev, KM_DEV_KMIP_CA), &env);
        export(dev, "KEYMILL_KMIP_CERT", km_dev_path(dev, KM_DEV_KMIP_CLIENT_CERT), &env);
        export(dev, "KEYMILL_KMIP_KEY", km_dev_path(dev, KM_DEV_KMIP_CLIENT_KEY), &env);
    }
    return km_file_write(km_dev_path(dev, "env"), km_buffer_span(&env), 0600, true);
}

static KM_RESULT bind_kmip_client(km_dev *dev, const char *token) {
    if (!km_dev_has_kmip(dev) || !km_dev_has_workers(dev))
        return KM_SUCCESS;
    KM_AUTO_PTR(km_client) admin = NULL;
    KM_TRY(km_dev_open_client(dev, token, &admin));
    return km_dev_bind_kmip_client(dev, admin);
}

static void put_text_or_null(km_buffer *out, const char *name, const char *text) {
    if (text)
        km_json_put_text(out, name, text);
    else
        km_json_put_null(out, name);
}

static void report(km_dev *dev, bool database_only) {
    const char *env_file = km_dev_path(dev, "env");
    const char *token_file = database_only ? NULL : km_dev_path(dev, TOKEN_FILE);
    const char *console_url = database_only ? NULL : km_dev_console_url(dev);
    if (km_cli_wants_json(dev->cli)) {
        KM_AUTO(km_buffer) json = {0};
        km_json_begin_object(&json, NULL);
        km_json_put_text(&json, "env_file", env_file);
        put_text_or_null(&json, "token_file", token_file);
        put_text_or_null(&json, "console_url", console_url);
        km_json_end_object(&json);
        km_cli_write_line(km_buffer_span(&json));
        return;
    }

    km_cli_say("The %s is up. To use it:  . %s", database_only ? "database" : "cluster", quoted(dev, env_file));
    if (console_url)
        km_cli_say("Its console is at %s and the token to sign in with is in %s", console_url, quoted(dev, token_file));
}

static KM_RESULT up(km_cli *cli) {
    km_process_forget_variables();
    KM_AUTO(km_dev) dev = {.cli = cli};
    KM_TRY(km_dev_open(&dev, km_options_text(cli->options, "dir"), true));
    unsigned coordinators = km_dev_setting_number(&dev, "coordinators");
    unsigned database_port = km_dev_setting_number(&dev, "postgres.port");
    bool had_kmip = km_dev_has_kmip(&dev);
    KM_TRY(km_dev_remember_options(&dev));
    // A process that runs knows only the addresses that it was started with.
    if (coordinators && km_dev_setting_number(&dev, "coordinators") > coordinators)
        KM_TRY(km_dev_servers_stop(&dev, KM_DEV_WORKERS));
    if (km_dev_has_kmip(&dev) != had_kmip)
        KM_TRY(km_dev_servers_stop(&dev, KM_DEV_ALL));
    KM_TRY(km_dev_save(&dev));
    KM_TRY(km_dev_postgres_start(&dev));

    bool moved = database_port && database_port != km_dev_setting_number(&dev, "postgres.port");
    KM_TRY(km_dev_servers_stop(&dev, moved ? KM_DEV_ALL : KM_DEV_SURPLUS));

    const char *token = NULL;
    bool database_only = km_cli_given(cli, "database-only");
    if (!database_only)
        KM_TRY(start_servers(&dev, &token));
    else if (!km_daemon_pid(dev.dir, "coordinator-1") || read_token(&dev, &token).code != KM_OK)
        token = NULL;
    KM_TRY(write_env(&dev, token));
    if (!database_only) {
        KM_TRY(km_dev_enrol_cards(&dev, token));
        KM_TRY(bind_kmip_client(&dev, token));
    }
    report(&dev, database_only);
    return KM_SUCCESS;
}

static KM_RESULT down(km_cli *cli) {
    KM_AUTO(km_dev) dev = {.cli = cli};
    const char *dir = km_options_text(cli->options, "dir");
    km_status status = km_dev_open(&dev, dir, false);
    if (status.code == KM_NOT_FOUND) {
        km_cli_say("There is no cluster in %s.", dir);
        return KM_SUCCESS;
    }
    KM_TRY(status);
    KM_TRY(km_dev_servers_stop(&dev, KM_DEV_ALL));
    KM_TRY(km_dev_postgres_stop(&dev));
    km_cli_say("The cluster is down. Its keys stay in %s.", dev.dir);
    return KM_SUCCESS;
}

static const km_option down_options[] = {
    {"dir", KM_OPTION_TEXT, "DIR", .help = "The cluster's folder.", .required = true},
    {0},
};

const km_command km_dev_commands[] = {
    {.name = "dev up",
     .summary = "Start PostgreSQL, coordinators and workers, or those that are missing.",
     .example = "kmsctl dev up --dir /var/tmp/keymill --workers 2 && . /var/tmp/keymill/env",
     .traits = KM_CLI_JSON,
     .options = km_dev_up_options,
     .run = up},
    {.name = "dev down",
     .summary = "Stop a folder's PostgreSQL, coordinators and workers. The keys stay.",
     .example = "kmsctl dev down --dir /var/tmp/keymill",
     .options = down_options,
     .run = down},
    {0},
};
