#include "coordinator/dispatch/work_frame.h"

// A frame of this size still fits a core's cache while it is copied and wiped.
#define COMFORTABLE_BYTES KM_KIB(256)
// A tail saves a copy but ends its frame, and a frame costs more than a copy. So only a job too large to share is one.
#define TAIL_BYTES (COMFORTABLE_BYTES / 2)

km_work_frame km_work_frame_open(km_buffer *bytes, uint64_t id, km_cost_class cost_class) {
    size_t opened = km_work_open(bytes, id, cost_class == KM_COST_ASYMMETRIC);
    return (km_work_frame){.bytes = bytes, .opened = opened, .id = id};
}

bool km_work_frame_fits(const km_work_frame *frame, const km_job *job) {
    if (frame->job_count == 0)
        return true;
    return frame->job_count < KM_MAX_FRAME_JOBS && frame->tail.len == 0 &&
           frame->bytes->len + job->request.len <= COMFORTABLE_BYTES &&
           frame->reply_bytes + job->reply_bytes <= COMFORTABLE_BYTES;
}

// Puts the version into the frame unless it is there, and gives the number by which jobs name it.
static uint32_t carry(km_work_frame *frame, km_job_version *version) {
    if (!version)
        return 0;
    if (version->frame_id != frame->id) {
        km_work_put_version(frame->bytes, version->record);
        version->frame_id = frame->id;
        version->frame_index = ++frame->version_count;
    }
    return version->frame_index;
}

void km_work_frame_add(km_work_frame *frame, km_job *job) {
    km_frame_job encoded = {.operation = job->operation, .request = job->request};
    encoded.version = carry(frame, job->version);
    encoded.target_version = carry(frame, job->target_version);
    if (job->request.len >= TAIL_BYTES) {
        km_work_put_job_head(frame->bytes, &encoded);
        frame->tail = job->request;
    } else {
        km_work_put_job(frame->bytes, &encoded);
    }

    frame->job_count++;
    frame->reply_bytes += job->reply_bytes;
    frame->cost_ns += job->cost_ns;
}

void km_work_frame_close(km_work_frame *frame) {
    km_work_close(frame->bytes, frame->opened, frame->tail.len);
}
