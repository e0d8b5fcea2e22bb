#include "coordinator/dispatch/work_frame.h"

#include "common/formats/wire.h"

enum { TO_WORKER_WORK = 1 };
enum { WORK_FRAME_ID = 1, WORK_VERSION, WORK_JOB, WORK_ASYMMETRIC };
enum { JOB_OPERATION = 1, JOB_VERSION, JOB_TARGET_VERSION, JOB_REQUEST };
enum { DONE_FRAME_ID = 1, DONE_OUTCOME };
enum { OUTCOME_CODE = 1, OUTCOME_MESSAGE, OUTCOME_RESPONSE };

// A frame of this size still fits a core's cache while it is copied and wiped.
#define COMFORTABLE_BYTES KM_KIB(256)
#define TAIL_BYTES KM_KIB(64)

km_work_frame km_work_frame_open(km_buffer *bytes, uint64_t id, km_cost_class cost_class) {
    km_work_frame frame = {.bytes = bytes, .opened = km_wire_open(bytes, TO_WORKER_WORK), .id = id};
    km_wire_put_number(bytes, WORK_FRAME_ID, id);
    km_wire_put_number(bytes, WORK_ASYMMETRIC, cost_class == KM_COST_ASYMMETRIC);
    return frame;
}

bool km_work_frame_fits(const km_work_frame *frame, const km_job *job) {
    return frame->job_count == 0 || (frame->job_count < KM_MAX_FRAME_JOBS && frame->tail.len == 0 &&
                                     frame->bytes->len + job->request.len <= COMFORTABLE_BYTES &&
                                     frame->reply_bytes + job->reply_bytes <= COMFORTABLE_BYTES);
}

static uint32_t carry(km_work_frame *frame, km_job_version *version) {
    if (!version)
        return 0;
    if (version->frame_id != frame->id) {
        km_wire_put_bytes(frame->bytes, WORK_VERSION, version->record);
        version->frame_id = frame->id;
        version->frame_index = ++frame->version_count;
    }
    return version->frame_index;
}

void km_work_frame_add(km_work_frame *frame, km_job *job) {
    uint32_t version = carry(frame, job->version), target = carry(frame, job->target_version);
    km_buffer *out = frame->bytes;
    size_t opened = km_wire_open(out, WORK_JOB);
    km_wire_put_number(out, JOB_OPERATION, job->operation);
    km_wire_put_number(out, JOB_VERSION, version);
    km_wire_put_number(out, JOB_TARGET_VERSION, target);
    km_wire_put_header(out, JOB_REQUEST, job->request.len);
    if (job->request.len >= TAIL_BYTES)
        frame->tail = job->request;
    else
        km_buffer_append(out, job->request);
    km_wire_close_with(out, opened, frame->tail.len);
    frame->job_count++;
    frame->reply_bytes += job->reply_bytes;
    frame->cost_ns += job->cost_ns;
}

void km_work_frame_close(km_work_frame *frame) {
    km_wire_close_with(frame->bytes, frame->opened, frame->tail.len);
}

km_status km_done_check(km_span done, uint64_t *frame_id, size_t *outcome_count) {
    *frame_id = *outcome_count = 0;
    for (km_field field; done.len > 0;) {
        if (!km_wire_take(&done, &field))
            return km_fail(KM_INVALID, "its Done is not well-formed protobuf");
        if (field.number == DONE_FRAME_ID)
            *frame_id = field.value;
        *outcome_count += field.number == DONE_OUTCOME;
    }
    return KM_SUCCESS;
}

km_outcome km_done_next(km_span *done) {
    km_field field = {0};
    while (km_wire_take(done, &field) && field.number != DONE_OUTCOME)
        continue;
    km_outcome outcome = {0};
    for (km_span rest = field.bytes; rest.len > 0;) {
        if (!km_wire_take(&rest, &field))
            return (km_outcome){.code = KM_INTERNAL, .message = km_span_of("a worker's answer is not well-formed")};
        if (field.number == OUTCOME_CODE)
            outcome.code = field.value;
        else if (field.number == OUTCOME_MESSAGE)
            outcome.message = field.bytes;
        else if (field.number == OUTCOME_RESPONSE)
            outcome.response = field.bytes;
    }
    return outcome;
}
