// kmsctl pki: certificate authorities and certificates, for people who have none.
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/formats/authority.h"
#include "common/base/name.h"
#include "common/formats/json.h"

#define CENTURY_MS (INT64_C(36500) * 86400 * 1000)

// Each role has an authority of its own, so that no certificate of one can pass for another's.
typedef struct {
    const char *name, *authority;
    km_certificate_use use;
} role;

static const role roles[] = {
    {.name = "coordinator", .authority = "coordinator-ca", .use = KM_CERTIFICATE_SERVER},
    {.name = "worker", .authority = "worker-ca", .use = KM_CERTIFICATE_CLIENT},
    {.name = "client", .authority = "client-ca", .use = KM_CERTIFICATE_CLIENT},
};

typedef struct {
    const char *certificate, *key;
} paths;

static paths paths_of(km_cli *cli, const char *folder, const char *name) {
    return (paths){km_arena_printf(&cli->arena, "%s/%s.crt", folder, name),
                   km_arena_printf(&cli->arena, "%s/%s.key", folder, name)};
}

static KM_RESULT make_folder(const char *path) {
    if (mkdir(path, 0700) != 0 && errno != EEXIST)
        return km_fail(KM_PRECONDITION, "cannot make %.160s: %m", path);
    return KM_SUCCESS;
}

static void put_paths(km_buffer *json, const char *name, paths files) {
    km_json_begin_object(json, name);
    km_json_put_text(json, "certificate", files.certificate);
    km_json_put_text(json, "key", files.key);
    km_json_end_object(json);
}

static KM_RESULT ensure_authority(km_cli *cli, const role *of, paths files) {
    KM_AUTO(km_certified_key) authority = {0};
    // Its key may have been moved somewhere safer.
    if (access(files.certificate, F_OK) == 0) {
        km_cli_say("Kept %s.", files.certificate);
        return KM_SUCCESS;
    }
    km_certificate_order order = {.use = KM_CERTIFICATE_AUTHORITY,
                                  .common_name = km_arena_printf(&cli->arena, "Keymill %s authority", of->name),
                                  .valid_seconds = (int64_t)km_cli_seconds(cli, "valid-for")};
    KM_TRY(km_certified_key_make(&order, NULL, &authority));
    KM_TRY(km_certified_key_write(&authority, files.certificate, files.key, false));
    km_cli_say("Made %s and its key.", files.certificate);
    return KM_SUCCESS;
}

static KM_RESULT make_authorities(km_cli *cli) {
    const char *folder = km_options_text(cli->options, "dir");
    KM_AUTO(km_buffer) json = {0};
    KM_TRY(make_folder(folder));
    km_json_begin_object(&json, NULL);
    for (const role *each = roles; each < roles + KM_COUNT(roles); each++) {
        paths files = paths_of(cli, folder, each->authority);
        KM_TRY(ensure_authority(cli, each, files));
        put_paths(&json, each->name, files);
    }
    km_json_end_object(&json);
    if (km_cli_wants_json(cli))
        km_cli_write_line(km_buffer_span(&json));
    return KM_SUCCESS;
}

static KM_RESULT read_operands(km_cli *cli, const role **out) {
    const char *name = km_cli_operand(cli, 1);
    *out = NULL;
    for (const role *each = roles; each < roles + KM_COUNT(roles); each++) {
        if (strcmp(km_cli_operand(cli, 0), each->name) == 0)
            *out = each;
        if (strcasecmp(name, each->authority) == 0)
            return km_cli_misuse(cli, "'%s' is the name of an authority's files; choose another", name);
    }
    if (!*out)
        return km_cli_misuse(cli, "the role is coordinator, worker or client, not '%.64s'", km_cli_operand(cli, 0));
    return km_name_check(km_span_of(name), "certificate");
}

