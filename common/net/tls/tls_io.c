#include "common/net/tls/tls_io.h"

static int report(BIO *bio, ssize_t count, int direction, size_t *moved) {
    BIO_clear_retry_flags(bio);
    if (count == 0)
        BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
    *moved = count > 0 ? (size_t)count : 0;
    return count > 0;
}

static int on_read(BIO *bio, char *room, size_t room_bytes, size_t *got) {
    km_tls_io *io = BIO_get_data(bio);
    return report(bio, io->read(io, room, room_bytes), BIO_FLAGS_READ, got);
}

static int on_write(BIO *bio, const char *data, size_t len, size_t *written) {
    km_tls_io *io = BIO_get_data(bio);
    return report(bio, io->write(io, data, len), BIO_FLAGS_WRITE, written);
}

static long on_control(BIO *bio, int command, long number, void *pointer) {
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

// Each connection has a method of its own, so that there is no global one to set up once or to free at exit.
bool km_tls_io_attach(km_tls_io *io, SSL *ssl) {
    io->method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "keymill");
    bool made = io->method && BIO_meth_set_read_ex(io->method, on_read) &&
                BIO_meth_set_write_ex(io->method, on_write) && BIO_meth_set_ctrl(io->method, on_control);
    BIO *bio = made ? BIO_new(io->method) : NULL;
    if (!bio)
        return false;
    BIO_set_data(bio, io);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    return true;
}

void km_tls_io_free(km_tls_io *io) {
    BIO_meth_free(io->method);
    io->method = NULL;
}
