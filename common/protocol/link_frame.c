#include "common/protocol/link_frame.h"

#include "common/base/limits.h"
#include "common/formats/wire.h"

// Field numbers in link.proto.
enum { TO_WORKER_WORK = 1 };
enum { WORK_FRAME_ID = 1, WORK_VERSION, WORK_JOB, WORK_ASYMMETRIC };
enum { JOB_OPERATION = 1, JOB_VERSION, JOB_TARGET_VERSION, JOB_REQUEST };
enum { TO_COORDINATOR_DONE = 1 };
enum { DONE_FRAME_ID = 1, DONE_OUTCOME };
enum { OUTCOME_CODE = 1, OUTCOME_MESSAGE, OUTCOME_RESPONSE };

// A job names at most two.
enum { MAX_VERSIONS = 2 * KM_MAX_FRAME_CALLS };

size_t km_work_open(km_buffer *out, uint64_t frame_id, bool asymmetric) {
    size_t opened = km_wire_open(out, TO_WORKER_WORK);
    km_wire_put_number(out, WORK_FRAME_ID, frame_id);
    km_wire_put_number(out, WORK_ASYMMETRIC, asymmetric);
    return opened;
}

void km_work_put_version(km_buffer *out, km_span record) {
    km_wire_put_bytes(out, WORK_VERSION, record);
}

// Writes a job up to the bytes of its request.
KM_WIRE_INLINE size_t open_job(km_buffer *out, const km_frame_job *job) {
    size_t opened = km_wire_open(out, WORK_JOB);
    km_wire_put_number(out, JOB_OPERATION, job->operation);
    km_wire_put_number(out, JOB_VERSION, job->version);
    km_wire_put_number(out, JOB_TARGET_VERSION, job->target_version);
    km_wire_put_header(out, JOB_REQUEST, job->request.len);
    return opened;
}

void km_work_put_job(km_buffer *out, const km_frame_job *job) {
    size_t opened = open_job(out, job);
    km_buffer_append(out, job->request);
    km_wire_close(out, opened);
}

void km_work_put_job_head(km_buffer *out, const km_frame_job *job) {
    size_t opened = open_job(out, job);
    km_wire_close_with(out, opened, job->request.len);
}

void km_work_close(km_buffer *out, size_t opened, size_t following_bytes) {
    km_wire_close_with(out, opened, following_bytes);
}

bool km_work_of_message(km_span message, km_span *work) {
    km_field body;
    if (!km_wire_take(&message, &body) || body.number != TO_WORKER_WORK || message.len > 0)
        return false;
    *work = body.bytes;
    return true;
}

KM_WIRE_INLINE bool read_job(km_span bytes, km_frame_job *job) {
    *job = (km_frame_job){0};
    for (km_field field; bytes.len > 0;) {
        if (!km_wire_take(&bytes, &field) || field.value > UINT32_MAX)
            return false;
        if (field.number == JOB_REQUEST)
            job->request = field.bytes;
        else if (field.number == JOB_OPERATION)
            job->operation = (uint32_t)field.value;
        else if (field.number == JOB_VERSION)
            job->version = (uint32_t)field.value;
        else if (field.number == JOB_TARGET_VERSION)
            job->target_version = (uint32_t)field.value;
    }
    return true;
}

km_work_start km_work_peek(km_span work) {
    km_work_start start = {0};
    for (km_field field; km_wire_take(&work, &field);) {
        if (field.number == WORK_ASYMMETRIC && field.value) {
            start.asymmetric = true;
        } else if (field.number == WORK_JOB) {
            start.has_job = read_job(field.bytes, &start.job);
            break;
        }
    }
    return start;
}

// The index is an array of spans.
km_status km_work_check(km_span work, km_work_summary *summary, km_buffer *versions) {
    if (versions)
        versions->len = 0;

    uint64_t frame_id = 0;
    size_t job_count = 0, version_count = 0;
    for (km_field field; work.len > 0;) {
        if (!km_wire_take(&work, &field))
            return km_fail(KM_INVALID, "a Work frame is not well-formed protobuf");
        if (field.number == WORK_JOB) {
            job_count++;
        } else if (field.number == WORK_VERSION) {
            version_count++;
            if (versions && version_count <= MAX_VERSIONS)
                km_buffer_append(versions, (km_span){(const uint8_t *)&field.bytes, sizeof field.bytes});
        } else if (field.number == WORK_FRAME_ID) {
            frame_id = field.value;
        }
    }

    if (job_count > KM_MAX_FRAME_CALLS || version_count > MAX_VERSIONS)
        return km_fail(KM_INVALID, "a Work frame has at most %d jobs and %d versions", KM_MAX_FRAME_CALLS,
                       MAX_VERSIONS);
    *summary = (km_work_summary){.frame_id = frame_id, .job_count = job_count};
    return KM_SUCCESS;
}

km_span km_work_version(const km_buffer *versions, size_t number) {
    km_span record = {0};
    if (number > 0 && number <= versions->len / sizeof record)
        memcpy(&record, versions->data + (number - 1) * sizeof record, sizeof record);
    return record;
}

bool km_work_take_job(km_span *work, km_frame_job *out) {
    for (km_field field; km_wire_take(work, &field);)
        if (field.number == WORK_JOB)
            return read_job(field.bytes, out);
    return false;
}

size_t km_done_open(km_buffer *out, uint64_t frame_id) {
    size_t opened = km_wire_open(out, TO_COORDINATOR_DONE);
    km_wire_put_number(out, DONE_FRAME_ID, frame_id);
    return opened;
}

void km_done_close(km_buffer *out, size_t opened) {
    km_wire_close(out, opened);
}

void km_done_put_failure(km_buffer *out, const km_status *failure) {
    size_t outcome = km_wire_open(out, DONE_OUTCOME);
    km_wire_put_number(out, OUTCOME_CODE, failure->code);
    km_wire_put_bytes(out, OUTCOME_MESSAGE, km_span_of(failure->message));
    km_wire_close(out, outcome);
}

km_open_response km_done_open_response(km_buffer *out) {
    size_t outcome = km_wire_open(out, DONE_OUTCOME);
    size_t response = km_wire_open(out, OUTCOME_RESPONSE);
    return (km_open_response){.outcome = outcome, .response = response};
}

void km_done_close_response(km_buffer *out, km_open_response opened) {
    km_wire_close(out, opened.response);
    km_wire_close(out, opened.outcome);
}

bool km_done_of_message(km_span message, km_span *done) {
    km_field body;
    if (!km_wire_take(&message, &body) || body.number != TO_COORDINATOR_DONE)
        return false;
    *done = body.bytes;
    return true;
}

km_status km_done_check(km_span done, uint64_t *frame_id, size_t *outcome_count) {
    *frame_id = 0;
    *outcome_count = 0;
    for (km_field field; done.len > 0;) {
        if (!km_wire_take(&done, &field))
            return km_fail(KM_INVALID, "its Done is not well-formed protobuf");
        if (field.number == DONE_FRAME_ID)
            *frame_id = field.value;
        else if (field.number == DONE_OUTCOME)
            (*outcome_count)++;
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
