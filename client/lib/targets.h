// The URLs that a client was given, and the addresses that each stands for at present. The channel's lock guards them.
#pragma once

#include <pthread.h>

#include "common/net/nng/link_url.h"

typedef struct {
    km_link_url url;             // It never changes, so it may be read without the lock.
    km_link_addresses addresses; // The last answer stands while the resolver fails.
    km_status failure;
} km_target;

typedef struct {
    km_target *items;
    size_t count;
    bool has_names, needs_tls;

    int64_t lookup_due_us;
    int64_t lookup_began_us;      // KM_NEVER unless the names are being looked up.
    pthread_cond_t lookup_wanted; // Wakes the thread that does that.
} km_targets;

// `list` has URLs separated by commas. Names are not looked up yet. Free the targets even if this fails.
KM_RESULT km_targets_parse(km_targets *targets, const char *list);
void km_targets_free(km_targets *targets);

// Asks for the names to be looked up, unless that was done in the last few seconds.
void km_targets_refresh(km_targets *targets, int64_t now_us);
// Looks up one target's name, and releases the lock meanwhile.
void km_target_look_up(km_target *target, pthread_mutex_t *lock);
void km_targets_end_lookup(km_targets *targets);
// For the child of a fork, where the thread that was looking names up is gone.
void km_targets_forget_lookup(km_targets *targets);
bool km_target_has_address(const km_target *target, const char *numeric_url);
