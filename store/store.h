// A handle on the database. It blocks, and belongs to one thread at a time. It borrows a connection for each statement
// or transaction; while the database is out of reach every function gives KM_UNAVAILABLE within a few seconds.
#pragma once

#include "common/base/limits.h"
#include "common/base/status.h"

typedef struct km_store km_store;
typedef struct km_connection_pool km_connection_pool;

// Two of the cluster's own keys, which coordinators get from a worker and offline commands unwrap.
typedef struct {
    uint8_t row_mac[32];
    uint8_t audit[32];
    uint32_t generation;     // 1, and one more each time that they are replaced.
    uint8_t id[KM_ID_BYTES]; // The row-MAC key's version id.
} km_store_keys;

// Gives the keys of that generation or a later one. It may block for a few seconds, and may read from the store.
typedef KM_RESULT km_key_source(void *context, uint32_t generation, km_store_keys *out);

// Up to `size` connections, for stores on any threads to share. It checks the URL, but does not connect. After a
// failure to connect it reads the URL again from `url_file`, if that is not NULL.
KM_RESULT km_connection_pool_open(const char *url, const char *url_file, unsigned size, km_connection_pool **out);
// Its stores must have been freed.
void km_connection_pool_free(km_connection_pool **pool);

// A store with priority does not wait behind the others. At most one in a pool should have it.
km_store *km_store_open_in_pool(km_connection_pool *pool, bool priority);
// A store with one connection of its own.
KM_RESULT km_store_open(const char *url, km_store **out);
// Copies the keys. Without them, functions that read or write authenticated rows give KM_UNAVAILABLE.
void km_store_set_keys(km_store *store, const km_store_keys *keys);
// Where the store gets newer keys when it finds that its own were replaced.
void km_store_set_key_source(km_store *store, km_key_source *source, void *context);
// The keys were replaced by that generation. The store fetches it before it next reads or writes an authenticated row.
void km_store_expect_keys(km_store *store, uint32_t generation);
// Brings the schema up to date; several processes may do so at once. A newer schema gives KM_PRECONDITION if
// it has been required.
KM_RESULT km_store_migrate(km_store *store);
// Changes nothing. KM_PRECONDITION unless the schema is exactly this program's.
KM_RESULT km_store_check_schema(km_store *store);
// Programs of older releases refuse to start once the open change commits. Call it when storing something that they
// would mishandle, for example by leaving it out of a backup.
KM_RESULT km_store_require_schema(km_store *store);
void km_store_free(km_store **store);
