#include "client/vault/vault_client.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <stdlib.h>

enum { CONNECT_TIMEOUT_SECONDS = 10, CALL_TIMEOUT_SECONDS = 120 };

struct km_vault {
    CURL *curl;
    struct curl_slist *headers;
    km_arena arena;
    const char *address; // Without a final slash.
    const char *mount;
    char error[CURL_ERROR_SIZE];
};

static bool is_loopback(const char *host) {
    struct in_addr v4;
    if (inet_pton(AF_INET, host, &v4) == 1)
        return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
    return strcmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0;
}

static KM_RESULT check_address(const char *address, bool *loopback) {
    CURLU *url = curl_url();
    char *host = NULL;
    bool parsed = url && curl_url_set(url, CURLUPART_URL, address, 0) == CURLUE_OK &&
                  curl_url_get(url, CURLUPART_HOST, &host, 0) == CURLUE_OK;
    *loopback = parsed && is_loopback(host);
    curl_free(host);
    curl_url_cleanup(url);

    bool is_plain = km_span_starts_with(km_span_of(address), "http://");
    if (!parsed || !(is_plain || km_span_starts_with(km_span_of(address), "https://")))
        return km_fail(KM_INVALID, "'%.100s' is not Vault's address; write it as https://HOST:8200", address);
    if (is_plain && !*loopback)
        return km_fail(KM_INVALID, "keys would cross the network in the clear from %.100s; use https://", address);
    return KM_SUCCESS;
}

static KM_RESULT add_header(km_vault *vault, const char *name, km_span value) {
    for (size_t i = 0; i < value.len; i++)
        if (value.data[i] <= ' ' || value.data[i] >= 0x7f)
            return km_fail(KM_INVALID, "the value for %s holds a space or a character that is not printable", name);
    if (value.len == 0)
        return KM_SUCCESS;
    const char *line = km_arena_printf(&vault->arena, "%s: %.*s", name, (int)value.len, (const char *)value.data);
    vault->headers = curl_slist_append(vault->headers, line);
    if (!vault->headers)
        km_panic("out of memory");
    return KM_SUCCESS;
}

static size_t keep_reply(char *bytes, size_t size, size_t count, void *context) {
    km_buffer *reply = context;
    if (size * count > KM_JSON_MAX_BYTES - reply->len)
        return 0;
    km_buffer_append(reply, (km_span){(const uint8_t *)bytes, size * count});
    return size * count;
}

static const char *without_slashes(km_arena *arena, const char *text) {
    km_span span = km_span_of(text + strspn(text, "/"));
    while (span.len > 0 && span.data[span.len - 1] == '/')
        span.len--;
    return km_arena_text(arena, span);
}

km_status km_vault_open(const km_vault_config *config, km_vault **out) {
    KM_AUTO_PTR(km_vault) vault = KM_NEW(km_vault);
    CURL *curl = curl_easy_init();
    vault->curl = curl;
    if (!curl)
        return km_fail(KM_INTERNAL, "libcurl did not start");

    bool loopback = false;
    KM_TRY(check_address(config->address, &loopback));
    vault->address = without_slashes(&vault->arena, config->address);
    vault->mount = without_slashes(&vault->arena, config->mount);
    KM_TRY(add_header(vault, "X-Vault-Token", config->token));
    KM_TRY(add_header(vault, "X-Vault-Namespace", km_span_of(config->namespace_name)));
    KM_TRY(add_header(vault, "X-Vault-Request", km_span_of("true")));
    KM_TRY(add_header(vault, "Content-Type", km_span_of("application/json")));

    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, vault->headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "kmsctl/" KM_VERSION);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, vault->error);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_reply);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)CALL_TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_SSLCERT, config->cert_file);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, config->key_file);
    if (config->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, config->ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (loopback) // A proxy from the environment would see the keys.
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    *out = vault;
    vault = NULL;
    return KM_SUCCESS;
}

void km_vault_free(km_vault **vault) {
    if (!*vault)
        return;
    curl_easy_cleanup((*vault)->curl);
    for (struct curl_slist *header = (*vault)->headers; header; header = header->next)
        km_wipe(header->data, strlen(header->data));
    curl_slist_free_all((*vault)->headers);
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
    CURL *curl = vault->curl;
    curl_easy_setopt(curl, CURLOPT_URL, km_arena_printf(arena, "%s/v1/%s", vault->address, path));
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &text);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)body.len);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data);
    if (body.len == 0)
        curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);

    CURLcode result = curl_easy_perform(curl);
    if (result != CURLE_OK)
        return km_fail(KM_UNAVAILABLE, "no answer from Vault at %.80s: %.140s", vault->address,
                       *vault->error ? vault->error : curl_easy_strerror(result));

    long http_status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &http_status);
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

bool km_vault_is_keymill(km_vault *vault) {
    KM_AUTO(km_arena) arena = {0};
    const km_json *reply = NULL;
    return call(vault, "sys/seal-status", (km_span){0}, &arena, &reply).code == KM_OK &&
           km_span_is(km_json_string(km_json_get(reply, "type")), "keymill");
}
