// Has a TLS connection move its bytes through the caller's functions. OpenSSL's own socket BIO calls read and write,
// which cost more than recv and send, and raise SIGPIPE.
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

// The caller embeds it in its own state, and sets the two functions. Each returns how many bytes it has moved, 0 if the
// socket is not ready, or -1 if the connection has ended.
typedef struct km_tls_io km_tls_io;
struct km_tls_io {
    ssize_t (*read)(km_tls_io *io, void *room, size_t room_bytes);
    ssize_t (*write)(km_tls_io *io, const void *data, size_t len);
    BIO_METHOD *method;
};

// False if OpenSSL is out of memory.
bool km_tls_io_attach(km_tls_io *io, SSL *ssl);
// Call it after SSL_free, even if attaching failed.
void km_tls_io_free(km_tls_io *io);
