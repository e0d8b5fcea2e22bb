// The end of a call: it is counted and audited, gives back what it holds, and is answered. Every call ends here exactly
// once, and may have been freed when one of these returns.
#pragma once

#include "coordinator/call/call.h"

// The `finished` hook of a call's job.
void km_call_finish(km_job *job, const km_status *status, km_span response);
void km_call_fail(km_call *call, km_status status);
// Fails a call for its token or its policies, with an audit record of the denial.
void km_call_deny(km_call *call, km_status status);
