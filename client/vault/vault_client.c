#include "client/vault/vault_client.h"

#include <stdlib.h>

#include "common/net/http/http_client.h"
#include "common/net/http/http_parser.h"

enum { CALL_TIMEOUT_SECONDS = 120 };

struct km_vault {
    km_http_client *http;
    km_arena arena;
    const char *address; // Without a final slash.
    const char *mount;
};

static KM_RESULT add_header(km_vault *vault, const char *name, km_span value) {
    if (value.len == 0)
        return KM_SUCCESS;
    if (memchr(value.data, ' ', value.len))
        return km_fail(KM_INVALID, "the value for %s holds a space", name);
    return km_http_client_add_header(vault->http, name, value);
}

static const char *without_slashes(km_arena *arena, const char *text) {
    km_span span = km_span_of(text + strspn(text, "/"));
    while (span.len > 0 && span.data[span.len - 1] == '/')
        span.len--;
    return km_arena_text(arena, span);
}

km_status km_vault_open(const km_vault_config *config, km_vault **out) {
    KM_AUTO_PTR(km_vault) vault = KM_NEW(km_vault);
    km_status usable = km_http_client_check_url(config->address);
    if (usable.code != KM_OK)
        return km_fail(usable.code, "Vault's address: %.220s", usable.message);
    const km_http_client_config http = {
        .ca_file = config->ca_file,
        .cert_file = config->cert_file,
        .key_file = config->key_file,
        .timeout_seconds = CALL_TIMEOUT_SECONDS,
        .max_reply_bytes = KM_JSON_MAX_BYTES,
    };
    KM_TRY(km_http_client_open(&http, &vault->http));

    vault->address = without_slashes(&vault->arena, config->address);
    vault->mount = without_slashes(&vault->arena, config->mount);
    KM_TRY(add_header(vault, "X-Vault-Token", config->token));
    KM_TRY(add_header(vault, "X-Vault-Namespace", km_span_of(config->namespace_name)));
    KM_TRY(add_header(vault, "X-Vault-Request", km_span_of("true")));
    KM_TRY(add_header(vault, "Content-Type", km_span_of("application/json")));
    *out = vault;
    vault = NULL;
    return KM_SUCCESS;
}

void km_vault_free(km_vault **vault) {
    if (!*vault)
        return;
    km_http_client_free(&(*vault)->http);
    km_arena_free(&(*vault)->arena);
    free(*vault);
    *vault = NULL;
}

// Vault wraps its reason as "1 error occurred:\n\t* reason\n\n".
static km_span reason_of(const km_json *reply) {
    km_span text = km_json_string(km_json_first(km_json_get(reply, "errors")));
    const char *bullet = text.len > 0 ? strstr((const char *)text.data, "\t* ") : NULL;
    if (bullet)
        text = km_span_of(bullet + strlen("\t* "));
    return km_span_split(&text, '\n');
}

static km_code code_of(long http_status) {
    if (http_status == 404)
        return KM_NOT_FOUND;
    return http_status == 403 ? KM_DENIED : KM_PRECONDITION;
}

static KM_RESULT refusal(long http_status, const char *path, const km_json *reply) {
    km_span reason = reason_of(reply);
    if (http_status == 307)
        reason = km_span_of("this node is a standby; name the active one");
    return km_fail(code_of(http_status), "Vault answered %ld to %.80s%s%.*s", http_status, path,
                   reason.len > 0 ? ": " : "", KM_SHOW(reason));
}

// A POST if there is a body.
static KM_RESULT call(km_vault *vault, const char *path, km_span body, km_arena *arena, const km_json **out) {
    KM_AUTO(km_buffer) text = {0};
    const char *url = km_arena_printf(arena, "%s/v1/%s", vault->address, path);
    long http_status = 0;
    km_status answered = body.len > 0 ? km_http_client_post(vault->http, url, body, &text, &http_status)
                                      : km_http_client_get(vault->http, url, &text, &http_status);
    if (answered.code != KM_OK)
        return km_fail(answered.code, "no answer from Vault at %.80s: %.140s", vault->address, answered.message);

    const km_json *reply = NULL;
    km_status parsed = km_json_parse(km_buffer_span(&text), "reply from Vault", arena, &reply);
    if (http_status != 200 && http_status != 204)
        return refusal(http_status, path, reply);
    *out = reply;
    return http_status == 204 ? KM_SUCCESS : parsed;
}

km_status km_vault_post(km_vault *vault, const char *path, km_span body, km_arena *arena, const km_json **data) {
    const km_json *reply = NULL;
    KM_TRY(call(vault, km_arena_printf(arena, "%s/%s", vault->mount, path), body, arena, &reply));
    *data = km_json_get(reply, "data");
    return KM_SUCCESS;
}

km_status km_vault_get(km_vault *vault, const char *path, km_arena *arena, const km_json **data) {
    return km_vault_post(vault, path, (km_span){0}, arena, data);
}

static KM_RESULT get_escaped(km_vault *vault, const char *path, const char *query, km_arena *arena,
                             const km_json **data) {
    KM_AUTO(km_buffer) target = {0};
    km_http_escape(path, "/-_.", &target);
    km_buffer_append_text(&target, query);
    const km_json *reply = NULL;
    KM_TRY(call(vault, km_buffer_text(&target), (km_span){0}, arena, &reply));
    *data = km_json_get(reply, "data");
    return KM_SUCCESS;
}

km_status km_vault_read(km_vault *vault, const char *path, km_arena *arena, const km_json **data) {
    KM_TRY(get_escaped(vault, path, "", arena, data));
    if (!km_json_is(*data, KM_JSON_OBJECT))
        return km_fail(KM_INVALID, "Vault's answer to %.80s holds no data", path);
    return KM_SUCCESS;
}

km_status km_vault_list(km_vault *vault, const char *path, km_arena *arena, const km_json **data) {
    *data = NULL;
    km_status status = get_escaped(vault, path, "?list=true", arena, data);
    return status.code == KM_NOT_FOUND ? KM_SUCCESS : status;
}

const char *km_vault_mount(const km_vault *vault) {
    return vault->mount;
}

bool km_vault_is_keymill(km_vault *vault) {
    KM_AUTO(km_arena) arena = {0};
    const km_json *reply = NULL;
    return call(vault, "sys/seal-status", (km_span){0}, &arena, &reply).code == KM_OK &&
           km_span_is(km_json_string(km_json_get(reply, "type")), "keymill");
}
