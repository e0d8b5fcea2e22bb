#include "client/lib/transport.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <sys/un.h>
#include <unistd.h>

#include <openssl/err.h>

#include "client/lib/host_process.h"
#include "client/lib/unreachable.h"

// A Unix socket's buffer holds 208 KiB and, unlike TCP's, never grows. The kernel caps this at net.core.wmem_max.
enum { UNIX_SEND_BUFFER_BYTES = 2 << 20 };
// OpenSSL reads ahead by this much, and so takes a record's header and body in one system call.
enum { TLS_READ_BYTES = 64 << 10 };

// ---- The socket

typedef union {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
    struct sockaddr_un local;
} socket_address;

// Returns the length of the address, or 0 if the host is not numeric.
static socklen_t to_socket_address(const km_link_url *url, socket_address *out) {
    if (url->scheme == KM_LINK_IPC) {
        out->local = (struct sockaddr_un){.sun_family = AF_UNIX};
        bool fits = km_span_to_text(km_span_of(url->host), out->local.sun_path, sizeof out->local.sun_path);
        return fits ? sizeof out->local : 0;
    }
    out->ipv4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(url->port)};
    if (inet_pton(AF_INET, url->host, &out->ipv4.sin_addr) == 1)
        return sizeof out->ipv4;
    out->ipv6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(url->port)};
    return inet_pton(AF_INET6, url->host, &out->ipv6.sin6_addr) == 1 ? sizeof out->ipv6 : 0;
}

km_status km_transport_no_answer(const km_transport *transport) {
    return km_fail(KM_UNAVAILABLE, KM_NOTHING_ANSWERS "%s",
                   transport->scheme == KM_LINK_TCP ? ", or it wants tls+tcp://" : "");
}

static KM_RESULT connect_failure(const km_transport *transport, int error) {
    if (error == ECONNREFUSED || error == ECONNRESET || error == EPIPE)
        return km_transport_no_answer(transport);
    errno = error;
    return km_fail(KM_UNAVAILABLE, "%m");
}

