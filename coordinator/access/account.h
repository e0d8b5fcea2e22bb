// What one principal has in flight and has lately used, across all its tokens. Limits and fair turns go by account.
#pragma once

#include <uthash.h>

#include "coordinator/loop/job.h"
#include "coordinator/loop/rate.h"

// The calls that use the database. Each class has turns of its own, so that slow calls do not hold up quick ones.
typedef enum {
    KM_CONTROL_READ,
    KM_CONTROL_CHANGE,
    KM_CONTROL_WORKER_TASK, // It also waits for a worker, which can take seconds to make a key.
    KM_CONTROL_CLASSES,
} km_control_class;

typedef struct km_account {
    size_t calls, bytes;
    km_rate rate;
    struct {
        km_job_list waiting;
        unsigned running;
    } control[KM_CONTROL_CLASSES];
    struct km_account *prev, *next; // Among those with calls waiting there.

    struct km_account **table;
    unsigned references;
    UT_hash_handle hh;
    char name[];
} km_account;

// Finds or adds the account in *table, which starts as NULL.
km_account *km_account_hold(km_account **table, const char *namespace, const char *principal);
void km_account_drop(km_account *account);
