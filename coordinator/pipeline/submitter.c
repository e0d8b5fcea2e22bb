// Each direction gathers what one turn of its loop produces, and posts that to the other loop. The post's lock is all
// that orders the two threads' use of a call.
#include "coordinator/pipeline/submitter.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "coordinator/pipeline/state.h"

// Results are sent off once they are this large, so that the buffer is not copied to grow.
#define FULL_BATCH_BYTES KM_KIB(64)

struct km_submitter {
    km_pipeline *pipeline;
    km_loop *loop;
    bool is_direct;

    // The front thread's.
    km_job_list outgoing;
    km_timer send_calls;
    size_t waiting;

    // The pipeline's thread's.
    km_buffer results;
    size_t last_results_bytes;
    km_timer send_results;
};

typedef struct {
    km_post post;
    km_submitter *submitter;
    km_job_list calls;
} call_batch;

typedef struct {
    km_post post;
    km_submitter *submitter;
    km_buffer results;
} result_batch;

// In a batch's buffer, each is followed by the response, or by the message of a failure.
typedef struct {
    km_call *call;
    km_code code;
    uint32_t len;
} result_head;

// ---- Calls, on their way to the pipeline

static void receive_calls(km_post *post) {
    call_batch *batch = KM_CONTAINER(post, call_batch, post);
    km_pipeline *pipeline = batch->submitter->pipeline;
    for (km_job *job; (job = km_job_list_pop(&batch->calls));) {
        km_prefetch(batch->calls.head ? km_call_of(batch->calls.head) : NULL, sizeof(km_call));
        km_pipeline_enter(pipeline, km_call_of(job));
    }
    km_pipeline_end_burst(pipeline);
    free(batch);
}

static void send_calls(void *context) {
    km_submitter *self = context;
    call_batch *batch = KM_NEW(call_batch);
    *batch = (call_batch){.post.run = receive_calls, .submitter = self, .calls = km_job_list_take(&self->outgoing)};
    km_loop_post(self->pipeline->loop, &batch->post);
}

void km_submitter_submit_in_burst(km_submitter *self, km_call *call, int64_t now_us) {
    km_pipeline_prepare(call, now_us);
    call->caller->references++;
    if (self->is_direct) {
        call->submitter = NULL;
        self->loop->now_us = now_us;
        km_pipeline_enter(self->pipeline, call);
        return;
    }

    call->submitter = self;
    call->caller->pipeline_loop = self->pipeline->loop;
    self->waiting++;
    km_job_list_push(&self->outgoing, &call->job);
    km_timer_soon(&self->send_calls);
}

void km_submitter_end_burst(km_submitter *self) {
    if (self->is_direct)
        km_pipeline_end_burst(self->pipeline);
}

void km_submitter_submit(km_submitter *self, km_call *call) {
    km_submitter_submit_in_burst(self, call, km_now_us());
    km_submitter_end_burst(self);
}

void km_submitter_cancel(km_call *call) {
    atomic_store_explicit(&call->job.cancelled, true, memory_order_relaxed);
}

bool km_submitter_is_waiting(const km_submitter *self) {
    return self->waiting > 0;
}

// ---- Results, on their way back

static void receive_results(km_post *post) {
    result_batch *batch = KM_CONTAINER(post, result_batch, post);
    km_submitter *self = batch->submitter;
    static const km_status succeeded = {.code = KM_OK};
    for (km_span rest = km_buffer_span(&batch->results); rest.len > 0;) {
        result_head head;
        memcpy(&head, rest.data, sizeof head);
        km_span bytes = {rest.data + sizeof head, head.len};
        rest = km_span_from(rest, sizeof head + head.len);

        self->waiting--;
        if (head.code == KM_OK) {
            km_call_deliver(head.call, &succeeded, bytes);
        } else {
            km_status failure = km_fail(head.code, "%.*s", (int)bytes.len, (const char *)bytes.data);
            km_call_deliver(head.call, &failure, (km_span){0});
        }
    }

    self->pipeline->returning_bytes -= batch->results.len;
    km_buffer_free(&batch->results);
    free(batch);
}

static void send_results(void *context) {
    km_submitter *self = context;
    if (self->results.len == 0)
        return;
    result_batch *batch = KM_NEW(result_batch);
    *batch = (result_batch){.post.run = receive_results, .submitter = self, .results = self->results};
    self->pipeline->returning_bytes += self->results.len;
    self->last_results_bytes = self->results.len;
    self->results = (km_buffer){0};
    km_loop_post(self->loop, &batch->post);
}

static void add_result(km_submitter *self, km_call *call, km_code code, km_span bytes) {
    result_head head = {.call = call, .code = code, .len = (uint32_t)bytes.len};
    size_t size = sizeof head + bytes.len;
    if (self->results.len + size > FULL_BATCH_BYTES)
        send_results(self);
    if (self->results.len == 0)
        km_buffer_reserve(&self->results, KM_MAX(size, KM_MIN(self->last_results_bytes, FULL_BATCH_BYTES)));
    km_buffer_append(&self->results, (km_span){(const uint8_t *)&head, sizeof head});
    km_buffer_append(&self->results, bytes);
    km_timer_soon(&self->send_results);
}

void km_submitter_return(km_call *call, const km_status *status, km_span response) {
    km_submitter *self = call->submitter;
    // A response can be far larger than its request, so a front thread that stalls must not gather them without limit.
    // The result of a change is kept, because the change has been made.
    bool has_no_room = response.len > call->request.len &&
                       self->pipeline->returning_bytes > self->pipeline->max_bytes &&
                       call->method->kind != KM_KIND_CHANGE;
    if (has_no_room)
        add_result(self, call, KM_BUSY,
                   km_span_of("the coordinator is overloaded: too many results wait to be sent; try again shortly"));
    else
        add_result(self, call, status->code, status->code == KM_OK ? response : km_span_of(status->message));
}

// ---- The coordinator's state

int64_t km_submitter_time(const km_submitter *self) {
    return km_watcher_database_time(self->pipeline->watcher, km_now_us());
}

bool km_submitter_has_root_namespace(const km_submitter *self) {
    return km_watcher_has_root_namespace(self->pipeline->watcher);
}

static void read_state(km_state_query *query) {
    const km_pipeline *pipeline = query->submitter->pipeline;
    query->readiness = km_pipeline_readiness(pipeline);
    km_span_to_text(km_span_of(km_watcher_cluster_id(pipeline->watcher)), query->cluster_id, sizeof query->cluster_id);
}

static void receive_state(km_post *post) {
    km_state_query *query = KM_CONTAINER(post, km_state_query, post);
    query->answered(query);
}

static void receive_query(km_post *post) {
    km_state_query *query = KM_CONTAINER(post, km_state_query, post);
    read_state(query);
    query->post.run = receive_state;
    km_loop_post(query->submitter->loop, &query->post);
}

void km_submitter_query_state(km_submitter *self, km_state_query *query) {
    query->submitter = self;
    if (self->is_direct) {
        read_state(query);
        query->answered(query);
    } else {
        query->post.run = receive_query;
        km_loop_post(self->pipeline->loop, &query->post);
    }
}

km_submitter *km_submitter_open(km_pipeline *pipeline, km_loop *loop) {
    km_submitter *self = KM_NEW(km_submitter);
    *self = (km_submitter){.pipeline = pipeline, .loop = loop, .is_direct = loop == pipeline->loop};
    km_timer_init(&self->send_calls, loop, send_calls, self);
    km_timer_init(&self->send_results, pipeline->loop, send_results, self);
    return self;
}
