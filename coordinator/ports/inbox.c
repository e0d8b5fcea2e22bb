// The on_ functions run on nng's threads, and deliver on the loop's. `lock` guards the two fields after it.
#include "coordinator/ports/inbox.h"

#include <stdlib.h>

#include "common/base/memory.h"
#include "coordinator/ports/connection_gate.h"

// Past this the listener stops reading, and senders feel it.
#define MAX_WAITING_BYTES KM_MIB(16)
enum { LETTER_OVERHEAD_BYTES = 256 };

struct km_inbox {
    km_loop *loop;
    km_listener *listener;
    km_connection_gate *gate;
    km_link_events events;
    pthread_cond_t has_room;
    pthread_mutex_t lock;
    size_t waiting_bytes;
    bool closing;
};

typedef struct {
    km_post post;
    km_inbox *inbox;
    uint32_t peer;
    size_t bytes;
    km_peer *joined;     // One of these two is set,
    km_message *message; // or the peer has left.
} letter;

static void deliver(km_post *post) {
    letter *item = KM_CONTAINER(post, letter, post);
    km_inbox *inbox = item->inbox;
    pthread_mutex_lock(&inbox->lock);
    inbox->waiting_bytes -= item->bytes;
    pthread_cond_broadcast(&inbox->has_room);
    pthread_mutex_unlock(&inbox->lock);
    if (item->joined)
        inbox->events.joined(inbox->events.context, item->joined);
    else if (item->message)
        inbox->events.received(inbox->events.context, item->peer, item->message);
    else
        inbox->events.left(inbox->events.context, item->peer);
    free(item->joined);
    free(item);
}

static void send_letter(km_inbox *inbox, letter contents) {
    letter *item = KM_NEW(letter);
    *item = contents;
    item->post.run = deliver;
    item->inbox = inbox;
    item->bytes += LETTER_OVERHEAD_BYTES;
    pthread_mutex_lock(&inbox->lock);
    while (inbox->waiting_bytes > MAX_WAITING_BYTES && !inbox->closing)
        pthread_cond_wait(&inbox->has_room, &inbox->lock);
    inbox->waiting_bytes += item->bytes;
    pthread_mutex_unlock(&inbox->lock);
    km_loop_post(inbox->loop, &item->post);
}

static void on_joined(void *context, const km_peer *peer) {
    km_peer *copy = KM_NEW(km_peer);
    *copy = *peer;
    send_letter(context, (letter){.joined = copy, .bytes = sizeof *copy});
}

static void on_received(void *context, uint32_t peer, km_message *message) {
    send_letter(context, (letter){.peer = peer, .message = message, .bytes = km_message_span(message).len});
}

static void on_left(void *context, uint32_t peer) {
    send_letter(context, (letter){.peer = peer});
}

km_status km_inbox_open(km_loop *loop, const km_listener_config *config, unsigned max_connections,
                        const km_link_events *events, km_inbox **out) {
    km_inbox *inbox = KM_NEW(km_inbox);
    *inbox = (km_inbox){
        .loop = loop, .events = *events, .has_room = PTHREAD_COND_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER};
    km_link_events handing_over = {.joined = on_joined, .received = on_received, .left = on_left, .context = inbox};
    inbox->gate = km_connection_gate_new(max_connections);
    km_status status = km_connection_gate_listen(inbox->gate, config, &handing_over, &inbox->listener);
    *out = inbox;
    return status;
}

km_listener *km_inbox_listener(const km_inbox *inbox) {
    return inbox->listener;
}

void km_inbox_keep(km_inbox *inbox, const km_peer *peer) {
    km_connection_gate_keep(inbox->gate, peer);
}

void km_inbox_close(km_inbox *inbox) {
    pthread_mutex_lock(&inbox->lock);
    inbox->closing = true;
    pthread_cond_broadcast(&inbox->has_room);
    pthread_mutex_unlock(&inbox->lock);
    km_listener_free(&inbox->listener);
}
