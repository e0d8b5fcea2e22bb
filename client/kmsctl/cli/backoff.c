#include "client/kmsctl/cli/backoff.h"

#include "client/lib/client.h"
#include "common/base/clock.h"
#include "common/system/process.h"

// A rate limit saves up one second's worth of calls, so pauses of up to a second cost no throughput.
#define FIRST_PAUSE_US (250 * KM_US_PER_MS)
#define LONGEST_PAUSE_US KM_US_PER_SECOND

// After a refusal, each round sends this fraction of what got through since. That also bounds the share of calls that
// the next refusal wastes.
enum { ROUND_DIVISOR = 4 };

// Sleeps before the next attempt, or sets backoff->gave_up.
static void pause_after(km_backoff *backoff, const km_status *refusal) {
    int64_t now_us = km_now_us();
    bool progressed = !backoff->refused || backoff->accepted > 0;
    if (progressed)
        backoff->refused_since_us = now_us;
    backoff->pause_us = progressed ? FIRST_PAUSE_US : KM_MIN(2 * backoff->pause_us, LONGEST_PAUSE_US);
    backoff->refused = true;
    backoff->accepted = 0;

    int64_t left_us = backoff->refused_since_us + backoff->client->timeout_ms * KM_US_PER_MS - now_us;
    if (left_us <= 0) {
        backoff->gave_up = km_fail(KM_BUSY, "gave up after %g s (--timeout) in which every call was refused: %.150s",
                                   backoff->client->timeout_ms / 1000.0, refusal->message);
        return;
    }

    // The jitter keeps commands that were refused together from coming back together.
    uint32_t random;
    km_random((uint8_t *)&random, sizeof random);
    int64_t pause_us = backoff->pause_us - random % (backoff->pause_us / 4);
    struct timespec pause = km_timespec(KM_MIN(pause_us, left_us));
    nanosleep(&pause, NULL);
}

static size_t round_size(const km_backoff *backoff) {
    return backoff->refused ? KM_MAX(backoff->accepted / ROUND_DIVISOR, 1) : SIZE_MAX;
}

// Sends the first requests whose place in `replies` holds a refusal. Returns how many were not refused this time.
static size_t run_round(km_backoff *backoff, const km_request *requests, size_t count, km_reply *replies) {
    KM_AUTO(km_arena) arena = {0};
    size_t room = KM_MIN(round_size(backoff), count), sent = 0;
    size_t *places = KM_ARENA_NEW(&arena, size_t, room);
    km_request *round = KM_ARENA_NEW(&arena, km_request, room);
    km_reply *answers = KM_ARENA_NEW(&arena, km_reply, room);
    for (size_t i = 0; i < count && sent < room; i++) {
        if (replies[i].status.code == KM_BUSY) {
            places[sent] = i;
            round[sent++] = requests[i];
        }
    }
    __attribute__((unused)) km_status first_failure = km_run(backoff->client, round, sent, answers);

    const km_status *refusal = NULL;
    size_t accepted = 0;
    for (size_t i = 0; i < sent; i++) {
        replies[places[i]] = answers[i];
        if (answers[i].status.code == KM_BUSY)
            refusal = &answers[i].status;
        else
            accepted++;
    }
    backoff->accepted += accepted;
    if (refusal)
        pause_after(backoff, refusal);
    return accepted;
}

void km_backoff_run(km_backoff *backoff, const km_request *requests, size_t count, km_reply *replies) {
    for (size_t i = 0; i < count; i++)
        replies[i] = (km_reply){.status.code = KM_BUSY};
    for (size_t left = count; left > 0 && backoff->gave_up.code == KM_OK;)
        left -= run_round(backoff, requests, count, replies);
    for (size_t i = 0; i < count; i++)
        if (replies[i].status.code == KM_BUSY)
            replies[i].status = backoff->gave_up;
}

km_status km_backoff_run_one(km_client *client, const km_request *request, km_reply *reply) {
    km_backoff_run(&(km_backoff){.client = client}, request, 1, reply);
    return reply->status;
}

km_status km_backoff_rpc(km_client *client, km_method_id method, const void *request, km_arena *arena, void *response) {
    km_backoff backoff = {.client = client};
    for (;;) {
        km_status status = km_rpc(client, method, request, arena, response);
        if (status.code != KM_BUSY)
            return status;
        pause_after(&backoff, &status);
        KM_TRY(backoff.gave_up);
    }
}

km_status km_backoff_call(km_cli *cli, km_method_id method, const void *request, void *response) {
    KM_TRY(km_cli_connect(cli));
    return km_backoff_rpc(cli->client, method, request, &cli->arena, response);
}
