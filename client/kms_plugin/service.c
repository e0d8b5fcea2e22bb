// The event loop's thread speaks gRPC, and a few other threads make the provider's blocking calls.
//
// The address of a plugin_call travels to those threads through one pipe and back through another. It belongs to the
// thread that last read it from a pipe, so there is no lock. The one exception is `cancelled`, which the loop may set
// at any time. The loop keeps the gRPC call, and so the request's bytes, until the plugin_call has come back.
#include "client/kms_plugin/service.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/thread.h"
#include "common/net/grpc/grpc_server.h"
#include "common/system/file.h"

enum {
    THREADS = 4,
    MAX_CALLS = 512, // Their addresses fit in the smallest pipe, so no write blocks.
    MAX_CONNECTIONS = 64,
    MAX_MESSAGE_BYTES = 64 << 10,
    STALL_TIMEOUT_MS = 30000,
    DRAIN_POLL_US = 20000,
    DRAIN_TIMEOUT_US = 5000000,
};
enum { READ_END, WRITE_END };

typedef struct {
    const char *path;
    km_kms_method *run;
} route;

static const route routes[] = {
    {"/v2.KeyManagementService/Status", km_kms_status},
    {"/v2.KeyManagementService/Encrypt", km_kms_encrypt},
    {"/v2.KeyManagementService/Decrypt", km_kms_decrypt},
};

typedef struct {
    km_grpc_call *call;
    const route *route;
    km_span request;
    atomic_bool cancelled;
    km_status status;
    km_buffer response;
} plugin_call;

struct km_kms_service {
    struct event_base *base;
    km_kms_provider *provider;
    km_grpc_server *server;
    int to_do[2], done[2];
    struct event *done_readable, *drain_poll;
    pthread_t threads[THREADS];
    size_t thread_count, call_count;
    int64_t drain_deadline_us;
};

static void pass_call(int fd, plugin_call *pending) {
    if (km_write_all(fd, (km_span){(const uint8_t *)&pending, sizeof pending}, "a pipe").code != KM_OK)
        km_panic("a pipe between threads broke");
}

// NULL once the other end is closed.
static plugin_call *take_call(int fd) {
    plugin_call *pending = NULL;
    while (read(fd, &pending, sizeof pending) < 0 && errno == EINTR)
        continue;
    return pending;
}

static void *run_calls(void *context) {
    km_kms_service *service = context;
    for (;;) {
        plugin_call *pending = take_call(service->to_do[READ_END]);
        if (!pending)
            return NULL;
        if (!atomic_load(&pending->cancelled))
            pending->status = pending->route->run(service->provider, pending->request, &pending->response);
        if (pending->status.code != KM_OK)
            km_log(KM_LOG_WARNING, "a call failed", "method", pending->route->path, "code",
                   km_code_name(pending->status.code), "error", pending->status.message);
        pass_call(service->done[WRITE_END], pending);
    }
}

static void answer_call(evutil_socket_t fd, short what, void *context) {
    (void)what;
    km_kms_service *service = context;
    plugin_call *pending = take_call(fd);
    if (!pending)
        km_panic("a pipe between threads broke");
    km_grpc_call_answer(pending->call, &pending->status, km_buffer_span(&pending->response));
    km_buffer_free(&pending->response);
    free(pending);
    service->call_count--;
}

static const route *find_route(km_span path) {
    for (size_t i = 0; i < KM_COUNT(routes); i++)
        if (km_span_is(path, routes[i].path))
            return &routes[i];
    return NULL;
}

static void started(km_grpc_call *call, const km_grpc_request *request) {
    km_kms_service *service = request->context;
    if (service->call_count == MAX_CALLS) {
        km_status busy = km_fail(KM_BUSY, "the plugin has its limit of %d calls waiting for Keymill", MAX_CALLS);
        km_grpc_call_finish(call, &busy);
        return;
    }

    plugin_call *pending = KM_NEW(plugin_call);
    pending->call = call;
    pending->route = find_route(request->path);
    pending->request = request->message;
    km_grpc_call_set_state(call, pending);
    km_grpc_call_keep(call);
    service->call_count++;
    pass_call(service->to_do[WRITE_END], pending);
}

