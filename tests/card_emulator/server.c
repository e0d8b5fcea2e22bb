#include "tests/card_emulator/server.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "tests/card_emulator/fault.h"
#include "worker/drivers/cryptech/slip.h"

// A peer that passes either of the last two is not read until it has caught up.
enum { MAX_PEERS = 64, MAX_HELD_REPLIES = 64, MAX_OUTPUT_BYTES = 1 << 20 };

typedef struct {
    int fd;          // -1 for a free slot.
    uint32_t client; // The number that the multiplexer gives it.
    km_slip_decoder decoder;
    km_buffer input, output;
    unsigned held_replies;
} peer;

typedef struct held_reply {
    peer *peer; // NULL once it has gone.
    km_buffer message;
    km_emu_signature signature; // Done from the start, unless the timing model has it.
    int64_t due_us;
    struct held_reply *next;
} held_reply;

typedef struct {
    km_emu_card *card;
    km_emu_server_config config;
    peer peers[MAX_PEERS];
    held_reply *held;
    uint32_t connections;
} server;

static void hang_up(server *self, peer *gone) {
    for (held_reply *reply = self->held; reply; reply = reply->next)
        if (reply->peer == gone)
            reply->peer = NULL;
    if (self->config.multiplexer)
        km_emu_log_out(self->card, gone->client);
    km_slip_decoder_free(&gone->decoder);
    km_buffer_free(&gone->input);
    km_buffer_free(&gone->output);
    bool is_terminal = gone->fd == self->config.terminal; // A serial line has no connection to close.
    if (!is_terminal)
        close(gone->fd);
    *gone = (peer){.fd = is_terminal ? gone->fd : -1};
}

static void lose_power(server *self) {
    for (size_t i = 0; i < MAX_PEERS; i++)
        if (self->peers[i].fd >= 0)
            hang_up(self, &self->peers[i]);
    km_emu_restart(self->card);
}

static void admit(server *self, int fd) {
    for (size_t i = 0; i < MAX_PEERS && fd >= 0; i++) {
        if (self->peers[i].fd < 0) {
            self->peers[i] = (peer){.fd = fd, .client = ++self->connections};
            return;
        }
    }
    if (fd >= 0)
        close(fd);
}

static void answer(server *self, peer *from, km_emu_fault fault) {
    int64_t now_us = km_now_us(); // Before OpenSSL signs: that time is part of what the model allows.
    km_buffer *request = &from->decoder.message;
    for (size_t i = 0; i < 4 && self->config.multiplexer && request->len >= 8; i++)
        request->data[4 + i] = (uint8_t)(from->client >> (24 - 8 * i));
    held_reply *reply = KM_NEW(held_reply);
    *reply = (held_reply){.peer = from, .signature.stage = KM_EMU_DONE};
    km_emu_call call = km_emu_answer_with_fault(self->card, fault, km_buffer_span(request), &reply->message);
    if (call.code == KM_CARD_PIN_INCORRECT)
        reply->due_us = now_us + KM_CARD_WRONG_PIN_DELAY_MS * KM_US_PER_MS / self->config.timing.speed_up;
    if (call.rsa_bits && self->config.timed) {
        reply->signature.bits = call.rsa_bits;
        km_emu_timing_add(&self->config.timing, &reply->signature, now_us);
    }
    from->held_replies++;
    LL_APPEND(self->held, reply);
}

static bool takes_requests(const server *self, const peer *from) {
    return from->held_replies < (self->config.multiplexer ? 1 : MAX_HELD_REPLIES) &&
           from->output.len < MAX_OUTPUT_BYTES;
}

static void answer_requests(server *self, peer *from) {
    while (from->input.len > 0 && takes_requests(self, from)) {
        km_span rest = km_buffer_span(&from->input);
        bool complete = km_slip_take(&from->decoder, &rest);
        km_buffer_consume(&from->input, from->input.len - rest.len);
        km_emu_fault fault = km_emu_fault_read(self->config.fault_path);
        if (fault == KM_EMU_VANISH)
            lose_power(self);
        else if (complete)
            answer(self, from, fault);
    }
}

// Returns when to look again.
static int64_t release_replies(server *self) {
    int64_t now_us = km_now_us(), next_us = km_emu_timing_advance(&self->config.timing, now_us);
    for (held_reply **link = &self->held; *link;) {
        held_reply *reply = *link;
        if (reply->due_us > now_us || reply->signature.stage != KM_EMU_DONE) {
            next_us = reply->due_us > now_us ? KM_MIN(next_us, reply->due_us) : next_us;
            link = &reply->next;
            continue;
        }
        if (reply->peer && reply->message.len > 0)
            km_slip_encode(km_buffer_span(&reply->message), &reply->peer->output);
        if (reply->peer)
            reply->peer->held_replies--;
        *link = reply->next;
        km_buffer_free(&reply->message);
        free(reply);
    }
    return next_us;
}

