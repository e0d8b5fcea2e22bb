// The on_ functions run on nng's threads. Each posts an event, which `deliver` passes on and frees on the loop's
// thread. `lock` guards the two fields after it.
#include "coordinator/ports/inbox.h"

#include <stdlib.h>

#include "common/base/memory.h"
#include "coordinator/ports/connection_gate.h"

// With this much waiting for the loop, nng's thread blocks. It then stops reading, which slows the senders down.
#define MAX_WAITING_BYTES KM_MIB(16)
enum { EVENT_OVERHEAD_BYTES = 256 };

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
    // At most one of these is set. With neither, the peer has left.
    km_peer *joined;
    km_message *message;
} link_event;

static void deliver(km_post *post) {
    link_event *event = KM_CONTAINER(post, link_event, post);
    km_inbox *inbox = event->inbox;
    pthread_mutex_lock(&inbox->lock);
    inbox->waiting_bytes -= event->bytes;
    pthread_cond_broadcast(&inbox->has_room);
    pthread_mutex_unlock(&inbox->lock);

    if (event->joined)
        inbox->events.joined(inbox->events.context, event->joined);
    else if (event->message)
        inbox->events.received(inbox->events.context, event->peer, event->message);
    else
        inbox->events.left(inbox->events.context, event->peer);
    free(event->joined);
    free(event);
}

static void post_event(km_inbox *inbox, link_event contents) {
    link_event *event = KM_NEW(link_event);
    *event = contents;
    event->post.run = deliver;
    event->inbox = inbox;
    event->bytes += EVENT_OVERHEAD_BYTES;

    pthread_mutex_lock(&inbox->lock);
    while (inbox->waiting_bytes > MAX_WAITING_BYTES && !inbox->closing)
        pthread_cond_wait(&inbox->has_room, &inbox->lock);
    inbox->waiting_bytes += event->bytes;
    pthread_mutex_unlock(&inbox->lock);

    km_loop_post(inbox->loop, &event->post);
}

static void on_joined(void *context, const km_peer *peer) {
    km_peer *copy = KM_NEW(km_peer);
    *copy = *peer;
    post_event(context, (link_event){.joined = copy, .bytes = sizeof *copy});
}

static void on_received(void *context, uint32_t peer, km_message *message) {
    post_event(context, (link_event){.peer = peer, .message = message, .bytes = km_message_span(message).len});
}

static void on_left(void *context, uint32_t peer) {
    post_event(context, (link_event){.peer = peer});
}

km_status km_inbox_open(km_loop *loop, const km_listener_config *config, unsigned max_connections,
                        const km_link_events *events, km_inbox **out) {
    km_inbox *inbox = KM_NEW(km_inbox);
    *inbox = (km_inbox){
        .loop = loop, .events = *events, .has_room = PTHREAD_COND_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER};
    km_link_events posting = {.joined = on_joined, .received = on_received, .left = on_left, .context = inbox};
    inbox->gate = km_connection_gate_new(max_connections);
    km_status status = km_connection_gate_listen(inbox->gate, config, &posting, &inbox->listener);
    *out = inbox;
    return status;
}

km_listener *km_inbox_listener(const km_inbox *inbox) {
    return inbox->listener;
}

void km_inbox_prefer(km_inbox *inbox, const km_peer *peer) {
    km_connection_gate_prefer(inbox->gate, peer);
}

void km_inbox_admit(km_inbox *inbox, const km_peer *peer) {
    km_connection_gate_admit(inbox->gate, peer);
    km_listener_admit(inbox->listener, peer->id);
}

void km_inbox_drop_overdue(km_inbox *inbox) {
    km_connection_gate_drop_overdue(inbox->gate);
}

void km_inbox_close(km_inbox *inbox) {
    pthread_mutex_lock(&inbox->lock);
    inbox->closing = true;
    pthread_cond_broadcast(&inbox->has_room);
    pthread_mutex_unlock(&inbox->lock);
    km_listener_free(&inbox->listener);
}
