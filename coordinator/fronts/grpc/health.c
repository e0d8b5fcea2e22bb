// grpc.health.v1. It needs no token, and says SERVING exactly when /readyz would. Its messages have no room for a
// cause, so Check gives that in a trailer.
#include <grpc/health/v1/health.pb-c.h>
#include <stdlib.h>
#include <utlist.h>

#include "common/formats/protobuf.h"
#include "coordinator/fronts/grpc/services.h"

#define STATUS(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name
typedef Grpc__Health__V1__HealthCheckResponse__ServingStatus serving_status;

enum { MAX_REQUEST_BYTES = 1024, POLL_US = 250000 };

typedef struct km_grpc_watch {
    struct km_grpc_watch *prev, *next;
    km_grpc_services *services;
    km_grpc_call *grpc;
    bool known;
    serving_status sent;
} watch;

typedef struct {
    km_state_query query;
    km_grpc_call *grpc;
} check;

static KM_RESULT read_request(km_span message, bool *known) {
    KM_AUTO(km_arena) arena = {0};
    Grpc__Health__V1__HealthCheckRequest *request = NULL;
    KM_TRY(km_unpack(&grpc__health__v1__health_check_request__descriptor, message, &arena, &request));
    *known = request->service[0] == '\0' || strcmp(request->service, KM_SERVICE_NAME) == 0;
    return KM_SUCCESS;
}

static serving_status status_of(const km_readiness *readiness) {
    return readiness->serving ? STATUS(SERVING) : STATUS(NOT_SERVING);
}

static void send_status(km_grpc_call *grpc, serving_status status) {
    Grpc__Health__V1__HealthCheckResponse response = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
    response.status = status;
    KM_AUTO(km_buffer) message = {0};
    km_pack(&response, &message);
    km_grpc_call_send(grpc, km_buffer_span(&message));
}

static void answer_check(km_state_query *query) {
    check *asked = KM_CONTAINER(query, check, query);
    const km_readiness *readiness = &query->readiness;
    send_status(asked->grpc, status_of(readiness));
    KM_AUTO(km_arena) arena = {0};
    if (readiness->cause.code != KM_OK)
        km_grpc_call_set_trailer(asked->grpc, "keymill-readiness",
                                 km_arena_printf(&arena, "%s: %s", readiness->state, readiness->cause.message));
    km_grpc_call_finish(asked->grpc, &(km_status){.code = KM_OK});
    free(asked);
}

static void check_started(km_grpc_call *grpc, const km_grpc_request *request) {
    bool known = false;
    km_status status = read_request(request->message, &known);
    if (status.code == KM_OK && !known)
        status = km_fail(KM_NOT_FOUND, "ask about the service '" KM_SERVICE_NAME "', or leave the name empty");
    if (status.code != KM_OK) {
        km_grpc_call_finish(grpc, &status);
        return;
    }
    check *asked = KM_NEW(check);
    *asked = (check){.query.answered = answer_check, .grpc = grpc};
    const km_grpc_services *services = request->context;
    km_submitter_query_state(services->submitter, &asked->query);
}

static void report(watch *it, serving_status status) {
    if (!it->known)
        status = STATUS(SERVICE_UNKNOWN);
    if (status != it->sent)
        send_status(it->grpc, status);
    it->sent = status;
}

static void report_to_all(km_state_query *query) {
    km_grpc_services *services = KM_CONTAINER(query, km_grpc_services, health_query);
    query->answered = NULL;
    for (watch *it = services->watches; it; it = it->next)
        report(it, status_of(&query->readiness));
    if (services->watches)
        evtimer_add(services->health_poll, &(struct timeval){.tv_usec = POLL_US});
}

void km_grpc_health_poll(evutil_socket_t fd, short what, void *context) {
    (void)fd, (void)what;
    km_grpc_services *services = context;
    if (services->health_query.answered)
        return;
    services->health_query.answered = report_to_all;
    km_submitter_query_state(services->submitter, &services->health_query);
}

static void watch_started(km_grpc_call *grpc, const km_grpc_request *request) {
    bool known = false;
    km_status status = read_request(request->message, &known);
    if (status.code != KM_OK) {
        km_grpc_call_finish(grpc, &status);
        return;
    }
    watch *it = KM_NEW(watch);
    *it = (watch){.services = request->context, .grpc = grpc, .known = known, .sent = STATUS(UNKNOWN)};
    DL_APPEND(it->services->watches, it);
    event_active(it->services->health_poll, EV_TIMEOUT, 0);
    km_grpc_call_set_state(grpc, it);
}

static void end_watch(void *state) {
    watch *it = state;
    km_status status = km_fail(KM_UNAVAILABLE, "the coordinator is shutting down");
    km_grpc_call_finish(it->grpc, &status);
    DL_DELETE(it->services->watches, it);
    free(it);
}

static void watch_progressed(void *state) {
    watch *it = state;
    if (km_grpc_call_draining(it->grpc)) {
        report(it, STATUS(NOT_SERVING));
        end_watch(it);
    }
}

const km_grpc_handler km_grpc_health_check = {.max_message_bytes = MAX_REQUEST_BYTES, .started = check_started};
const km_grpc_handler km_grpc_health_watch = {.max_message_bytes = MAX_REQUEST_BYTES,
                                              .started = watch_started,
                                              .progressed = watch_progressed,
                                              .cancelled = end_watch};
