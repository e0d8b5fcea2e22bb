#include "client/lib/deadlines.h"

#include <utlist.h>

#include "client/lib/dialling.h"

static void expire_calls(km_subchannels *subchannels, int64_t now) {
    km_call_table *calls = subchannels->calls;
    while (calls->oldest && now - calls->oldest->submitted_us >= calls->timeout_us) {
        km_pending_call *call = calls->oldest;
        km_status cause = call->status;
        if (cause.code == KM_OK && km_subchannels_usable(subchannels) == 0)
            cause = km_dialling_failure(subchannels);
        call->status = km_fail(KM_DEADLINE, "no answer within the timeout of %lld ms%s%s",
                               (long long)(calls->timeout_us / KM_US_PER_MS), cause.code ? ": " : "", cause.message);
        km_call_table_finish(calls, call);
    }
}

// A call waits for a coordinator for a fixed time, and then for the attempts to connect that began within that time.
// So refused connections fail it soon, and a slow handshake does not.
static void fail_calls_without_coordinator(km_subchannels *subchannels, int64_t now) {
    km_call_table *calls = subchannels->calls;
    if (km_subchannels_usable(subchannels) > 0) {
        subchannels->last_usable_us = now;
        return;
    }

    int64_t known_until = KM_MIN(now, km_dialling_in_progress_since(subchannels));
    if (known_until - subchannels->last_usable_us < KM_CLIENT_RETRY_FOR_US || !calls->queued.first)
        return;
    km_status failure = km_dialling_failure(subchannels);
    km_pending_call *call = NULL, *next = NULL;
    DL_FOREACH_SAFE(calls->queued.first, call, next) {
        if (known_until - call->submitted_us >= KM_CLIENT_RETRY_FOR_US) {
            call->status = failure;
            km_call_table_finish(calls, call);
        }
    }
}

void km_deadlines_enforce(km_subchannels *subchannels, int64_t now_us) {
    expire_calls(subchannels, now_us);
    fail_calls_without_coordinator(subchannels, now_us);
}
