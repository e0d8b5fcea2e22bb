#include "client/kmsctl/data/bulk_calls.h"

void km_bulk_calls_run(km_bulk_calls *calls, km_request *requests, size_t count, km_reply *replies) {
    if (count == 0)
        return;
    bool is_first = !calls->backoff.client;
    calls->backoff.client = calls->cli->client;
    if (calls->common->op != KM_OP_REWRAP) {
        km_backoff_run(&calls->backoff, requests, count, replies);
        return;
    }
    if (is_first)
        km_rewrap_batch_start(&calls->rewrap, calls->cli, calls->common);
    km_rewrap_batch_run(&calls->rewrap, &calls->backoff, requests, count, replies);
}
