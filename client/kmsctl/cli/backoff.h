// The calls of a bulk command, which slow down when the cluster answers RESOURCE_EXHAUSTED: a rate limit, or overload.
// Such a call was not carried out, so it is sent again. The command gives up when every call has been refused for as
// long as the client's timeout.
#pragma once

#include "client/kmsctl/cli/command.h"

// The pace of one series of calls. Start with {.client = client}.
typedef struct {
    km_client *client;
    km_status gave_up;        // Once this is a failure, every further call gets it and nothing is sent.
    bool refused;             // Until the first refusal, calls are not held back at all.
    size_t accepted;          // Calls that got through since the last refusal.
    int64_t refused_since_us; // The start of the present unbroken run of refusals.
    int64_t pause_us;
} km_backoff;

// As km_run: each request gets its reply, in the same place.
void km_backoff_run(km_backoff *backoff, const km_request *requests, size_t count, km_reply *replies);
// As km_run for one request, as km_rpc and as km_cli_call, for commands that make their calls one by one.
KM_RESULT km_backoff_run_one(km_client *client, const km_request *request, km_reply *reply);
KM_RESULT km_backoff_rpc(km_client *client, km_method_id method, const void *request, km_arena *arena, void *response);
KM_RESULT km_backoff_call(km_cli *cli, km_method_id method, const void *request, void *response);
