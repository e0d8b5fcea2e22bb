// overload KEY SECONDS: signs with KEY as fast as the cluster serves, and then offers it ten times that rate for as
// long. Prints what was served in each half, what was refused, and how long refusals and answers took, as JSON.
#include <keymill.h>

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/span.h"

enum { IN_FLIGHT = 32, FACTOR = 10, MAX_SECONDS = 60 };

static km_client *client;
static km_request request = {.op = KM_OP_SIGN, .input = {(const uint8_t *)"overload", 8}};
static atomic_bool looping = true;
static atomic_long in_flight, served, refused, failed, served_wait_us, refused_wait_us;

static void submit(void);

static void on_reply(void *context, const km_reply *reply) {
    int64_t *sent_us = context, waited_us = km_now_us() - *sent_us;
    free(sent_us);
    if (reply->status.code == KM_OK) {
        served++;
        served_wait_us += waited_us;
    } else if (reply->status.code == KM_BUSY) {
        refused++;
        refused_wait_us += waited_us;
    } else if (++failed == 1) {
        fprintf(stderr, "overload: %s\n", reply->status.message);
    }
    if (looping)
        submit();
    in_flight--;
}

static void submit(void) {
    int64_t *sent_us = malloc(sizeof *sent_us);
    if (!sent_us)
        abort();
    *sent_us = km_now_us();
    in_flight++;
    if (km_submit(client, &request, on_reply, sent_us).code != KM_OK) {
        free(sent_us);
        in_flight--;
        failed++;
    }
}

static void await_replies(void) {
    while (in_flight > 0)
        usleep(1000);
}

int main(int argc, char **argv) {
    uint64_t seconds = 0;
    if (argc != 3 || !km_span_to_u64(km_span_of(argv[2]), &seconds) || seconds < 1 || seconds > MAX_SECONDS ||
        km_client_open(NULL, NULL, &client).code != KM_OK) {
        fprintf(stderr, "usage: overload KEY SECONDS, with KEYMILL_ADDR and KEYMILL_TOKEN set\n");
        return 2;
    }
    request.key = argv[1];
    for (int i = 0; i < IN_FLIGHT; i++)
        submit();
    sleep((unsigned)seconds);
    looping = false;
    long peak = served, offered = 0;
    await_replies();

    served = served_wait_us = 0;
    int64_t start_us = km_now_us(), length_us = (int64_t)seconds * KM_US_PER_SECOND;
    for (int64_t passed_us; (passed_us = km_now_us() - start_us) < length_us; usleep(2000))
        for (; offered < FACTOR * peak * passed_us / length_us; offered++)
            submit();
    long served_in_time = served;
    await_replies();
    printf("{\"peak\":%ld,\"offered\":%ld,\"served\":%ld,\"refused\":%ld,\"failed\":%ld,\"mean_refusal_us\":%ld,"
           "\"mean_answer_us\":%ld}\n",
           peak, offered, served_in_time, (long)refused, (long)failed, refused_wait_us / KM_MAX(refused, 1),
           served_wait_us / KM_MAX(served, 1));
    km_client_free(&client);
    return 0;
}
