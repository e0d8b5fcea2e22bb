// The servers' option parser is no use here: it ends the process on a mistake, and trusts the environment of a program
// that runs with raised privileges.
#include "client/pkcs11/state/settings.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/lib/client.h"
#include "client/lib/login.h"
#include "client/lib/targets.h"
#include "common/base/name.h"
#include "common/base/utf8.h"
#include "common/checks/key_check.h"
#include "common/formats/duration.h"
#include "common/options/config.h"
#include "common/system/file.h"

#define DEFAULT_FILE "/etc/keymill/pkcs11.conf"
#define MAX_FILE_BYTES KM_KIB(64)

typedef struct {
    const char *name, *variable;
    const char **value;
    bool is_credential;
} setting;

// The settings that are not kept as text.
typedef struct {
    const char *timeout, *keys, *types, *makes_iv;
} unparsed;

static const char *variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

// ---- Gathering the texts

static KM_RESULT take_line(const setting *table, size_t count, km_span name, km_span value, km_arena *arena) {
    for (const setting *row = table; row < table + count; row++) {
        if (!km_span_is(name, row->name))
            continue;
        if (**row->value)
            return km_fail(KM_INVALID, "'%s' is set twice", row->name);
        if (!km_utf8_valid(value))
            return km_fail(KM_INVALID, "the value of '%s' is not UTF-8 text", row->name);
        *row->value = km_arena_text(arena, value);
        return KM_SUCCESS;
    }
    // The name is not quoted, because it could be the start of a secret that was pasted on a line of its own.
    return km_fail(KM_INVALID, "the module has no such setting");
}

static KM_RESULT take_file(const setting *table, size_t count, km_span text, km_arena *arena) {
    km_config config = {.rest = text};
    km_status first_fault = KM_SUCCESS;
    // It reads on after a fault, since a later line may name the log that the fault goes to.
    while (config.rest.len > 0) {
        km_span name, value;
        km_status status = km_config_next(&config, &name, &value);
        if (status.code == KM_OK && name.len > 0)
            status = take_line(table, count, name, value, arena);
        if (status.code != KM_OK && first_fault.code == KM_OK)
            first_fault = km_fail(KM_INVALID, "line %zu of the settings file: %s", config.line, status.message);
    }
    return first_fault;
}

static void take_variables(const setting *table, size_t count, km_arena *arena) {
    bool overrules_credentials = false;
    for (const setting *row = table; row < table + count; row++)
        overrules_credentials |= row->is_credential && variable(row->variable);

    for (const setting *row = table; row < table + count; row++)
        if (variable(row->variable) || (row->is_credential && overrules_credentials))
            *row->value = km_arena_text(arena, km_span_of(variable(row->variable)));
}

static KM_RESULT gather(km_ck_settings *settings, km_span file_text, unparsed *texts) {
    km_client_config *client = &settings->client;
    const setting table[] = {
        {.name = "addr", .variable = "KEYMILL_ADDR", .value = &client->address},
        {.name = "namespace", .variable = "KEYMILL_NAMESPACE", .value = &client->namespace_name},
        {.name = "ca-file", .variable = "KEYMILL_CA_FILE", .value = &client->ca_file},
        {.name = "cert-file", .variable = "KEYMILL_CERT_FILE", .value = &client->cert_file},
        {.name = "key-file", .variable = "KEYMILL_KEY_FILE", .value = &client->key_file},
        {.name = "server-name", .variable = "KEYMILL_SERVER_NAME", .value = &client->server_name},
        {.name = "timeout", .variable = "KEYMILL_TIMEOUT", .value = &texts->timeout},

        {.name = "token", .variable = "KEYMILL_TOKEN", .value = &client->token, .is_credential = true},
        {.name = "token-file", .variable = "KEYMILL_TOKEN_FILE", .value = &client->token_file, .is_credential = true},
        {.name = "role", .variable = "KEYMILL_ROLE", .value = &client->role, .is_credential = true},
        {.name = "role-id", .variable = "KEYMILL_ROLE_ID", .value = &client->role_id, .is_credential = true},
        {.name = "role-id-file",
         .variable = "KEYMILL_ROLE_ID_FILE",
         .value = &client->role_id_file,
         .is_credential = true},
        {.name = "secret-id", .variable = "KEYMILL_SECRET_ID", .value = &client->secret_id, .is_credential = true},
        {.name = "secret-id-file",
         .variable = "KEYMILL_SECRET_ID_FILE",
         .value = &client->secret_id_file,
         .is_credential = true},
        {.name = "jwt-file", .variable = "KEYMILL_JWT_FILE", .value = &client->jwt_file, .is_credential = true},

        {.name = "keys", .variable = "KEYMILL_PKCS11_KEYS", .value = &texts->keys},
        {.name = "types", .variable = "KEYMILL_PKCS11_TYPES", .value = &texts->types},
        {.name = "backend", .variable = "KEYMILL_PKCS11_BACKEND", .value = &settings->backend},
        {.name = "group", .variable = "KEYMILL_PKCS11_GROUP", .value = &settings->group},
        {.name = "makes-iv", .variable = "KEYMILL_PKCS11_MAKES_IV", .value = &texts->makes_iv},
        {.name = "token-label", .variable = "KEYMILL_PKCS11_TOKEN_LABEL", .value = &settings->token_label},
        {.name = "log-file", .variable = "KEYMILL_PKCS11_LOG_FILE", .value = &settings->log_file},
    };
    for (size_t i = 0; i < KM_COUNT(table); i++)
        *table[i].value = "";
    km_status status = take_file(table, KM_COUNT(table), file_text, &settings->arena);
    take_variables(table, KM_COUNT(table), &settings->arena);
    return status;
}

