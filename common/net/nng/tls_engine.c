// nng calls a connection's operations under that connection's lock, on any of its threads.
#include "common/net/nng/tls_engine.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include <nng/supplemental/tls/engine.h>
#include <openssl/err.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/net/nng/handshake_budget.h"
#include "common/net/nng/pending_limits.h"

#define ENGINE_NAME "keymill-openssl"
// OpenSSL would decode 100 KiB of a stranger's certificates, which takes it 50 ms.
enum { MAX_CHAIN_BYTES = 16 << 10 };

struct nng_tls_engine_config {
    const nng_tls_config *owner; // NULL in the defaults that nng makes for each listener and dialer.
    km_tls *tls;
    char *server_name;
    km_status failure;
    nng_tls_engine_config *prev, *next;
};

struct nng_tls_engine_conn {
    SSL *ssl;
    nng_tls_engine_config *config;
    time_t peer_expires; // 0 without a certificate.
    bool received_data;

    bool is_pending; // A listener's connection that has not been admitted. Only it uses the two fields below.
    char host[INET6_ADDRSTRLEN];
    km_pending_meter meter;
};

static BIO_METHOD *bio_method;
static pthread_mutex_t configs_lock = PTHREAD_MUTEX_INITIALIZER; // For the list, and each failure.
static nng_tls_engine_config *configs;
// These carry arguments that nng cannot pass on. That works because it calls the engine on the thread that called it.
static __thread nng_tls_engine_config *config_just_made;
static __thread km_peer *peer_to_describe;
static __thread bool is_admitting;

// One for the process, as nng's thread is.
static pthread_mutex_t budget_lock = PTHREAD_MUTEX_INITIALIZER;
static km_handshake_budget budget;

static int bio_result(BIO *bio, int error, int direction) {
    BIO_clear_retry_flags(bio);
    if (error == NNG_EAGAIN)
        BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
    return error == 0;
}

static int bio_write(BIO *bio, const char *data, size_t len, size_t *written) {
    int error = nng_tls_engine_send(BIO_get_data(bio), (const uint8_t *)data, &len);
    *written = error ? 0 : len;
    return bio_result(bio, error, BIO_FLAGS_WRITE);
}

static int bio_read(BIO *bio, char *data, size_t len, size_t *got) {
    int error = nng_tls_engine_recv(BIO_get_data(bio), (uint8_t *)data, &len);
    *got = error ? 0 : len;
    return bio_result(bio, error, BIO_FLAGS_READ);
}

