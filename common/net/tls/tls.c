#include "common/net/tls/tls.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include <openssl/x509v3.h>

#include "common/base/clock.h"
#include "common/base/fallible.h"
#include "common/base/log.h"
#include "common/net/tls/certificate.h"
#include "common/system/file_stamp.h"

enum { CERT, KEY, CA, FILES };

struct km_tls {
    atomic_uint references;
    km_tls_role role;
    bool quiet, allows_tls_1_2;
    char *paths[FILES];   // NULL if not given.
    km_buffer alpn;       // As on the wire.
    pthread_mutex_t lock; // Guards the two fields below. Each SSL keeps its own reference to the context it came from.
    SSL_CTX *context;
    km_file_stamp stamps[FILES]; // Of the files as they were last tried.
};

static KM_RESULT use_certificate(const km_tls *tls, SSL_CTX *context) {
    KM_AUTO_PTR(km_certificates) chain = NULL;
    KM_TRY(km_certificates_read(tls->paths[CERT], &chain));
    EVP_PKEY *key = NULL;
    KM_TRY(km_certificate_read_key(tls->paths[KEY], sk_X509_value(chain, 0), &key));
    X509 *own = sk_X509_shift(chain);
    bool used = SSL_CTX_use_cert_and_key(context, own, key, chain, 1) == 1;
    X509_free(own);
    EVP_PKEY_free(key);
    return used ? KM_SUCCESS : km_fail_openssl("use the TLS certificate");
}

static KM_RESULT trust_authorities(const km_tls *tls, SSL_CTX *context) {
    KM_AUTO_PTR(km_certificates) authorities = NULL;
    KM_TRY(km_certificates_read(tls->paths[CA], &authorities));
    X509_STORE *store = SSL_CTX_get_cert_store(context);
    for (int i = 0; i < sk_X509_num(authorities); i++)
        if (!X509_STORE_add_cert(store, sk_X509_value(authorities, i)))
            return km_fail_openssl("trust a certificate authority");
    // A role's authority may be an intermediate one. Trusting its root instead would admit the other roles too.
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    return KM_SUCCESS;
}

static int choose_protocol(SSL *ssl, const uint8_t **out, uint8_t *out_len, const uint8_t *offered, unsigned len,
                           void *argument) {
    (void)ssl;
    const km_buffer *ours = argument;
    int result = SSL_select_next_proto((uint8_t **)out, out_len, ours->data, (unsigned)ours->len, offered, len);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

// What remains of TLS 1.2 has the properties of 1.3: forward secrecy, authenticated encryption and one handshake.
static bool allow_tls_1_2(SSL_CTX *context) {
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_NO_COMPRESSION);
    return SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) &&
           SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20:!PSK:@SECLEVEL=2");
}

static KM_RESULT configure(km_tls *tls, SSL_CTX *context) {
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION))
        return km_fail_openssl("set up TLS 1.3");
    if (tls->allows_tls_1_2 && !allow_tls_1_2(context))
        return km_fail_openssl("set up TLS 1.2");
    // Without resumption, each connection proves its certificate against the authorities of the moment.
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(context, SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_set_mode(context,
                     SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_NO_AUTO_CHAIN);

    if (tls->paths[CERT])
        KM_TRY(use_certificate(tls, context));
    if (tls->paths[CA])
        KM_TRY(trust_authorities(tls, context));
    else if (tls->role == KM_TLS_CLIENT && !SSL_CTX_set_default_verify_paths(context))
        return km_fail_openssl("read the system's certificate authorities");
    if (tls->paths[CA] || tls->role == KM_TLS_CLIENT)
        SSL_CTX_set_verify(
            context, SSL_VERIFY_PEER | (tls->role == KM_TLS_MUTUAL_SERVER ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0), NULL);

    if (tls->alpn.len > 0 && tls->role != KM_TLS_CLIENT)
        SSL_CTX_set_alpn_select_cb(context, choose_protocol, &tls->alpn);
    else if (tls->alpn.len > 0 && SSL_CTX_set_alpn_protos(context, tls->alpn.data, (unsigned)tls->alpn.len) != 0)
        return km_fail_openssl("offer protocols");
    return KM_SUCCESS;
}

static KM_RESULT load(km_tls *tls) {
    SSL_CTX *context = SSL_CTX_new(tls->role == KM_TLS_CLIENT ? TLS_client_method() : TLS_server_method());
    km_status status = configure(tls, context);
    if (status.code != KM_OK) {
        SSL_CTX_free(context);
        return status;
    }
    SSL_CTX_free(tls->context);
    tls->context = context;
    return KM_SUCCESS;
}

// It looks at every file, so that all the stamps are brought up to date.
static bool files_changed(km_tls *tls) {
    bool changed = false;
    for (size_t i = 0; i < FILES; i++)
        if (tls->paths[i] && km_file_changed(tls->paths[i], &tls->stamps[i]))
            changed = true;
    return changed;
}

