// Collects the times at which key versions are used, and writes them to the database in the background.
//
// Threads. All of it runs on the loop's thread, except the statement that writes a batch. That runs on a database
// thread, one batch at a time, and touches only the batch's own copy of the uses.
#pragma once

#include "coordinator/database/threads.h"

typedef struct km_key_uses km_key_uses;

KM_RESULT km_key_uses_start(km_database *database, km_key_uses **out);
// `time` is in Unix seconds by the database's clock. It is worth calling only once a second for each version.
void km_key_uses_note(km_key_uses *uses, const uint8_t key_id[KM_ID_BYTES], uint32_t number, int64_t time);
// Writes what still waits through this connection. It blocks: for shutdown, once the loop has stopped.
KM_RESULT km_key_uses_flush(km_key_uses *uses, km_store *store);