static void cancelled(void *state) {
    plugin_call *pending = state;
    atomic_store(&pending->cancelled, true);
}

static const km_grpc_handler *find_handler(km_span path) {
    static const km_grpc_handler handler = {
        .max_message_bytes = MAX_MESSAGE_BYTES, .started = started, .cancelled = cancelled};
    return find_route(path) ? &handler : NULL;
}

static void poll_drain(evutil_socket_t fd, short what, void *context) {
    (void)fd, (void)what;
    km_kms_service *service = context;
    if (!km_grpc_server_is_answering(service->server) || km_now_us() > service->drain_deadline_us)
        event_base_loopbreak(service->base);
}

static KM_RESULT start(km_kms_service *service, const char *socket_path) {
    if (pipe2(service->to_do, O_CLOEXEC) != 0 || pipe2(service->done, O_CLOEXEC) != 0)
        return km_fail(KM_INTERNAL, "cannot make a pipe: %s", strerror(errno));
    service->done_readable =
        event_new(service->base, service->done[READ_END], EV_READ | EV_PERSIST, answer_call, service);
    service->drain_poll = event_new(service->base, -1, EV_PERSIST, poll_drain, service);
    if (!service->done_readable || !service->drain_poll || event_add(service->done_readable, NULL) != 0)
        km_panic("out of memory");
    for (; service->thread_count < THREADS; service->thread_count++)
        KM_TRY(km_thread_start("kms", run_calls, service, &service->threads[service->thread_count]));

    KM_AUTO(km_buffer) address = {0};
    km_buffer_printf(&address, "%s%s",
                     km_span_starts_with(km_span_of(socket_path), "unix:") ? "" : "unix:", socket_path);
    const km_grpc_config config = {.stream = {.address = km_buffer_text(&address),
                                              .max_connections = MAX_CONNECTIONS,
                                              .write_timeout_ms = STALL_TIMEOUT_MS},
                                   .max_buffered_bytes = KM_MIB(8),
                                   .route = find_handler,
                                   .context = service};
    return km_grpc_server_open(service->base, &config, &service->server);
}

km_status km_kms_service_open(struct event_base *base, const char *socket_path, km_kms_provider *provider,
                              km_kms_service **out) {
    km_kms_service *service = KM_NEW(km_kms_service);
    *service = (km_kms_service){.base = base, .provider = provider, .to_do = {-1, -1}, .done = {-1, -1}};
    km_status status = start(service, socket_path);
    if (status.code == KM_OK)
        *out = service;
    else
        km_kms_service_free(&service);
    return status;
}

void km_kms_service_drain(km_kms_service *service) {
    km_grpc_server_drain(service->server);
    service->drain_deadline_us = km_now_us() + DRAIN_TIMEOUT_US;
    event_add(service->drain_poll, &(struct timeval){.tv_usec = DRAIN_POLL_US});
}

static void close_if_open(int fd) {
    if (fd >= 0)
        close(fd);
}

void km_kms_service_free(km_kms_service **pointer) {
    km_kms_service *service = *pointer;
    if (!service)
        return;

    // Freeing the server cancels its calls. With the pipe closed, the threads end once they have emptied it.
    km_grpc_server_free(&service->server);
    close_if_open(service->to_do[WRITE_END]);
    for (size_t i = 0; i < service->thread_count; i++)
        pthread_join(service->threads[i], NULL);
    while (service->call_count > 0)
        answer_call(service->done[READ_END], EV_READ, service);

    if (service->done_readable) {
        event_free(service->done_readable);
        event_free(service->drain_poll);
    }
    close_if_open(service->to_do[READ_END]);
    close_if_open(service->done[READ_END]);
    close_if_open(service->done[WRITE_END]);
    free(service);
    *pointer = NULL;
}