km_status km_tls_open(const km_tls_config *config, km_tls **out) {
    if (!config->cert_file != !config->key_file)
        return km_fail(KM_INVALID, "a TLS certificate and its key go together; give both files");
    if (config->role != KM_TLS_CLIENT && !config->cert_file)
        return km_fail(KM_INVALID, "serving TLS needs a certificate and its key; 'kmsctl pki' makes them");
    if (config->role == KM_TLS_MUTUAL_SERVER && !config->ca_file)
        return km_fail(KM_INVALID, "mutual TLS needs the authority that signs the peers' certificates");

    KM_AUTO_PTR(km_tls) tls = malloc(sizeof *tls);
    if (!tls)
        return KM_OUT_OF_MEMORY;
    *tls = (km_tls){.references = 1,
                    .role = config->role,
                    .quiet = config->quiet,
                    .allows_tls_1_2 = config->allows_tls_1_2,
                    .lock = PTHREAD_MUTEX_INITIALIZER};
    const char *paths[FILES] = {config->cert_file, config->key_file, config->ca_file};
    for (size_t i = 0; i < FILES; i++)
        KM_TRY(km_text_try_copy(paths[i], &tls->paths[i]));
    for (const char *const *name = config->alpn; name && *name; name++) {
        km_buffer_append_byte(&tls->alpn, (uint8_t)strlen(*name));
        km_buffer_append_text(&tls->alpn, *name);
    }

    files_changed(tls); // Takes the first stamps.
    KM_TRY(load(tls));
    *out = tls;
    tls = NULL;
    return KM_SUCCESS;
}

// A renewal replaces the files one by one, so a set that does not load leaves the old one in use.
static void reload(km_tls *tls) {
    km_status status = load(tls);
    if (tls->quiet)
        return;
    if (status.code == KM_OK)
        km_log(KM_LOG_INFO, "reloaded the TLS files");
    else
        km_log(KM_LOG_WARNING, "the changed TLS files do not load; the old ones stay in use", "error", status.message);
}

static bool expect_name(SSL *ssl, const char *name) {
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name))
        return true;
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    return SSL_set1_host(ssl, name) && SSL_set_tlsext_host_name(ssl, name);
}

km_status km_tls_new_connection(km_tls *tls, const char *server_name, SSL **out) {
    bool is_client = tls->role == KM_TLS_CLIENT;
    if (is_client && (!server_name || !*server_name))
        return km_fail(KM_INVALID, "a TLS client needs the name to check the server against");
    pthread_mutex_lock(&tls->lock);
    if (files_changed(tls))
        reload(tls);
    SSL *ssl = SSL_new(tls->context);
    pthread_mutex_unlock(&tls->lock);
    if (!ssl || (is_client && !expect_name(ssl, server_name))) {
        SSL_free(ssl);
        return km_fail_openssl("start a TLS connection");
    }
    if (is_client)
        SSL_set_connect_state(ssl);
    else
        SSL_set_accept_state(ssl);
    *out = ssl;
    return KM_SUCCESS;
}

km_status km_tls_check_dates(km_tls *tls, const char *peers, const char *option) {
    pthread_mutex_lock(&tls->lock);
    if (files_changed(tls))
        reload(tls);
    const X509 *own = SSL_CTX_get0_certificate(tls->context);
    int timeframe = own ? X509_cmp_timeframe(NULL, X509_get0_notBefore(own), X509_get0_notAfter(own)) : 0;
    pthread_mutex_unlock(&tls->lock);
    if (timeframe == 0)
        return KM_SUCCESS;
    return km_fail(KM_UNAVAILABLE, "its TLS certificate %s, so no %s can connect over TLS; %s the file of %s",
                   timeframe > 0 ? "has expired" : "is not valid yet", peers,
                   timeframe > 0 ? "renew" : "check the clock and", option);
}

void km_tls_peer_identity(const SSL *ssl, char out[KM_IDENTITY_SIZE]) {
    const X509 *peer = SSL_get_verify_result(ssl) == X509_V_OK ? SSL_get0_peer_certificate(ssl) : NULL;
    out[0] = '\0';
    if (peer)
        km_certificate_names(peer, out);
}

time_t km_tls_peer_expiry(const SSL *ssl) {
    const X509 *peer = SSL_get0_peer_certificate(ssl);
    struct tm expiry;
    return peer && ASN1_TIME_to_tm(X509_get0_notAfter(peer), &expiry) ? timegm(&expiry) : 0;
}

km_tls *km_tls_hold(km_tls *tls) {
    tls->references++;
    return tls;
}

void km_tls_free(km_tls **tls) {
    km_tls *self = *tls;
    *tls = NULL;
    if (!self || --self->references > 0)
        return;
    for (size_t i = 0; i < FILES; i++)
        free(self->paths[i]);
    km_buffer_free(&self->alpn);
    SSL_CTX_free(self->context);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

void km_tls_free_last(km_tls **tls) {
    enum { MAX_WAIT_MS = 500, PAUSE_US = 200 };
    int64_t deadline_us = km_now_us() + MAX_WAIT_MS * KM_US_PER_MS;
    while (*tls && (*tls)->references > 1 && km_now_us() < deadline_us)
        usleep(PAUSE_US);
    km_tls_free(tls);
}
