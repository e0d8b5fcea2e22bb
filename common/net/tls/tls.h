// TLS settings from PEM files, read again when the files change. Any thread may use one.
#pragma once

#include <openssl/ssl.h>

#include "common/base/status.h"
#include "common/net/tls/certificate.h"

typedef struct km_tls km_tls;

typedef enum {
    KM_TLS_CLIENT,        // Checks the server against ca_file, or the system's authorities. A certificate is optional.
    KM_TLS_SERVER,        // With ca_file, a client may show a certificate, which must then be good.
    KM_TLS_MUTUAL_SERVER, // A client must show a certificate from ca_file.
} km_tls_role;

typedef struct {
    km_tls_role role;
    const char *cert_file, *key_file, *ca_file;
    const char *const *alpn; // Ends with NULL. NULL for none.
    bool quiet;              // Logs nothing when the files change.
    bool allows_tls_1_2;     // Otherwise only TLS 1.3.
} km_tls_config;

KM_RESULT km_tls_open(const km_tls_config *config, km_tls **out);
// A new connection on the current certificates. A client checks the server against server_name, a name or an address.
KM_RESULT km_tls_new_connection(km_tls *tls, const char *server_name, SSL **out);
// The URI and DNS names of the peer's verified certificate, separated by spaces. Empty without one.
void km_tls_peer_identity(const SSL *ssl, char out[KM_IDENTITY_SIZE]);
// The Unix time after which the peer's certificate is no longer valid. 0 without one.
time_t km_tls_peer_expiry(const SSL *ssl);
// KM_UNAVAILABLE while its own certificate has expired or is not valid yet. The message names the peers that are shut
// out, and the option that gives the file.
KM_RESULT km_tls_check_dates(km_tls *tls, const char *peers, const char *option);
// Another reference, for km_tls_free.
km_tls *km_tls_hold(km_tls *tls);
void km_tls_free(km_tls **tls);
// The same once the other references have gone, or after half a second. nng frees closed connections later, on a thread
// of its own, and OpenSSL's exit handler must not run while that thread is inside OpenSSL.
void km_tls_free_last(km_tls **tls);
