// What channel.c, which runs calls, and channel_lifecycle.c, which opens, restarts and closes a channel, share.
//
// Threads
// - Whoever submits a call writes it to a socket at once, if a window has room.
// - One thread at a time polls: it waits on the epoll set, reads replies, makes connections and enforces deadlines. A
//   thread that waits for blocking calls polls unless another does, so a lone call never changes threads. The others
//   sleep until their calls have been completed for them, or until the poller leaves and wakes one of them.
// - While threads that have just got their replies are resuming, the first of them hold their next calls back for the
//   others' calls. The last to resume sends what is left, and finds the next poller.
// - km-client polls when there is something to wait for and no blocking caller. It also runs the completions of all
//   asynchronous calls, one at a time and without the lock.
// - km-resolve looks names up, so that a slow resolver delays nothing else. It exists only if a URL has a name.
// - km-token runs the token keeper, if there is one, which makes blocking calls like any other thread.
// With nothing to wait for, nobody polls and every thread sleeps without a timeout.
//
// One lock guards everything. It is held while reading and writing sockets, which never blocks, and for every use of
// OpenSSL. It is not held while waiting, looking a name up, or running an application's callback.
#pragma once

#include "client/lib/channel.h"
#include "client/lib/host_process.h"
#include "client/lib/subchannels.h"

enum { KM_CHANNEL_THREADS = 3 };

struct km_channel {
    km_host_lock lock;
    km_call_table calls;
    km_targets targets;
    km_subchannels subchannels;

    bool has_poller;
    int64_t next_tick_us;
    int64_t look_again_us; // When km-client stops counting on the threads that are resuming. 0 if none has to poll.
    pthread_cond_t wake_own_thread; // For km-client.

    void (*keep_token)(km_channel *channel, void *context);
    void *keeper_context;
    struct {
        pthread_t id;
        bool running;
    } threads[KM_CHANNEL_THREADS];
    size_t threads_at_work;
    pthread_cond_t thread_ended;

    bool started;   // It has its epoll set, its subchannels and its threads.
    bool inherited; // This is the child of a fork, and the calls, connections and threads are still the parent's.
    bool closing;
};

// In channel.c. The lock must be held for the first two.
// The body of km-client. It returns true when the channel is closing. It returns false, without the lock, in the child
// of a callback that forked.
bool km_channel_serve(km_channel *channel);
// Whoever may have left work for another thread calls this before it lets go of the lock.
void km_channel_wake_next(km_channel *channel);
// For the child of a fork, whose only thread may be a copy of one that was in a callback.
void km_channel_leave_callback(void);

// In channel_lifecycle.c. It makes whatever the channel still lacks, and may be tried again if it fails. The lock must
// be held.
KM_RESULT km_channel_start(km_channel *channel);
