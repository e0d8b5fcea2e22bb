// Works around nng's faults and costs by replacing functions of libc and of nng. docs/nng.md explains each workaround.
// The replacements run on nng's threads. The variables that they read are set before those threads start.
#include "common/net/nng/nng_workarounds.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <nng/nng.h>

#include "common/base/limits.h"

#define REPLACEMENT __attribute__((visibility("default"), used))

#define HEADERS_ARE_BEFORE(minor) (NNG_MAJOR_VERSION == 1 && NNG_MINOR_VERSION < (minor))

// Every nng 1.x has the same soname, so the library that is loaded may be newer than the headers.
static bool library_is_before(const char *version) {
    return strverscmp(nng_version(), version) < 0;
}

// ---- Sending

static bool must_hide_epipe;

__attribute__((constructor)) static void choose_sendmsg_workaround(void) {
    must_hide_epipe = library_is_before("1.6");
}

// A Unix socket's buffer holds 208 KiB and, unlike TCP's, never grows. A larger frame then crosses in pieces, each of
// which wakes four threads. No version of nng has an option for it. The kernel caps the size at net.core.wmem_max.
static void grow_unix_send_buffer(int fd, const struct msghdr *message) {
    enum { DEFAULT_BUFFER_BYTES = 200 << 10, GROWN_BUFFER_BYTES = 2 << 20 };
    size_t bytes = 0;
    for (size_t i = 0; i < message->msg_iovlen; i++)
        bytes += message->msg_iov[i].iov_len;
    if (bytes <= DEFAULT_BUFFER_BYTES)
        return;

    int domain = 0;
    socklen_t size = sizeof domain;
    if (getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 && domain == AF_UNIX)
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){GROWN_BUFFER_BYTES}, sizeof(int));
}

// nng takes EPIPE to mean that we closed the connection ourselves. Before 1.6, one peer that ends with FIN and then RST
// during the greeting therefore stops a listener for good.
REPLACEMENT ssize_t sendmsg(int fd, const struct msghdr *message, int flags) {
    grow_unix_send_buffer(fd, message);
    ssize_t sent = syscall(SYS_sendmsg, fd, message, flags);
    if (sent < 0 && errno == EPIPE && must_hide_epipe)
        errno = ECONNRESET;
    return sent;
}

// ---- A connection that closes in the middle of a message

#if HEADERS_ARE_BEFORE(9)
// A message takes several reads or writes. If its pipe closes between two of them, nng refuses the next without running
// its callback. Before 1.9 it then waits for the message for ever, on the one thread that frees all connections. So a
// refused read or write is finished here, with an error.
typedef void stream_io(nng_stream *stream, nng_aio *aio);
static stream_io *real_stream_send, *real_stream_recv;
static bool must_finish_refused_io;

__attribute__((constructor)) static void choose_stream_workaround(void) {
    real_stream_send = (stream_io *)dlsym(RTLD_NEXT, "nng_stream_send");
    real_stream_recv = (stream_io *)dlsym(RTLD_NEXT, "nng_stream_recv");
    // nng 1.9.0 calls itself 1.8.0, so it gets the workaround too, which does it no harm.
    must_finish_refused_io = library_is_before("1.9");
}

static void start_io(stream_io *start, nng_stream *stream, nng_aio *aio) {
    start(stream, aio);
    // If nng accepted it, its callback waits for a lock that our caller holds, so the aio cannot have been freed.
    if (must_finish_refused_io && nng_aio_result(aio) == NNG_ECANCELED)
        nng_aio_finish(aio, NNG_ECONNRESET);
}

REPLACEMENT void nng_stream_send(nng_stream *stream, nng_aio *aio) {
    start_io(real_stream_send, stream, aio);
}

REPLACEMENT void nng_stream_recv(nng_stream *stream, nng_aio *aio) {
    start_io(real_stream_recv, stream, aio);
}
#endif

// ---- Threads

static bool prefers_throughput;
static int malloc_arenas = 4;

void km_nng_prefer_throughput(void) {
    prefers_throughput = true;
}

void km_nng_add_malloc_arenas(unsigned count) {
    malloc_arenas += (int)count;
}

#ifdef KM_SANITIZED
// A sanitizer's runtime calls sysconf before instrumented code can run. More threads also give it more to check.
static void limit_threads(void) {}
#else
static __thread bool starting_nng;

#if HEADERS_ARE_BEFORE(7)
// nng starts up to three threads for each CPU of the host, whatever the affinity. These headers have no setting for it,
// so whichever library is loaded is told, while it starts, that there is one CPU.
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

// Receiving on no socket fails at once, which runs the callback on one of nng's task threads. The aio is never freed.
static void run_on_task_thread(void (*callback)(void *), nng_aio **aio) {
    if (nng_aio_alloc(aio, callback, NULL) == 0)
        nng_recv_aio((nng_socket)NNG_SOCKET_INITIALIZER, *aio);
}

// A message passes through four or five of nng's tasks, and each wakes an idle task thread if there is one. nng starts
// at least two. With one of them parked for good, the other runs a message's tasks back to back.
static void limit_threads(void) {
#if !HEADERS_ARE_BEFORE(7)
    nng_init_set_parameter(NNG_INIT_NUM_TASK_THREADS, 2);
    nng_init_set_parameter(NNG_INIT_NUM_EXPIRE_THREADS, 1);
    nng_init_set_parameter(NNG_INIT_NUM_POLLER_THREADS, 1);
    nng_init_set_parameter(NNG_INIT_NUM_RESOLVER_THREADS, 1);
#endif
    static nng_aio *parking, *scheduling;
    starting_nng = true; // nng starts its threads when the first aio is made.
    run_on_task_thread(park, &parking);
    starting_nng = false;
    if (prefers_throughput)
        run_on_task_thread(stop_preempting, &scheduling);
}
#endif

void km_nng_keep_large_blocks(bool keep) {
    enum { LARGE_BLOCK_BYTES = 512 << 10 }; // Frames of small calls stay below this.
    mallopt(M_MMAP_THRESHOLD, keep ? 2 * KM_MAX_FRAME_BYTES : LARGE_BLOCK_BYTES);
    mallopt(M_TRIM_THRESHOLD, keep ? 3 * KM_MAX_FRAME_BYTES : 2 * LARGE_BLOCK_BYTES);
}

void km_nng_prepare_process(void) {
    // By default malloc maps each large frame afresh, and its page faults cost more than encrypting it.
    km_nng_keep_large_blocks(true);
    mallopt(M_ARENA_MAX, malloc_arenas);
    limit_threads();
}
