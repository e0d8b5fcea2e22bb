// Defines the submitter's functions in the test program that includes it, in place of the real ones. Calls and queries
// then stay in flight until the test answers them.
#pragma once

#include "coordinator/pipeline/submitter.h"

enum { FAKE_SUBMITTER_MAX_CALLS = 2000 };

static struct fake_submitter {
    km_call *submitted[FAKE_SUBMITTER_MAX_CALLS];
    size_t submitted_count, cancelled_count;
    km_state_query *query;
    bool answer_at_once; // With the request as the response.
} fake;

void km_submitter_submit(km_submitter *submitter, km_call *call) {
    (void)submitter;
    fake.submitted[fake.submitted_count++] = call;
    if (fake.answer_at_once)
        call->done(call, &(km_status){.code = KM_OK}, call->request);
}

void km_submitter_submit_in_burst(km_submitter *submitter, km_call *call, int64_t now_us) {
    (void)now_us;
    km_submitter_submit(submitter, call);
}

void km_submitter_end_burst(km_submitter *submitter) {
    (void)submitter;
}

void km_submitter_query_state(km_submitter *submitter, km_state_query *query) {
    (void)submitter;
    fake.query = query;
}

void km_submitter_cancel(km_call *call) {
    (void)call;
    fake.cancelled_count++;
}
