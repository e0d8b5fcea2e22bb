// What one principal has in flight and has lately used, across all its tokens. Limits and fair turns go by account.
// Accounts belong to the loop's thread. Each cached principal holds a reference, and a call holds its principal.
#pragma once

#include <uthash.h>

#include "coordinator/loop/job.h"
#include "coordinator/loop/rate.h"

// The classes of calls that a handler serves. Each has turns of its own, so that slow calls do not hold up quick ones.
typedef enum {
    KM_HANDLER_READ,
    KM_HANDLER_CHANGE,
    KM_HANDLER_WORKER_TASK,  // It also waits for a worker, which can take seconds to make a key.
    KM_HANDLER_ISSUER_FETCH, // It also waits for an issuer, which may not answer.
    KM_HANDLER_CLASSES,
} km_handler_class;

typedef struct km_account {
    size_t calls, bytes; // In flight.
    km_rate rate;
    struct {
        km_job_list waiting;
        unsigned running;
    } handlers[KM_HANDLER_CLASSES];
    struct km_account *prev, *next; // In the handler runner's list of accounts that have calls waiting.

    struct km_account **table;
    unsigned references;
    UT_hash_handle hh;
    char name[];
} km_account;

// Finds or adds the account in *table, which starts as NULL, and takes a reference. The last drop frees it.
km_account *km_account_hold(km_account **table, const char *namespace, const char *principal);
void km_account_drop(km_account *account);
