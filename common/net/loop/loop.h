// One thread's event loop. Other threads reach it only through km_loop_post.
#pragma once

#include <event2/event.h>
#include <pthread.h>

#include "common/base/status.h"

// The period of the timers that check deadlines, send heartbeats and poll the database.
enum { KM_TICK_MS = 250 };
// What a loop takes: libevent's epoll set and its pipe for signals, and the eventfd.
enum { KM_LOOP_DESCRIPTORS = 4 };

// A function for another thread to have run on the loop's. Embed it in the state that is handed over.
typedef struct km_post km_post;
struct km_post {
    km_post *next;
    void (*run)(km_post *post);
};

typedef struct km_loop {
    struct event_base *base;
    int64_t now_us;       // km_now_us, read before each post and each timer.
    pthread_mutex_t lock; // Guards the list of posts.
    km_post *first, *last;
    int wake_fd;
} km_loop;

// A loop lasts until the process ends.
KM_RESULT km_loop_open(km_loop *loop);
// From any thread. Posts run in order.
void km_loop_post(km_loop *loop, km_post *post);

// A function that the loop runs later. Embed it; it lasts as long as the loop.
typedef struct {
    km_loop *loop;
    struct event *event;
    void (*run)(void *context);
    void *context;
    bool due;  // km_timer_soon has asked for a run that has not begun.
    bool once; // It does not repeat.
} km_timer;

void km_timer_init(km_timer *timer, km_loop *loop, void (*run)(void *context), void *context);
// Runs it every period from now on. Timers with related periods share wake-ups, which keeps an idle process cheap.
void km_timer_repeat(km_timer *timer, int period_ms);

// Runs it once after the delay, in place of any run that was planned before.
void km_timer_after(km_timer *timer, int64_t delay_us);

// Runs it once, after the events that are ready now. That gathers jobs into frames without any delay.
static inline void km_timer_soon(km_timer *timer) {
    if (!timer->due)
        event_active(timer->event, 0, 0);
    timer->due = true;
}