static KM_RESULT issue(km_cli *cli) {
    const char *folder = km_options_text(cli->options, "dir"), *name = km_cli_operand(cli, 1);
    const char *out = km_cli_given(cli, "out") ? km_options_text(cli->options, "out") : folder;
    const role *of = NULL;
    KM_TRY(read_operands(cli, &of));
    km_certificate_order order = {.use = of->use,
                                  .common_name = name,
                                  .dns_names = km_options_list(cli->options, "dns"),
                                  .addresses = km_options_list(cli->options, "ip"),
                                  .spiffe_ids = km_options_list(cli->options, "spiffe"),
                                  .valid_seconds = (int64_t)km_cli_seconds(cli, "valid-for")};
    const char *own_name[] = {name, NULL};
    if (!*order.dns_names && !*order.addresses && (!*order.spiffe_ids || of->use == KM_CERTIFICATE_SERVER))
        order.dns_names = own_name;

    KM_AUTO(km_certified_key) authority = {0};
    KM_AUTO(km_certified_key) issued = {0};
    paths source = paths_of(cli, folder, of->authority), files = paths_of(cli, out, name);
    if (access(source.certificate, F_OK) != 0 && errno == ENOENT)
        return km_fail(KM_NOT_FOUND, "there is no %.160s; run 'kmsctl pki init' first", source.certificate);
    KM_TRY(km_certified_key_read(source.certificate, source.key, &authority));
    KM_TRY(km_certified_key_make(&order, &authority, &issued));
    KM_TRY(make_folder(out));
    km_status status =
        km_certified_key_write(&issued, files.certificate, files.key, km_options_switch(cli->options, "replace"));
    if (status.code == KM_EXISTS)
        return km_fail(KM_EXISTS, "%.160s or its key exists; give --replace to renew it", files.certificate);
    KM_TRY(status);

    KM_AUTO(km_buffer) json = {0};
    put_paths(&json, NULL, files);
    if (km_cli_wants_json(cli))
        km_cli_write_line(km_buffer_span(&json));
    else
        km_cli_say("Made %s and %s.", files.certificate, files.key);
    return KM_SUCCESS;
}

static const km_option init_options[] = {
    {"dir", KM_OPTION_TEXT, "DIR", .help = "Where to keep the authorities.", .required = true},
    {"valid-for", KM_OPTION_DURATION, "TIME", "3650d", "How long they last.", .min = 1000, .max = CENTURY_MS},
    {0},
};

static const km_option issue_options[] = {
    {"dir", KM_OPTION_TEXT, "DIR", .help = "Where the authorities are.", .required = true},
    {"out", KM_OPTION_TEXT, "DIR", .help = "Where to write NAME.crt and NAME.key, if not beside the authorities."},
    {"dns", KM_OPTION_LIST, "NAME", .help = "A DNS name for it. Without any name it gets NAME."},
    {"ip", KM_OPTION_LIST, "ADDRESS", .help = "An IP address for it."},
    {"spiffe", KM_OPTION_LIST, "URI", .help = "A SPIFFE id for it."},
    {"valid-for", KM_OPTION_DURATION, "TIME", "365d", "How long it lasts.", .min = 1000, .max = CENTURY_MS},
    {"replace", KM_OPTION_SWITCH, .help = "Replace the files of an earlier one."},
    {0},
};

const km_command km_pki_commands[] = {
    {.name = "pki init",
     .summary = "Make a certificate authority each for coordinators, workers and clients.",
     .example = "kmsctl pki init --dir pki",
     .traits = KM_CLI_JSON,
     .options = init_options,
     .run = make_authorities},
    {.name = "pki issue",
     .summary = "Make a certificate and its key for a coordinator, a worker or a client.",
     .operands = "coordinator|worker|client NAME",
     .min_operands = 2,
     .max_operands = 2,
     .example = "kmsctl pki issue coordinator kms1 --dir pki --dns kms.example.org --ip 10.0.0.5",
     .traits = KM_CLI_JSON,
     .options = issue_options,
     .run = issue},
    {0},
};
