// library_exhaustion KEY: CMocka tests of libkeymill in a process that runs out of memory, descriptors or threads,
// against the cluster that the environment names. KEY is an AES key, and KEY-ec an ECDSA one.
#include <keymill.h>

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>

#include "common/base/memory.h"
#include "tests/support/loopback.h"
#include "tests/support/own_process.h"
#include "tests/support/shortages.h"

static const char *aes;
static char ecdsa[160], describe_request[160];
static uint8_t large[100 << 10];

typedef struct {
    km_status status;
    atomic_bool done;
} outcome;

static void keep_status(void *context, const km_reply *reply) {
    outcome *kept = context;
    kept->status = reply->status;
    if (reply->status.code == KM_OK && reply->output.len < sizeof large)
        kept->status = km_fail(KM_DATA_LOSS, "the ciphertext is too short");
    kept->done = true;
}

static KM_RESULT encrypt_asynchronously(km_client *client) {
    outcome kept = {0};
    KM_TRY(
        km_submit(client, &(km_request){.op = KM_OP_ENCRYPT, .key = aes, .input = KM_SPAN(large)}, keep_status, &kept));
    WAIT_FOR(kept.done);
    return kept.status;
}

static KM_RESULT round_trip(km_client *client) {
    KM_AUTO(km_secret) ciphertext = {0}, text = {0}, bytes = {0}, plaintext = {0};
    KM_TRY(km_encrypt(client, aes, KM_SPAN(large), (km_span){0}, &ciphertext));
    KM_TRY(km_to_text(km_secret_span(&ciphertext), &text));
    KM_TRY(km_from_text(km_secret_span(&text), &bytes));
    KM_TRY(km_decrypt(client, aes, km_secret_span(&bytes), (km_span){0}, &plaintext));
    return km_span_equal(km_secret_span(&plaintext), KM_SPAN(large)) ? KM_SUCCESS : km_fail(KM_DATA_LOSS, "wrong");
}

static KM_RESULT use_every_path(km_client **client) {
    KM_AUTO(km_secret) pem = {0}, json = {0};
    KM_AUTO(km_reply) data_key = {0};
    if (!*client)
        KM_TRY(km_client_open(NULL, NULL, client));
    KM_TRY(km_run(*client, &(km_request){.op = KM_OP_DATA_KEY, .key = aes}, 1, &data_key));
    KM_TRY(encrypt_asynchronously(*client));
    KM_TRY(round_trip(*client));
    KM_TRY(km_key_public(*client, ecdsa, 0, &pem));
    KM_TRY(km_invoke_json(*client, "DescribeKey", describe_request, &json));
    bool whole = data_key.extra.len > 0 && strstr((char *)pem.data, "END PUBLIC KEY") && strstr((char *)json.data, aes);
    return whole ? KM_SUCCESS : km_fail(KM_DATA_LOSS, "an answer is not whole");
}

// Returns whether the first refusal was reached.
static bool run_with_refusals(unsigned first, uint32_t more) {
    test_descriptors before = test_descriptors_since(NULL);
    km_client *client = NULL;
    requests = 0;
    also_refused = more;
    first_refused = first;
    km_status status = use_every_path(&client);
    bool reached = requests >= first;
    first_refused = 0;

    bool names_cause = strstr(status.message, "out of memory") || strstr(status.message, strerror(EMFILE)) ||
                       strstr(status.message, strerror(EAGAIN)) || strstr(status.message, "was lost");
    if (status.code != KM_OK && !names_cause)
        FAIL("refusing request %u and %#x gave: %s", first, more, status.message);
    if (status.code != KM_OK && client)
        assert_ok(use_every_path(&client));
    km_client_free(&client);
    test_descriptors left = test_descriptors_since(&before);
    assert_int_equal(test_descriptors_count(&left), 0);
    return reached;
}

static unsigned requests_in_a_run;

TEST(each_single_refusal_is_overcome_or_named_and_the_client_goes_on) {
    while (run_with_refusals(requests_in_a_run + 1, 0))
        requests_in_a_run++;
    assert_true(requests_in_a_run > 30);
}

TEST(so_are_bursts_of_refusals) {
    uint64_t seed = test_seed();
    for (int round = 0; round < 8; round++) {
        unsigned first = 1 + test_random(&seed) % requests_in_a_run;
        run_with_refusals(first, test_random(&seed) & 0xFF);
    }
}

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    aes = argv[1];
    snprintf(ecdsa, sizeof ecdsa, "%s-ec", aes);
    snprintf(describe_request, sizeof describe_request, "{\"key\":\"%s\"}", aes);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_single_refusal_is_overcome_or_named_and_the_client_goes_on),
        cmocka_unit_test(so_are_bursts_of_refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
