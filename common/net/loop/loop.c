#include "common/net/loop/loop.h"

#include <sys/eventfd.h>

#include "common/base/clock.h"

static void run_posts(evutil_socket_t fd, short what, void *context) {
    (void)fd;
    (void)what;
    km_loop *loop = context;
    pthread_mutex_lock(&loop->lock);
    km_post *post = loop->first;
    loop->first = NULL;
    pthread_mutex_unlock(&loop->lock);

    // Running a post may free it or post it again.
    while (post) {
        km_post *next = post->next;
        loop->now_us = km_now_us();
        post->run(post);
        post = next;
    }
}

km_status km_loop_open(km_loop *loop) {
    *loop = (km_loop){.base = event_base_new(), .now_us = km_now_us(), .lock = PTHREAD_MUTEX_INITIALIZER};
    loop->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (!loop->base || loop->wake_fd < 0)
        return km_fail(KM_INTERNAL, "cannot make the event loop: %m");

    // It is edge-triggered, so each write wakes the loop and the counter never needs reading.
    struct event *wake = event_new(loop->base, loop->wake_fd, EV_READ | EV_PERSIST | EV_ET, run_posts, loop);
    if (!wake || event_add(wake, NULL) != 0)
        return km_fail(KM_INTERNAL, "cannot watch the loop's eventfd");
    return KM_SUCCESS;
}

void km_loop_post(km_loop *loop, km_post *post) {
    post->next = NULL;
    pthread_mutex_lock(&loop->lock);
    bool was_empty = !loop->first;
    if (was_empty)
        loop->first = post;
    else
        loop->last->next = post;
    loop->last = post;
    pthread_mutex_unlock(&loop->lock);

    // Otherwise an earlier post has woken the loop, which has yet to take the list.
    if (was_empty && eventfd_write(loop->wake_fd, 1) != 0)
        km_panic("the event loop cannot be woken");
}

static void run_timer(evutil_socket_t fd, short what, void *context) {
    (void)fd;
    (void)what;
    km_timer *timer = context;
    timer->due = false;
    if (timer->once)
        event_del(timer->event);
    timer->loop->now_us = km_now_us();
    timer->run(timer->context);
}

void km_timer_init(km_timer *timer, km_loop *loop, void (*run)(void *context), void *context) {
    *timer = (km_timer){.loop = loop, .run = run, .context = context};
    timer->event = event_new(loop->base, -1, EV_PERSIST, run_timer, timer);
    if (!timer->event)
        km_panic("out of memory");
}

void km_timer_repeat(km_timer *timer, int period_ms) {
    struct timeval period = {.tv_sec = period_ms / 1000, .tv_usec = period_ms % 1000 * KM_US_PER_MS};
    timer->once = false;
    event_add(timer->event, &period);
}

void km_timer_after(km_timer *timer, int64_t delay_us) {
    struct timeval delay = {.tv_sec = delay_us / KM_US_PER_SECOND, .tv_usec = delay_us % KM_US_PER_SECOND};
    timer->once = true;
    event_add(timer->event, &delay);
}
