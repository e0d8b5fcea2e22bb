#include "common/net/http/http_client.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <pthread.h>
#include <stdlib.h>

#include <openssl/ssl.h>

#include "common/net/tls/system_authorities.h"

enum { CONNECT_TIMEOUT_SECONDS = 10, DEFAULT_TIMEOUT_SECONDS = 30, CANCEL_CHECK_MS = 100 };

struct km_http_client {
    CURL *curl;
    CURLM *multi; // curl_easy_perform would notice a cancellation only once a second.
    struct curl_slist *headers;
    size_t max_reply_bytes;
    const atomic_bool *cancel;
    bool has_own_authorities;
    X509_STORE *system_authorities; // NULL until the first HTTPS call, and while libcurl reads them itself.

    // Of the call in progress.
    km_buffer *reply;
    size_t room_bytes;
    char error[CURL_ERROR_SIZE];
};

// curl_easy_init would do this itself, but before libcurl 7.84 not safely on several threads at once. A failure shows
// there.
static void start_libcurl(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static bool is_loopback(const char *host) {
    struct in_addr v4;
    if (inet_pton(AF_INET, host, &v4) == 1)
        return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
    return strcmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0;
}

static KM_RESULT check_url(const char *text, bool *loopback) {
    CURLU *url = curl_url();
    char *host = NULL;
    CURLUcode code = url ? curl_url_set(url, CURLUPART_URL, text, CURLU_DISALLOW_USER) : CURLUE_OUT_OF_MEMORY;
    bool parsed = code == CURLUE_OK && curl_url_get(url, CURLUPART_HOST, &host, 0) == CURLUE_OK;
    *loopback = parsed && is_loopback(host);
    curl_free(host);
    curl_url_cleanup(url);

    if (code == CURLUE_USER_NOT_ALLOWED)
        return km_fail(KM_INVALID, "a URL may not hold a user name or a password");
    bool is_plain = km_span_starts_with(km_span_of(text), "http://");
    if (!parsed || !(is_plain || km_span_starts_with(km_span_of(text), "https://")))
        return km_fail(KM_INVALID, "'%.100s' is not a URL of the form https://HOST[:PORT][/PATH]", text);
    if (is_plain && !*loopback)
        return km_fail(KM_INVALID, "calls to %.100s would cross the network in the clear; use https://", text);
    return KM_SUCCESS;
}

km_status km_http_client_check_url(const char *url) {
    bool loopback = false;
    return check_url(url, &loopback);
}

static size_t keep_reply(char *bytes, size_t size, size_t count, void *context) {
    km_http_client *client = context;
    size_t len = size * count;
    if (len > client->room_bytes)
        return 0;
    client->room_bytes -= len;
    km_buffer_append(client->reply, (km_span){(const uint8_t *)bytes, len});
    return len;
}

static KM_RESULT set_authorities(km_http_client *client, const km_http_client_config *config) {
    CURL *curl = client->curl;
    CURLcode code = CURLE_OK;
    if (config->ca_pem && *config->ca_pem) {
        struct curl_blob pem = {(void *)config->ca_pem, strlen(config->ca_pem), CURL_BLOB_COPY};
        curl_easy_setopt(curl, CURLOPT_CAINFO, NULL);
        code = curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &pem);
    } else if (config->ca_file) {
        code = curl_easy_setopt(curl, CURLOPT_CAINFO, config->ca_file);
    } else {
        return KM_SUCCESS;
    }
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    client->has_own_authorities = true;
    if (code != CURLE_OK)
        return km_fail(KM_INTERNAL, "libcurl did not take the certificate authority: %s", curl_easy_strerror(code));
    return KM_SUCCESS;
}

#if CURL_AT_LEAST_VERSION(7, 84, 0)
// This is not the context's ordinary store, because libcurl changes that one's settings for each connection.
static CURLcode verify_with(CURL *curl, void *tls, void *store) {
    (void)curl;
    return SSL_CTX_set1_verify_cert_store(tls, store) == 1 ? CURLE_OK : CURLE_OUT_OF_MEMORY;
}

