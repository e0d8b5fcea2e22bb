// Packs jobs into a Work frame: it decides how many fit, and has the frame carry each key version once.
#pragma once

#include "common/protocol/link_frame.h"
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
