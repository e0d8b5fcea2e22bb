// SLIP, the reply parser, and a serial line on which the test plays the card.
#include "worker/drivers/cryptech/line.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/thread.h"
#include "common/system/file.h"
#include "tests/support/unit.h"
#include "worker/drivers/cryptech/reply.h"
#include "worker/drivers/cryptech/slip.h"
#include "worker/drivers/cryptech/xdr.h"

enum { PATIENCE_MS = 60000 };

TEST(slip_gives_back_any_message_however_it_is_cut) {
    static const uint8_t alphabet[] = {0xC0, 0xDB, 0xDC, 0xDD, 0};
    uint64_t seed = test_seed();
    KM_AUTO(km_slip_decoder) decoder = {0};
    for (int round = 0; round < 500; round++) {
        KM_AUTO(km_buffer) message = {0};
        KM_AUTO(km_buffer) frame = {0};
        for (uint32_t left = 1 + test_random(&seed) % 20; left > 0; left--)
            km_buffer_append_byte(&message, alphabet[test_random(&seed) % sizeof alphabet]);
        km_slip_encode(km_buffer_span(&message), &frame);
        km_span head = {frame.data, test_random(&seed) % frame.len};
        km_span tail = km_span_from(km_buffer_span(&frame), head.len);
        assert_false(km_slip_take(&decoder, &head));
        assert_true(km_slip_take(&decoder, &tail));
        assert_span_equal(km_buffer_span(&decoder.message), km_buffer_span(&message));
    }
}

TEST(only_a_reply_of_the_exact_shape_is_taken) {
    KM_AUTO(km_buffer) message = {0};
    const uint32_t words[] = {KM_CARD_MATCH, 9, KM_CARD_OK, 3, 1};
    for (size_t i = 0; i < KM_COUNT(words); i++)
        km_buffer_append_u32(&message, words[i]);
    km_xdr_put_bytes(&message, km_span_of("sixteen byte id."));
    size_t whole = message.len;
    km_buffer_append_u32(&message, 0);
    km_card_reply reply;
    for (size_t len = 0; len <= message.len; len++)
        assert_int_equal(km_card_reply_parse(KM_CARD_MATCH, (km_span){message.data, len}, &reply).code,
                         len == whole ? KM_OK : KM_UNAVAILABLE);
    assert_true(reply.number == 3 && reply.count == 1 && km_span_is(reply.items[0], "sixteen byte id."));
    assert_fails(km_card_reply_parse(KM_CARD_SIGN, (km_span){message.data, whole}, &reply), KM_UNAVAILABLE, "garbage");
}

typedef struct {
    km_card_port *port;
    km_buffer request; // The card echoes it.
    km_span reply;
    km_status status;
    pthread_t thread;
} caller;

static void *call(void *argument) {
    caller *self = argument;
    self->status = km_card_port_exchange(self->port, km_buffer_span(&self->request), PATIENCE_MS, &self->reply);
    return NULL;
}

// Returns once the card has the request.
static void start_call(km_card_line *line, int card, caller *self) {
    bool took_line = false;
    assert_ok(km_card_port_open(line, 1, &took_line, &self->port));
    km_buffer_append_u32(&self->request, KM_CARD_SIGN);
    km_buffer_append_u32(&self->request, km_card_port_client(self->port));
    assert_ok(km_thread_start("caller", call, self, &self->thread));
    KM_AUTO(km_slip_decoder) decoder = {0};
    uint8_t byte = 0;
    do
        assert_int_equal(read(card, &byte, 1), 1);
    while (!km_slip_take(&decoder, &(km_span){&byte, 1}));
}

static void send_to_host(int card, km_span message) {
    KM_AUTO(km_buffer) frame = {0};
    km_slip_encode(message, &frame);
    assert_ok(km_write_all(card, km_buffer_span(&frame), "the line"));
}

TEST(replies_that_overtake_each_other_reach_their_own_callers) {
    int card = posix_openpt(O_RDWR | O_NOCTTY);
    assert_true(card >= 0 && grantpt(card) == 0 && unlockpt(card) == 0);
    KM_AUTO_PTR(km_card_line) line = km_card_line_new(KM_CARD_SERIAL, ptsname(card));
    caller callers[3] = {0};
    for (size_t i = 0; i < KM_COUNT(callers); i++)
        start_call(line, card, &callers[i]);
    send_to_host(card, km_span_of("noise"));
    for (caller *answered = &callers[2]; answered > callers; answered--) {
        send_to_host(card, km_buffer_span(&answered->request));
        pthread_join(answered->thread, NULL);
        assert_ok(answered->status);
        assert_span_equal(answered->reply, km_buffer_span(&answered->request));
    }
    km_card_line_interrupt(line);
    pthread_join(callers[0].thread, NULL);
    assert_fails(callers[0].status, KM_UNAVAILABLE, "given up");
    for (size_t i = 0; i < KM_COUNT(callers); i++) {
        km_card_port_free(&callers[i].port);
        km_buffer_free(&callers[i].request);
    }
    close(card);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(slip_gives_back_any_message_however_it_is_cut),
                                       cmocka_unit_test(only_a_reply_of_the_exact_shape_is_taken),
                                       cmocka_unit_test(replies_that_overtake_each_other_reach_their_own_callers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