static long bio_control(BIO *bio, int command, long number, void *pointer) {
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void set_failure(nng_tls_engine_config *config, km_status failure) {
    pthread_mutex_lock(&configs_lock);
    config->failure = failure;
    pthread_mutex_unlock(&configs_lock);
}

static KM_RESULT explain_failure(const nng_tls_engine_conn *conn) {
    long verify_result = SSL_get_verify_result(conn->ssl);
    int reason = ERR_GET_REASON(ERR_peek_error());
    const char *reason_text = ERR_reason_error_string(ERR_peek_error());
    if (verify_result == X509_V_ERR_HOSTNAME_MISMATCH || verify_result == X509_V_ERR_IP_ADDRESS_MISMATCH)
        return km_fail(KM_UNAVAILABLE, "its certificate is not for the name '%.64s'", conn->config->server_name);
    if (verify_result != X509_V_OK)
        return km_fail(KM_UNAVAILABLE, "its certificate is not trusted (%s); check the CA file",
                       X509_verify_cert_error_string(verify_result));
    if (reason == SSL_R_WRONG_VERSION_NUMBER)
        return km_fail(KM_UNAVAILABLE, "it does not speak TLS");
    if (reason >= SSL_AD_REASON_OFFSET && reason_text &&
        (strstr(reason_text, "certificate") || strstr(reason_text, "unknown ca")))
        return km_fail(KM_UNAVAILABLE, "it refused our certificate (%s)", reason_text);
    return reason_text ? km_fail(KM_UNAVAILABLE, "TLS failed (%s)", reason_text) : KM_SUCCESS;
}

// Translates OpenSSL's result. It never gives NNG_ECLOSED, which would stop a listener or dialer for good.
static int nng_error_of(nng_tls_engine_conn *conn, int result) {
    if (result == 1)
        return 0;
    int error = SSL_get_error(conn->ssl, result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return NNG_EAGAIN;
    km_status failure = conn->received_data ? KM_SUCCESS : explain_failure(conn);
    if (failure.code != KM_OK)
        set_failure(conn->config, failure);
    ERR_clear_error();
    return NNG_ECONNRESET;
}

static void start_pending(nng_tls_engine_conn *conn, void *stream) {
    conn->is_pending = true;
    SSL_set_max_cert_list(conn->ssl, MAX_CHAIN_BYTES);

    // The engine's interface has no call for the address. In every nng 1.x, the handle that it gives is the nng_stream.
    nng_sockaddr from = {.s_family = NNG_AF_UNSPEC};
    nng_stream_get_addr(stream, NNG_OPT_REMADDR, &from);
    if (from.s_family == NNG_AF_INET)
        inet_ntop(AF_INET, &from.s_in.sa_addr, conn->host, sizeof conn->host);
    else if (from.s_family == NNG_AF_INET6)
        inet_ntop(AF_INET6, from.s_in6.sa_addr, conn->host, sizeof conn->host);
}

static int cut_off(const nng_tls_engine_conn *conn, km_pending_verdict verdict) {
    km_pending_report(conn->host, verdict);
    return NNG_ECONNRESET;
}

static km_handshake_stage stage_of(const nng_tls_engine_conn *conn) {
    if (SSL_is_init_finished(conn->ssl))
        return KM_HANDSHAKE_VERIFIED;
    return BIO_number_written(SSL_get_wbio(conn->ssl)) > 0 ? KM_HANDSHAKE_ANSWERED : KM_HANDSHAKE_NEW;
}

typedef int reading_step(nng_tls_engine_conn *conn, uint8_t *data, size_t *len);

// Runs a step that reads from a pending peer, within the limits on CPU time and bytes. An engine cannot ask nng to call
// it again later, so a step that cannot be afforded ends the connection, and a worker then dials again.
static int run_pending(nng_tls_engine_conn *conn, reading_step *step, uint8_t *data, size_t *len) {
    pthread_mutex_lock(&budget_lock);
    bool allowed = km_handshake_budget_allows(&budget, km_span_of(conn->host), stage_of(conn), km_now_us());
    pthread_mutex_unlock(&budget_lock);
    if (!allowed)
        return cut_off(conn, KM_PENDING_NO_CPU_TIME);

    int64_t began_us = km_clock_us(CLOCK_THREAD_CPUTIME_ID);
    int error = step(conn, data, len);
    int64_t cpu_us = km_clock_us(CLOCK_THREAD_CPUTIME_ID) - began_us;
    pthread_mutex_lock(&budget_lock);
    km_handshake_budget_charge(&budget, km_span_of(conn->host), cpu_us, km_now_us());
    pthread_mutex_unlock(&budget_lock);

    if (BIO_number_read(SSL_get_rbio(conn->ssl)) > KM_MAX_PENDING_BYTES)
        return cut_off(conn, KM_PENDING_TOO_MANY_BYTES);
    if (error)
        return error;
    km_pending_verdict verdict = km_pending_meter_add(&conn->meter, (km_span){data, *len});
    return verdict == KM_PENDING_OK ? 0 : cut_off(conn, verdict);
}

static int conn_init(nng_tls_engine_conn *conn, void *stream, nng_tls_engine_config *config) {
    if (!config->tls)
        return NNG_ENOTSUP;
    conn->config = config;
    km_status status = km_tls_new_connection(config->tls, config->server_name, &conn->ssl);
    if (status.code != KM_OK) {
        set_failure(config, status);
        return NNG_ECRYPTO;
    }
    BIO *bio = BIO_new(bio_method);
    if (!bio)
        return NNG_ENOMEM;
    BIO_set_data(bio, stream);
    BIO_set_init(bio, 1);
    SSL_set_bio(conn->ssl, bio, bio);
    if (SSL_is_server(conn->ssl))
        start_pending(conn, stream);
    return 0;
}

static void conn_fini(nng_tls_engine_conn *conn) {
    SSL_free(conn->ssl);
}

// Messages carry their lengths, so no close_notify is needed to tell a whole one from a cut one.
static void conn_close(nng_tls_engine_conn *conn) {
    (void)conn;
}

static int shake_hands(nng_tls_engine_conn *conn) {
    ERR_clear_error();
    return nng_error_of(conn, SSL_do_handshake(conn->ssl));
}

// It gives no data.
static int shake_hands_as_server(nng_tls_engine_conn *conn, uint8_t *data, size_t *data_len) {
    (void)data;
    *data_len = 0;
    int error = shake_hands(conn);
    if (error)
        return error;

    // Before 1.6, nng stops listening for good if a peer resets between nng's greeting and the peer's. So a server's
    // handshake is complete only when the peer's greeting has arrived.
    uint8_t greeting[KM_NNG_GREETING_BYTES];
    size_t len = 0;
    error = nng_error_of(conn, SSL_peek_ex(conn->ssl, greeting, sizeof greeting, &len));
    if (error || len < sizeof greeting)
        return error ? error : NNG_ECONNRESET;

    conn->peer_expires = km_tls_peer_expiry(conn->ssl);
    return 0;
}

static int conn_handshake(nng_tls_engine_conn *conn) {
    return conn->is_pending ? run_pending(conn, shake_hands_as_server, NULL, &(size_t){0}) : shake_hands(conn);
}

static int read_data(nng_tls_engine_conn *conn, uint8_t *data, size_t *len) {
    // A connection proves an identity no longer than its certificate does.
    if (conn->peer_expires && time(NULL) > conn->peer_expires)
        return NNG_ECONNRESET;
    ERR_clear_error();
    int error = nng_error_of(conn, SSL_read_ex(conn->ssl, data, *len, len));
    if (!error && !conn->received_data) {
        conn->received_data = true;
        set_failure(conn->config, KM_SUCCESS);
    }
    return error;
}

static int conn_receive(nng_tls_engine_conn *conn, uint8_t *data, size_t *len) {
    return conn->is_pending ? run_pending(conn, read_data, data, len) : read_data(conn, data, len);
}

static int conn_send(nng_tls_engine_conn *conn, const uint8_t *data, size_t *len) {
    ERR_clear_error();
    return nng_error_of(conn, SSL_write_ex(conn->ssl, data, *len, len));
}

static bool conn_verified(nng_tls_engine_conn *conn) {
    if (is_admitting)
        conn->is_pending = false;

    const X509 *certificate = SSL_get0_peer_certificate(conn->ssl);
    if (!certificate || SSL_get_verify_result(conn->ssl) != X509_V_OK)
        return false;
    if (!peer_to_describe)
        return true;
    return km_certificate_fingerprint(certificate, peer_to_describe->fingerprint).code == KM_OK;
}

static int config_init(nng_tls_engine_config *config, nng_tls_mode mode) {
    (void)mode;
    config_just_made = config;
    return 0;
}

static void config_fini(nng_tls_engine_config *config) {
    pthread_mutex_lock(&configs_lock);
    if (config->owner)
        DL_DELETE(configs, config);
    pthread_mutex_unlock(&configs_lock);
    km_tls_free(&config->tls);
    free(config->server_name);
}

// nng sets these two on its defaults, which never carry a connection.
static int config_server(nng_tls_engine_config *config, const char *name) {
    (void)config, (void)name;
    return 0;
}

static int config_auth(nng_tls_engine_config *config, nng_tls_auth_mode mode) {
    (void)config, (void)mode;
    return 0;
}

// nng requires these three, but calls them only for options that Keymill never sets.
static int config_ca_chain(nng_tls_engine_config *config, const char *chain, const char *revoked) {
    (void)config, (void)chain, (void)revoked;
    return NNG_ENOTSUP;
}

static int config_own_cert(nng_tls_engine_config *config, const char *cert, const char *key, const char *passphrase) {
    (void)config, (void)cert, (void)key, (void)passphrase;
    return NNG_ENOTSUP;
}

static int config_version(nng_tls_engine_config *config, nng_tls_version lowest, nng_tls_version highest) {
    (void)config, (void)lowest, (void)highest;
    return NNG_ENOTSUP;
}

static void register_engine(void) {
    static nng_tls_engine_conn_ops conn_ops = {.size = sizeof(nng_tls_engine_conn),
                                               .init = conn_init,
                                               .fini = conn_fini,
                                               .close = conn_close,
                                               .handshake = conn_handshake,
                                               .recv = conn_receive,
                                               .send = conn_send,
                                               .verified = conn_verified};
    static nng_tls_engine_config_ops config_ops = {.size = sizeof(nng_tls_engine_config),
                                                   .init = config_init,
                                                   .fini = config_fini,
                                                   .server = config_server,
                                                   .auth = config_auth,
                                                   .ca_chain = config_ca_chain,
                                                   .own_cert = config_own_cert,
                                                   .version = config_version};
    static const nng_tls_engine engine = {.version = NNG_TLS_ENGINE_VERSION,
                                          .config_ops = &config_ops,
                                          .conn_ops = &conn_ops,
                                          .name = ENGINE_NAME,
                                          .description = OPENSSL_VERSION_TEXT};
    bio_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "nng");
    if (bio_method && BIO_meth_set_write_ex(bio_method, bio_write) && BIO_meth_set_read_ex(bio_method, bio_read) &&
        BIO_meth_set_ctrl(bio_method, bio_control))
        nng_tls_engine_register(&engine);
}

km_status km_tls_engine_config(km_tls *tls, const char *server_name, nng_tls_config **out) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_engine);
    if (strcmp(nng_tls_engine_name(), ENGINE_NAME) != 0)
        return km_fail(KM_UNSUPPORTED, "nng %s does not take OpenSSL as its TLS engine; it must be built with TLS",
                       nng_version());
    int error = nng_tls_config_alloc(out, server_name ? NNG_TLS_MODE_CLIENT : NNG_TLS_MODE_SERVER);
    if (error)
        return km_fail(KM_INTERNAL, "nng could not set up TLS: %s", nng_strerror(error));
    nng_tls_engine_config *config = config_just_made;
    config->owner = *out;
    config->tls = km_tls_hold(tls);
    config->server_name = km_text_copy(km_span_of(server_name));
    pthread_mutex_lock(&configs_lock);
    DL_APPEND(configs, config);
    pthread_mutex_unlock(&configs_lock);
    return KM_SUCCESS;
}

km_status km_tls_engine_failure(const nng_tls_config *config) {
    nng_tls_engine_config *found = NULL;
    pthread_mutex_lock(&configs_lock);
    DL_SEARCH_SCALAR(configs, found, owner, config);
    km_status failure = found ? found->failure : KM_SUCCESS;
    pthread_mutex_unlock(&configs_lock);
    return failure;
}

void km_tls_engine_describe_peer(nng_pipe pipe, km_peer *out) {
    bool verified = false;
    peer_to_describe = out;
    if (nng_pipe_get_bool(pipe, NNG_OPT_TLS_VERIFIED, &verified) != 0 || !verified)
        out->fingerprint[0] = '\0';
    peer_to_describe = NULL;
}

void km_tls_engine_admit(nng_pipe pipe) {
    is_admitting = true;
    nng_pipe_get_bool(pipe, NNG_OPT_TLS_VERIFIED, &(bool){false});
    is_admitting = false;
}
