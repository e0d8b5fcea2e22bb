// Linked into Keymill's own programs, and never into libkeymill.so: it replaces functions of libc and of nng.
#include "common/net/nng/link_process.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <nng/nng.h>

#include "common/base/limits.h"

#define REPLACEMENT __attribute__((visibility("default"), used))

// A Unix socket holds 208 KiB and, unlike TCP's, never grows. A larger frame then crosses in steps, each of which wakes
// four threads. nng has no option for it. The kernel caps the size at net.core.wmem_max.
static void make_room(int fd, const struct msghdr *message) {
    enum { USUAL_ROOM_BYTES = 200 << 10 };
    size_t bytes = 0;
    for (size_t i = 0; i < message->msg_iovlen; i++)
        bytes += message->msg_iov[i].iov_len;
    int domain = 0, wanted = 2 << 20;
    socklen_t size = sizeof domain;
    if (bytes > USUAL_ROOM_BYTES && getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 && domain == AF_UNIX)
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &wanted, sizeof wanted);
}

// nng takes EPIPE to mean that we closed the connection ourselves. Before 1.6, one peer that ends with FIN and then RST
// thus stops a listener for good.
REPLACEMENT ssize_t sendmsg(int fd, const struct msghdr *message, int flags) {
    make_room(fd, message);
    ssize_t sent = syscall(SYS_sendmsg, fd, message, flags);
    if (sent < 0 && errno == EPIPE)
        errno = ECONNRESET;
    return sent;
}

#if NNG_MAJOR_VERSION == 1 && NNG_MINOR_VERSION < 10
// A message is read and written in steps. If its pipe closes between two of them, this nng refuses the next step
// without running its callback, and then waits for the message for ever, on the one thread that ends all connections.
// So a refused step is finished here, with an error.
typedef void stream_step(nng_stream *stream, nng_aio *aio);
static stream_step *nng_own_send, *nng_own_recv;

static void take_step(stream_step *step, nng_stream *stream, nng_aio *aio) {
    step(stream, aio);
    // The callback of a step that was accepted waits for a lock that our caller holds, so the aio is still there.
    if (nng_aio_result(aio) == NNG_ECANCELED)
        nng_aio_finish(aio, NNG_ECONNRESET);
}

REPLACEMENT void nng_stream_send(nng_stream *stream, nng_aio *aio) {
    take_step(nng_own_send, stream, aio);
}

REPLACEMENT void nng_stream_recv(nng_stream *stream, nng_aio *aio) {
    take_step(nng_own_recv, stream, aio);
}

__attribute__((constructor)) static void find_own_steps(void) {
    nng_own_send = (stream_step *)dlsym(RTLD_NEXT, "nng_stream_send");
    nng_own_recv = (stream_step *)dlsym(RTLD_NEXT, "nng_stream_recv");
}
#endif

static bool prefers_throughput;

void km_link_prefer_throughput(void) {
    prefers_throughput = true;
}

#ifdef KM_SANITIZED
// A sanitizer's runtime calls sysconf before instrumented code can run. More threads also give it more to check.
static void limit_threads(void) {}
#else
static __thread bool starting_nng;

#if NNG_MAJOR_VERSION == 1 && NNG_MINOR_VERSION < 7
// This nng starts three threads for each CPU of the host, whatever the affinity, and has no setting for it.
REPLACEMENT long sysconf(int name) {
    extern long __sysconf(int name);
    return starting_nng && name == _SC_NPROCESSORS_ONLN ? 1 : __sysconf(name);
}
#endif

static void park(void *unused) {
    (void)unused;
    for (;;)
        pause();
}

static void stop_preempting(void *unused) {
    (void)unused;
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
}

// Receiving on no socket fails at once, and runs the callback as a task. The aio is kept for good.
static void run_as_task(void (*callback)(void *), nng_aio **aio) {
    if (nng_aio_alloc(aio, callback, NULL) == 0)
        nng_recv_aio((nng_socket)NNG_SOCKET_INITIALIZER, *aio);
}

// A message passes through four or five of nng's tasks, and each wakes an idle task thread if there is one. nng starts
// at least two. With one of them parked for good, the other runs a message's tasks back to back.
static void limit_threads(void) {
#if NNG_MAJOR_VERSION > 1 || NNG_MINOR_VERSION >= 7
    nng_init_set_parameter(NNG_INIT_NUM_TASK_THREADS, 2);
    nng_init_set_parameter(NNG_INIT_NUM_EXPIRE_THREADS, 1);
    nng_init_set_parameter(NNG_INIT_NUM_POLLER_THREADS, 1);
    nng_init_set_parameter(NNG_INIT_NUM_RESOLVER_THREADS, 1);
#endif
    static nng_aio *parking, *scheduling;
    starting_nng = true;
    run_as_task(park, &parking);
    starting_nng = false;
    if (prefers_throughput)
        run_as_task(stop_preempting, &scheduling);
}
#endif

void km_link_prepare_process(void) {
    // By default malloc maps each large frame afresh, and its page faults cost more than encrypting it.
    mallopt(M_MMAP_THRESHOLD, 2 * KM_MAX_FRAME_BYTES);
    mallopt(M_TRIM_THRESHOLD, 3 * KM_MAX_FRAME_BYTES);
    mallopt(M_ARENA_MAX, 4);
    limit_threads();
}
