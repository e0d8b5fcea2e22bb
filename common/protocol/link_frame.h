// Both sides of link.proto's Work and Done frames, read and written without copies. A coordinator writes Work and reads
// Done; a worker reads Work and writes Done. Neither side trusts what it reads. The link's other messages are rare, and
// go through protobuf-c.
#pragma once

#include "common/base/buffer.h"

// A frame holds jobs of one class, and each class has its own window at a worker, in this order in Hello.
typedef enum { KM_COST_SYMMETRIC, KM_COST_ASYMMETRIC, KM_COST_GENERATION, KM_COST_CLASSES } km_cost_class;

typedef struct {
    uint32_t operation; // A worker task, or the id of an operation on data.
    // Both count from 1 into the frame's versions. 0 is none.
    uint32_t version, target_version;
    km_span request;
} km_frame_job;

typedef struct {
    uint64_t code;
    km_span message, response;
} km_outcome;

// ---- Writing Work

// Begins a ToWorker message. Put its versions and jobs, each version before the first job that uses it. Then close it
// with what this returned.
size_t km_work_open(km_buffer *out, uint64_t frame_id, bool asymmetric);
// `record` is an encoded WrappedVersion.
void km_work_put_version(km_buffer *out, km_span record);
void km_work_put_job(km_buffer *out, const km_frame_job *job);
// For the last job only. It leaves out the bytes of the request, which the caller sends after the buffer.
void km_work_put_job_head(km_buffer *out, const km_frame_job *job);
// `following_bytes` is the length of the request that was left out, or 0.
void km_work_close(km_buffer *out, size_t opened, size_t following_bytes);

// ---- Reading Work

typedef struct {
    uint64_t frame_id;
    size_t job_count;
} km_work_summary;

typedef struct {
    bool asymmetric;
    bool has_job; // False also if the first job is malformed.
    km_frame_job job;
} km_work_start;

// Whether a ToWorker message is a Work and nothing else. If so, *work is its contents.
bool km_work_of_message(km_span message, km_span *work);
// Reads no further than the first job. The frame need not have been checked.
km_work_start km_work_peek(km_span work);
// Checks that the frame splits into fields, and is within the limits. Unless `versions` is NULL, it is filled with an
// index of the frame's versions, which borrows from the frame.
KM_RESULT km_work_check(km_span work, km_work_summary *summary, km_buffer *versions);
// The encoded WrappedVersion that a job names. Empty if the frame has no such version.
km_span km_work_version(const km_buffer *versions, size_t number);
// Takes the next job of a checked frame. False if that job is malformed; the ones after it can still be taken.
bool km_work_take_job(km_span *work, km_frame_job *out);

// ---- Writing Done

// Begins a ToCoordinator message. Put one outcome for each job, in order. Then close it with what this returned.
size_t km_done_open(km_buffer *out, uint64_t frame_id);
void km_done_close(km_buffer *out, size_t opened);
void km_done_put_failure(km_buffer *out, const km_status *failure);

typedef struct {
    size_t outcome, response;
} km_open_response;

// Begins the outcome of a job that succeeds, so that its response can be appended in place. To abandon it, truncate the
// buffer to the length that it had before.
km_open_response km_done_open_response(km_buffer *out);
void km_done_close_response(km_buffer *out, km_open_response opened);

// ---- Reading Done

// Whether a ToCoordinator message begins with a Done. If so, *done is its contents.
bool km_done_of_message(km_span message, km_span *done);
// Checks that the frame splits into fields, so that km_done_next can be called outcome_count times.
KM_RESULT km_done_check(km_span done, uint64_t *frame_id, size_t *outcome_count);
// A malformed outcome is given as a failure with KM_INTERNAL.
km_outcome km_done_next(km_span *done);