// Otherwise libcurl parses the system's bundle for each connection, which a caller without a token can make a
// coordinator open. If anything fails here, libcurl is left to do that, and to report the cause.
static void share_system_authorities(km_http_client *client) {
    CURL *curl = client->curl;
    char *bundle = NULL, *folder = NULL;
    curl_easy_getinfo(curl, CURLINFO_CAINFO, &bundle);
    curl_easy_getinfo(curl, CURLINFO_CAPATH, &folder);
    if (!bundle || !km_span_starts_with(km_span_of(curl_version_info(CURLVERSION_NOW)->ssl_version), "OpenSSL/3."))
        return;

    client->system_authorities = km_system_authorities(bundle, folder);
    if (!client->system_authorities || curl_easy_setopt(curl, CURLOPT_SSL_CTX_FUNCTION, verify_with) != CURLE_OK)
        return;
    curl_easy_setopt(curl, CURLOPT_SSL_CTX_DATA, client->system_authorities);
    curl_easy_setopt(curl, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
}
#else
// This libcurl does not say where the system's authorities are, so it reads them itself.
static void share_system_authorities(km_http_client *client) {
    (void)client;
}
#endif

km_status km_http_client_open(const km_http_client_config *config, km_http_client **out) {
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_libcurl);

    KM_AUTO_PTR(km_http_client) client = KM_NEW(km_http_client);
    client->max_reply_bytes = config->max_reply_bytes ? config->max_reply_bytes : KM_MIB(1);
    client->cancel = config->cancel;
    CURL *curl = curl_easy_init();
    client->curl = curl;
    client->multi = curl_multi_init();
    if (!curl || !client->multi)
        return km_fail(KM_INTERNAL, "libcurl did not start");

    long timeout_seconds = config->timeout_seconds ? config->timeout_seconds : DEFAULT_TIMEOUT_SECONDS;
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "keymill/" KM_VERSION);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->error);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, client);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, timeout_seconds);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    // Otherwise a call that has timed out or was cancelled still waits for a name server that does not answer.
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
#endif
    curl_easy_setopt(curl, CURLOPT_SSLCERT, config->cert_file);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, config->key_file);
    KM_TRY(set_authorities(client, config));
    *out = client;
    client = NULL;
    return KM_SUCCESS;
}

void km_http_client_free(km_http_client **client) {
    if (!*client)
        return;
    curl_easy_cleanup((*client)->curl);
    curl_multi_cleanup((*client)->multi);
    X509_STORE_free((*client)->system_authorities);
    for (struct curl_slist *header = (*client)->headers; header; header = header->next)
        km_wipe(header->data, strlen(header->data));
    curl_slist_free_all((*client)->headers);
    free(*client);
    *client = NULL;
}

km_status km_http_client_add_header(km_http_client *client, const char *name, km_span value) {
    for (size_t i = 0; i < value.len; i++)
        if (value.data[i] < ' ' || value.data[i] >= 0x7f)
            return km_fail(KM_INVALID, "the value for %s holds a character that is not printable", name);

    KM_AUTO(km_buffer) line = {0};
    km_buffer_printf(&line, "%s: ", name);
    km_buffer_append(&line, value);
    client->headers = curl_slist_append(client->headers, km_buffer_text(&line));
    if (!client->headers)
        km_panic("out of memory");
    curl_easy_setopt(client->curl, CURLOPT_HTTPHEADER, client->headers);
    return KM_SUCCESS;
}

static CURLcode run_transfer(km_http_client *client) {
    for (;;) {
        if (client->cancel && atomic_load(client->cancel))
            return CURLE_ABORTED_BY_CALLBACK;
        int count = 0;
        if (curl_multi_perform(client->multi, &count) != CURLM_OK)
            return CURLE_FAILED_INIT;
        const CURLMsg *done = curl_multi_info_read(client->multi, &count);
        if (done)
            return done->data.result;
        if (curl_multi_poll(client->multi, NULL, 0, CANCEL_CHECK_MS, NULL) != CURLM_OK)
            return CURLE_FAILED_INIT;
    }
}

static KM_RESULT call(km_http_client *client, const char *url, km_buffer *reply, long *http_status) {
    bool loopback = false;
    KM_TRY(check_url(url, &loopback));
    if (!client->has_own_authorities && !client->system_authorities && km_span_starts_with(km_span_of(url), "https:"))
        share_system_authorities(client);
    curl_easy_setopt(client->curl, CURLOPT_URL, url);
    // A proxy from the environment could read and change plain HTTP.
    curl_easy_setopt(client->curl, CURLOPT_PROXY, loopback ? "" : NULL);
    client->reply = reply;
    client->room_bytes = client->max_reply_bytes;
    client->error[0] = '\0';

    CURLcode result = CURLE_FAILED_INIT;
    if (curl_multi_add_handle(client->multi, client->curl) == CURLM_OK)
        result = run_transfer(client);
    curl_multi_remove_handle(client->multi, client->curl);
    if (result == CURLE_WRITE_ERROR)
        return km_fail(KM_OUT_OF_RANGE, "the reply is larger than %zu bytes", client->max_reply_bytes);
    if (result != CURLE_OK)
        return km_fail(result == CURLE_PEER_FAILED_VERIFICATION ? KM_PRECONDITION : KM_UNAVAILABLE, "%s",
                       *client->error ? client->error : curl_easy_strerror(result));
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, http_status);
    return KM_SUCCESS;
}

km_status km_http_client_get(km_http_client *client, const char *url, km_buffer *reply, long *http_status) {
    curl_easy_setopt(client->curl, CURLOPT_HTTPGET, 1L);
    return call(client, url, reply, http_status);
}

km_status km_http_client_post(km_http_client *client, const char *url, km_span body, km_buffer *reply,
                              long *http_status) {
    curl_easy_setopt(client->curl, CURLOPT_POSTFIELDSIZE, (long)body.len);
    // With NULL, libcurl would read the body from standard input.
    curl_easy_setopt(client->curl, CURLOPT_POSTFIELDS, body.len > 0 ? (const char *)body.data : "");
    return call(client, url, reply, http_status);
}