static void transfer(server *self, peer *with, short events) {
    if (events & POLLOUT) {
        ssize_t sent = write(with->fd, with->output.data, with->output.len);
        km_buffer_consume(&with->output, (size_t)KM_MAX(sent, 0));
    } else if (events) {
        ssize_t got = read(with->fd, km_buffer_reserve(&with->input, KM_KIB(16)), KM_KIB(16));
        with->input.len += (size_t)KM_MAX(got, 0);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            hang_up(self, with);
    }
    if ((events & POLLOUT) && (events & (POLLHUP | POLLERR)))
        hang_up(self, with);
}

static void log_counters(const server *self) {
    const km_emu_card *card = self->card;
    size_t keys = 0, logins = 0, handles = 0;
    for (const km_emu_key *key = card->keys; key; key = key->next)
        keys++;
    for (size_t i = 0; i < KM_COUNT(card->logins); i++)
        logins += card->logins[i].user != 0;
    for (size_t i = 0; i < KM_COUNT(card->handles); i++)
        handles += card->handles[i].number != 0;
    km_log(KM_LOG_INFO, "counters", "keys", KM_LOG_NUMBER(keys), "logins", KM_LOG_NUMBER(logins), "handles",
           KM_LOG_NUMBER(handles), "signatures", KM_LOG_NUMBER(card->signatures), "most_in_flight",
           KM_LOG_NUMBER(self->config.timing.most_in_flight), "wrong_pins", KM_LOG_NUMBER(card->wrong_pins));
}

static int catch_signals(void) {
    sigset_t caught;
    sigemptyset(&caught);
    sigaddset(&caught, SIGTERM);
    sigaddset(&caught, SIGINT);
    sigaddset(&caught, SIGUSR1);
    sigprocmask(SIG_BLOCK, &caught, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    return signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC);
}

// Returns false when it is time to stop.
static bool take_turn(server *self, int signals) {
    enum { LISTENER = MAX_PEERS, SIGNALS };
    struct pollfd waits[] = {[LISTENER] = {self->config.listener, POLLIN, 0}, [SIGNALS] = {signals, POLLIN, 0}};
    int64_t next_us = release_replies(self);
    for (size_t i = 0; i < MAX_PEERS; i++) {
        const peer *one = &self->peers[i];
        bool ready = takes_requests(self, one);
        next_us = ready && one->input.len > 0 ? 0 : next_us;
        waits[i] = (struct pollfd){.fd = one->fd};
        waits[i].events = (short)((ready && one->input.len == 0 ? POLLIN : 0) | (one->output.len > 0 ? POLLOUT : 0));
    }
    int64_t wait_us = next_us - km_now_us();
    struct timespec timeout = km_timespec(KM_MAX(wait_us, 0));
    ppoll(waits, KM_COUNT(waits), next_us == KM_EMU_NEVER ? NULL : &timeout, NULL);

    for (size_t i = 0; i < MAX_PEERS; i++)
        transfer(self, &self->peers[i], waits[i].revents);
    for (size_t i = 0; i < MAX_PEERS; i++)
        answer_requests(self, &self->peers[i]);
    if (waits[LISTENER].revents)
        admit(self, accept4(self->config.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    struct signalfd_siginfo caught = {0};
    if (waits[SIGNALS].revents && read(signals, &caught, sizeof caught) > 0 && caught.ssi_signo == SIGUSR1)
        log_counters(self);
    return caught.ssi_signo != SIGTERM && caught.ssi_signo != SIGINT;
}

void km_emu_serve(km_emu_card *card, const km_emu_server_config *config) {
    server self = {.card = card, .config = *config};
    for (size_t i = 0; i < MAX_PEERS; i++)
        self.peers[i].fd = -1;
    admit(&self, config->terminal);
    int signals = catch_signals();
    km_log(KM_LOG_INFO, "the emulated card is ready");
    while (take_turn(&self, signals))
        continue;
    lose_power(&self);
    for (held_reply *reply = self.held, *next = NULL; reply; reply = next) {
        next = reply->next;
        km_buffer_free(&reply->message);
        free(reply);
    }
    close(signals);
}