// ---- Making sense of them

static KM_RESULT parse_patterns(const char *name, const char *text, km_arena *arena, km_ck_patterns *out) {
    for (km_span rest = km_span_of(*text ? text : "*"); rest.len > 0;) {
        const char *pattern = km_arena_text(arena, km_span_trim(km_span_split(&rest, ',')));
        if (out->count == KM_CK_MAX_PATTERNS || !km_is_word(pattern, KM_MAX_NAME_BYTES))
            return km_fail(KM_INVALID, "'%s' takes up to %d patterns, with commas between them", name,
                           KM_CK_MAX_PATTERNS);
        out->items[out->count++] = pattern;
    }
    return KM_SUCCESS;
}

static KM_RESULT check_types(const km_ck_patterns *types) {
    for (size_t i = 0; i < types->count; i++) {
        bool matches = false;
        for (size_t row = 0; row < km_key_type_count; row++)
            matches |= km_name_matches(km_span_of(types->items[i]), km_span_of(km_key_types[row].name));
        if (!matches)
            return km_fail(KM_INVALID, "'%.64s' in 'types' matches no type of key", types->items[i]);
    }
    return KM_SUCCESS;
}

// The client is opened only when it is first needed, which is too late to tell the host that a setting is wrong.
static KM_RESULT check_destination(const km_client_config *client) {
    if (client->namespace_name)
        KM_TRY(km_name_check(km_span_of(client->namespace_name), "namespace"));
    if (!client->address)
        return KM_SUCCESS;
    km_targets targets;
    km_status status = km_targets_parse(&targets, client->address);
    km_targets_free(&targets);
    return status;
}

static KM_RESULT parse_client(km_ck_settings *settings, const char *timeout) {
    int64_t timeout_ms = KM_DEFAULT_TIMEOUT_MS;
    if (*timeout && km_duration_parse(km_span_of(timeout), &timeout_ms).code != KM_OK)
        timeout_ms = 0;
    if (timeout_ms < 1 || timeout_ms > KM_MAX_TIMEOUT_MS)
        return km_fail(KM_INVALID, "'timeout' is a duration from 1ms to %ds", KM_MAX_TIMEOUT_MS / 1000);
    settings->client.timeout_ms = (uint32_t)timeout_ms;
    settings->client.renew_token = true;

    km_client_config complete = settings->client;
    KM_TRY(km_client_config_complete(&complete));
    KM_TRY(check_destination(&complete));
    settings->ignores_short_pin = complete.token_file || km_config_logs_in(&complete);
    settings->has_credentials = settings->ignores_short_pin || complete.token;
    return KM_SUCCESS;
}

km_status km_ck_settings_parse(km_ck_settings *settings, km_span file_text) {
    unparsed texts = {0};
    KM_TRY(gather(settings, file_text, &texts));
    KM_TRY(parse_client(settings, texts.timeout));
    KM_TRY(parse_patterns("keys", texts.keys, &settings->arena, &settings->keys));
    KM_TRY(parse_patterns("types", texts.types, &settings->arena, &settings->types));
    KM_TRY(check_types(&settings->types));
    KM_TRY(km_key_check_backend(*settings->backend ? settings->backend : KM_SOFTWARE_BACKEND, settings->group, false));

    settings->makes_iv = strcmp(texts.makes_iv, "true") == 0;
    if (!settings->makes_iv && *texts.makes_iv && strcmp(texts.makes_iv, "false") != 0)
        return km_fail(KM_INVALID, "'makes-iv' is true or false");

    if (!*settings->token_label)
        settings->token_label = "keymill";
    km_span label = km_span_of(settings->token_label);
    if (label.len > KM_CK_TOKEN_LABEL_BYTES || !km_utf8_printable(label))
        return km_fail(KM_INVALID, "'token-label' is text of at most %d bytes", KM_CK_TOKEN_LABEL_BYTES);
    return KM_SUCCESS;
}

km_status km_ck_settings_read(km_ck_settings *settings) {
    // Every program that uses p11-kit loads the module. For one that may not read the default file, there is none.
    const char *path = variable("KEYMILL_PKCS11_CONFIG");
    if (!path && eaccess(DEFAULT_FILE, R_OK) == 0)
        path = DEFAULT_FILE;

    KM_AUTO(km_buffer) text = {0};
    km_status read = path ? km_file_read_text(path, MAX_FILE_BYTES, &text) : KM_SUCCESS;
    km_status parsed = km_ck_settings_parse(settings, read.code == KM_OK ? km_buffer_span(&text) : (km_span){0});
    return read.code != KM_OK ? read : parsed;
}

// ---- Their life

km_ck_settings *km_ck_settings_new(void) {
    km_ck_settings *settings = malloc(sizeof *settings);
    if (settings)
        *settings = (km_ck_settings){.references = 1, .client = KM_CLIENT_CONFIG_INIT, .log_file = ""};
    return settings;
}

km_ck_settings *km_ck_settings_hold(km_ck_settings *settings) {
    settings->references++;
    return settings;
}

void km_ck_settings_free(km_ck_settings **settings) {
    km_ck_settings *self = *settings;
    *settings = NULL;
    if (!self || --self->references > 0)
        return;
    km_arena_free(&self->arena);
    free(self);
}

bool km_ck_patterns_match(const km_ck_patterns *patterns, const char *name) {
    return km_name_matches_any(patterns->items, patterns->count, km_span_of(name));
}
