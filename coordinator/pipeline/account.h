// What one principal has in flight and has lately used, across all its tokens. Limits and fair turns go by account.
#pragma once

#include <uthash.h>

#include "coordinator/pipeline/job.h"
#include "coordinator/pipeline/rate.h"

typedef struct km_account {
    size_t calls, bytes;
    km_rate rate;
    // Calls that use the database.
    km_job_list reads_waiting, changes_waiting;
    unsigned control_running;
    struct km_account *prev, *next; // Among those with calls waiting there.

    struct km_account **table;
    unsigned references;
    UT_hash_handle hh;
    char name[];
} km_account;

// Finds or adds the account in *table, which starts as NULL.
km_account *km_account_hold(km_account **table, const char *namespace, const char *principal);
void km_account_drop(km_account *account);