km_status km_transport_connect(km_transport *transport, const km_link_url *address) {
    socket_address peer;
    socklen_t len = to_socket_address(address, &peer);
    if (len == 0)
        return km_fail(KM_UNAVAILABLE, "its address cannot be used");
    transport->scheme = address->scheme;
    transport->fd = socket(peer.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (transport->fd < 0)
        return connect_failure(transport, errno);

    if (address->scheme == KM_LINK_IPC)
        setsockopt(transport->fd, SOL_SOCKET, SO_SNDBUF, &(int){UNIX_SEND_BUFFER_BYTES}, sizeof(int));
    else
        setsockopt(transport->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(transport->fd, &peer.any, len) != 0 && errno != EINPROGRESS)
        return connect_failure(transport, errno);
    return KM_SUCCESS;
}

// The poller reports the socket again if more is waiting, which saves the read that would find nothing.
static size_t read_socket(km_transport *transport, void *room, size_t room_bytes) {
    if (!transport->readable)
        return 0;
    transport->readable = false;
    ssize_t got = recv(transport->fd, room, room_bytes, 0);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        transport->read_failed = true;
    return (size_t)KM_MAX(got, 0);
}

static size_t write_socket(km_transport *transport, const void *data, size_t len) {
    if (transport->write_failed)
        return len;
    if (transport->write_blocked)
        return 0;
    ssize_t sent = send(transport->fd, data, len, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) {
        transport->write_failed = true;
        return len;
    }
    transport->write_blocked = sent < (ssize_t)len;
    return (size_t)KM_MAX(sent, 0);
}

// ---- TLS

static ssize_t read_for_openssl(km_tls_io *io, void *room, size_t room_bytes) {
    km_transport *transport = KM_CONTAINER(io, km_transport, tls_io);
    size_t got = read_socket(transport, room, room_bytes);
    return got == 0 && transport->read_failed ? -1 : (ssize_t)got;
}

static ssize_t write_for_openssl(km_tls_io *io, const void *data, size_t len) {
    return (ssize_t)write_socket(KM_CONTAINER(io, km_transport, tls_io), data, len);
}

static KM_RESULT start_tls(km_transport *transport, km_tls *tls) {
    if (km_host_is_exiting())
        return KM_HOST_IS_EXITING;
    KM_TRY(km_tls_new_connection(tls, transport->server_name, &transport->ssl));
    SSL_set_read_ahead(transport->ssl, 1);
    SSL_set_default_read_buffer_len(transport->ssl, TLS_READ_BYTES);

    transport->tls_io = (km_tls_io){.read = read_for_openssl, .write = write_for_openssl};
    if (!km_tls_io_attach(&transport->tls_io, transport->ssl))
        return km_fail_openssl("start a TLS connection");
    return KM_SUCCESS;
}

static KM_RESULT explain_tls_failure(const km_transport *transport) {
    long verify_result = SSL_get_verify_result(transport->ssl);
    int reason = ERR_GET_REASON(ERR_peek_error());
    const char *reason_text = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    if (verify_result == X509_V_ERR_HOSTNAME_MISMATCH || verify_result == X509_V_ERR_IP_ADDRESS_MISMATCH)
        return km_fail(KM_UNAVAILABLE, "its certificate is not for the name '%.64s'", transport->server_name);
    if (verify_result != X509_V_OK)
        return km_fail(KM_UNAVAILABLE, "its certificate is not trusted (%s); check the CA file",
                       X509_verify_cert_error_string(verify_result));
    if (reason == SSL_R_WRONG_VERSION_NUMBER)
        return km_fail(KM_UNAVAILABLE, "it does not speak TLS");
    if (!reason_text || transport->read_failed)
        return km_transport_no_answer(transport);
    if (reason >= SSL_AD_REASON_OFFSET && (strstr(reason_text, "certificate") || strstr(reason_text, "unknown ca")))
        return km_fail(KM_UNAVAILABLE, "it refused our certificate (%s)", reason_text);
    return km_fail(KM_UNAVAILABLE, "TLS failed (%s)", reason_text);
}

// Whether the last operation stopped only because the socket was not ready. SSL_get_error would need an empty error
// queue, and the queue of a calling thread is the host's.
static bool tls_must_wait(const km_transport *transport) {
    return !SSL_want_nothing(transport->ssl) && BIO_should_retry(SSL_get_rbio(transport->ssl));
}

// Otherwise a flag from an earlier operation could make a failure look like a wait.
static void begin_tls_operation(const km_transport *transport) {
    BIO_clear_retry_flags(SSL_get_rbio(transport->ssl));
}

// ---- Either

km_status km_transport_finish_connecting(km_transport *transport, km_tls *tls, const char *server_name) {
    int error = 0;
    if (getsockopt(transport->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) != 0)
        error = errno;
    if (error)
        return connect_failure(transport, error);
    transport->server_name = server_name;
    return transport->scheme == KM_LINK_TLS ? start_tls(transport, tls) : KM_SUCCESS;
}

km_status km_transport_handshake(km_transport *transport, bool *done) {
    *done = !transport->ssl;
    if (*done)
        return KM_SUCCESS;
    if (km_host_is_exiting())
        return KM_HOST_IS_EXITING;
    begin_tls_operation(transport);
    *done = SSL_do_handshake(transport->ssl) == 1;
    return *done || tls_must_wait(transport) ? KM_SUCCESS : explain_tls_failure(transport);
}

km_status km_transport_read(km_transport *transport, uint8_t *room, size_t room_bytes, size_t *got) {
    if (!transport->ssl) {
        *got = read_socket(transport, room, room_bytes);
        return transport->read_failed ? km_transport_no_answer(transport) : KM_SUCCESS;
    }

    *got = 0;
    if (km_host_is_exiting())
        return KM_HOST_IS_EXITING;
    if (!transport->readable && !SSL_has_pending(transport->ssl))
        return KM_SUCCESS;
    begin_tls_operation(transport);
    if (SSL_read_ex(transport->ssl, room, room_bytes, got) == 1)
        return KM_SUCCESS;
    *got = 0;
    return tls_must_wait(transport) ? KM_SUCCESS : explain_tls_failure(transport);
}

size_t km_transport_write(km_transport *transport, km_span bytes) {
    if (transport->ssl && km_host_is_exiting())
        transport->write_failed = true;
    if (!transport->ssl || transport->write_failed)
        return write_socket(transport, bytes.data, bytes.len);

    size_t written = 0;
    begin_tls_operation(transport);
    if (SSL_write_ex(transport->ssl, bytes.data, bytes.len, &written) == 1)
        return written;
    if (tls_must_wait(transport))
        return 0;
    ERR_clear_error();
    transport->write_failed = true;
    return bytes.len;
}

void km_transport_close_socket(km_transport *transport) {
    if (transport->fd >= 0)
        close(transport->fd);
    transport->fd = -1;
}

// Messages carry their lengths, so the peer needs no close_notify to tell a whole one from a cut one.
void km_transport_close(km_transport *transport) {
    km_transport_close_socket(transport);
    if (!km_host_is_exiting()) {
        SSL_free(transport->ssl);
        km_tls_io_free(&transport->tls_io);
    }
    *transport = (km_transport)KM_TRANSPORT_INIT;
}
