// nng_request URL FILE...: sends each file as a request through an ordinary nng REQ socket, all at the same time, and
// writes each reply to FILE.reply.
#include <stdio.h>
#include <stdlib.h>

#include <nng/nng.h>
#include <nng/protocol/reqrep0/req.h>

#include "common/base/limits.h"
#include "common/system/file.h"

enum { MAX_REQUESTS = 16, TIMEOUT_MS = 60000 };

static void check(int error, const char *what) {
    if (error == 0)
        return;
    fprintf(stderr, "cannot %s: %s\n", what, nng_strerror(error));
    exit(EXIT_FAILURE);
}

static void send_file(nng_ctx context, nng_aio *aio, const char *path) {
    KM_AUTO(km_buffer) frame = {0};
    check(km_file_read(path, KM_MAX_FRAME_BYTES, &frame).code == KM_OK ? 0 : NNG_ENOENT, "read a request");
    nng_msg *request = NULL;
    check(nng_msg_alloc(&request, 0), "make a message");
    check(nng_msg_append(request, frame.data, frame.len), "fill a message");
    nng_aio_set_msg(aio, request);
    nng_ctx_send(context, aio);
    nng_aio_wait(aio);
    check(nng_aio_result(aio), "send");
}

static void save_reply(nng_ctx context, nng_aio *aio, const char *request_path) {
    nng_ctx_recv(context, aio);
    nng_aio_wait(aio);
    check(nng_aio_result(aio), "receive");
    nng_msg *reply = nng_aio_get_msg(aio);
    KM_AUTO(km_buffer) path = {0};
    km_buffer_printf(&path, "%s.reply", request_path);
    km_span frame = {nng_msg_body(reply), nng_msg_len(reply)};
    check(km_file_write(km_buffer_text(&path), frame, 0600, true).code == KM_OK ? 0 : NNG_EPERM, "write a reply");
    nng_msg_free(reply);
}

int main(int argc, char **argv) {
    int count = argc - 2;
    check(count >= 1 && count <= MAX_REQUESTS ? 0 : NNG_EINVAL, "read the arguments");
    nng_socket requester = NNG_SOCKET_INITIALIZER;
    nng_aio *aio = NULL;
    check(nng_req0_open(&requester), "open a socket");
    check(nng_socket_set_size(requester, NNG_OPT_RECVMAXSZ, KM_MAX_FRAME_BYTES), "set the largest reply");
    check(nng_dial(requester, argv[1], NULL, 0), "dial");
    check(nng_aio_alloc(&aio, NULL, NULL), "make an aio");
    nng_aio_set_timeout(aio, TIMEOUT_MS);

    nng_ctx contexts[MAX_REQUESTS];
    for (int i = 0; i < count; i++) {
        check(nng_ctx_open(&contexts[i], requester), "open a context");
        send_file(contexts[i], aio, argv[2 + i]);
    }
    for (int i = 0; i < count; i++)
        save_reply(contexts[i], aio, argv[2 + i]);
    _Exit(EXIT_SUCCESS); // Debian 12's nng can hang when it closes a socket.
}
