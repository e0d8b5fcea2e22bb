// Logins that wait for a database thread. Their callers have no principal yet, so they take turns by host.
#pragma once

#include "coordinator/call/call.h"
#include "coordinator/loop/fair_queue.h"

// KM_BUSY if the call's host has too much waiting already.
KM_RESULT km_login_queue_push(km_fair_queue *queue, km_call *call);
// The call whose turn it is, or NULL.
km_call *km_login_queue_pop(km_fair_queue *queue);
