// overload KEY REFUSALS: keeps thousands of signatures with the RSA key KEY in flight until that many were refused as
// overload. Prints what became of the calls, as JSON. "overtaken" counts answers that came after a later call's
// refusal.
#include <keymill.h>

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/memory.h"
#include "common/base/span.h"

// MAX_SERVED ends a run against a cluster that refuses nothing.
enum { IN_FLIGHT = 16384, MAX_SERVED = 100000 };

static km_client *client;
// This padding gives the same signature every time.
static km_request request = {
    .op = KM_OP_SIGN, .input = {(const uint8_t *)"overload", 8}, .padding = KM_PADDING_PKCS1V15};
static km_reply expected;
static atomic_long in_flight, served, refused, failed, wrong, overtaken, last_refused;

static void on_reply(void *context, const km_reply *reply) {
    long number = *(long *)context;
    free(context);
    if (reply->status.code == KM_OK) {
        served++;
        wrong += !km_span_equal(km_secret_span(&reply->output), km_secret_span(&expected.output));
        overtaken += number < last_refused;
    } else if (reply->status.code == KM_BUSY) {
        refused++;
        last_refused = number;
    } else if (++failed == 1) {
        fprintf(stderr, "overload: %s\n", reply->status.message);
    }
    in_flight--;
}

static void submit(long number) {
    long *context = malloc(sizeof *context);
    if (!context)
        abort();
    *context = number;
    in_flight++;
    if (km_submit(client, &request, on_reply, context).code != KM_OK) {
        free(context);
        in_flight--;
        failed++;
    }
}

int main(int argc, char **argv) {
    uint64_t wanted = 0;
    if (argc != 3 || !km_span_to_u64(km_span_of(argv[2]), &wanted) ||
        km_client_open(NULL, NULL, &client).code != KM_OK) {
        fprintf(stderr, "usage: overload KEY REFUSALS, with KEYMILL_ADDR and KEYMILL_TOKEN set\n");
        return 2;
    }
    request.key = argv[1];
    if (km_run(client, &request, 1, &expected).code != KM_OK || expected.status.code != KM_OK) {
        fprintf(stderr, "overload: the first signature failed: %s\n", expected.status.message);
        return 1;
    }
    long offered = 0;
    while ((uint64_t)refused < wanted && served < MAX_SERVED && failed == 0) {
        if (in_flight < IN_FLIGHT)
            submit(offered++);
        else
            usleep(1000);
    }
    while (in_flight > 0)
        usleep(1000);
    printf("{\"offered\":%ld,\"served\":%ld,\"refused\":%ld,\"failed\":%ld,\"wrong\":%ld,\"overtaken\":%ld}\n", offered,
           (long)served, (long)refused, (long)failed, (long)wrong, (long)overtaken);
    km_reply_free(&expected);
    km_client_free(&client);
    return 0;
}
