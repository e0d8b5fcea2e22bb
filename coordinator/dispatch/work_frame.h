// Writes a keymill.link.v1.Work message and reads a Done, without copies of their own.
#pragma once

#include "common/base/buffer.h"
#include "coordinator/loop/job.h"

enum { KM_MAX_FRAME_JOBS = 2048 };

typedef struct {
    km_buffer *bytes;
    size_t opened;
    uint64_t id;
    uint32_t version_count;
    size_t job_count, reply_bytes;
    uint64_t cost_ns;
    km_span tail; // A large request ends the frame, and is sent from where it lies.
} km_work_frame;

km_work_frame km_work_frame_open(km_buffer *bytes, uint64_t id, km_cost_class cost_class);
// Whether one more job keeps the frame and its reply small. The first always fits.
bool km_work_frame_fits(const km_work_frame *frame, const km_job *job);
void km_work_frame_add(km_work_frame *frame, km_job *job);
// The message is the bytes, then the tail.
void km_work_frame_close(km_work_frame *frame);

typedef struct {
    uint64_t code;
    km_span message, response;
} km_outcome;

// Checks the whole message, so that km_done_next cannot fail.
KM_RESULT km_done_check(km_span done, uint64_t *frame_id, size_t *outcome_count);
km_outcome km_done_next(km_span *done);
