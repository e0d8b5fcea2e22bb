#include "coordinator/loop/loop.h"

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
    for (km_post *next = NULL; post; post = next) {
        next = post->next;
        loop->now_us = km_now_us();
        post->run(post);
    }
}

km_status km_loop_open(km_loop *loop) {
    *loop = (km_loop){.base = event_base_new(), .now_us = km_now_us(), .lock = PTHREAD_MUTEX_INITIALIZER};
    loop->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (!loop->base || loop->wake_fd < 0)
        return km_fail(KM_INTERNAL, "cannot make the event loop: %m");
    // Edge-triggered, so each write wakes the loop and the counter never needs reading.
    struct event *wake = event_new(loop->base, loop->wake_fd, EV_READ | EV_PERSIST | EV_ET, run_posts, loop);
    return wake && event_add(wake, NULL) == 0 ? KM_SUCCESS : km_fail(KM_INTERNAL, "cannot watch the loop's eventfd");
}

void km_loop_post(km_loop *loop, km_post *post) {
    post->next = NULL;
    pthread_mutex_lock(&loop->lock);
    bool was_empty = !loop->first;
    *(was_empty ? &loop->first : &loop->last->next) = post;
    loop->last = post;
    pthread_mutex_unlock(&loop->lock);
    if (was_empty && eventfd_write(loop->wake_fd, 1) != 0)
        km_panic("the event loop cannot be woken");
}

static void run_step(evutil_socket_t fd, short what, void *context) {
    (void)fd;
    (void)what;
    km_timer *step = context;
    step->due = false;
    if (step->once)
        event_del(step->event);
    step->loop->now_us = km_now_us();
    step->run(step->context);
}

void km_timer_init(km_timer *step, km_loop *loop, void (*run)(void *context), void *context) {
    *step = (km_timer){.loop = loop, .run = run, .context = context};
    step->event = event_new(loop->base, -1, EV_PERSIST, run_step, step);
    if (!step->event)
        km_panic("out of memory");
}

void km_timer_repeat(km_timer *step, int period_ms) {
    struct timeval period = {.tv_sec = period_ms / 1000, .tv_usec = period_ms % 1000 * KM_US_PER_MS};
    step->once = false;
    event_add(step->event, &period);
}

void km_timer_after(km_timer *step, int64_t delay_us) {
    struct timeval delay = {.tv_sec = delay_us / KM_US_PER_SECOND, .tv_usec = delay_us % KM_US_PER_SECOND};
    step->once = true;
    event_add(step->event, &delay);
}
