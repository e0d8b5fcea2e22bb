// When each key version was last used on data. The times are advice for people: no MAC covers them, and no cache or
// decision about access depends on them.
#pragma once

#include "store/keys.h"

typedef struct {
    char key_id[2 * KM_ID_BYTES + 1];
    uint32_t number;
    int64_t time;
} km_key_use;

// In a transaction of its own, which a crash of the database may lose. It sorts the uses. No time is ever lowered.
KM_RESULT km_store_record_uses(km_store *store, km_key_use *uses, size_t count);
// The same for the times that are set in a key and its versions, in the open change.
KM_RESULT km_store_put_last_uses(km_store *store, const km_stored_key *stored);
KM_RESULT km_store_forget_uses(km_store *store, const char *key_id);

// Sets last_use_time in the key, and in those of its versions that were read.
KM_RESULT km_store_load_last_uses(km_store *store, km_stored_key *stored);
// Sets it in each of many keys, but not in their versions.
KM_RESULT km_store_load_last_uses_of_keys(km_store *store, km_stored_key *keys, size_t count);
// When this database began to record uses. An older key may have been used before then.
KM_RESULT km_store_read_key_uses_start(km_store *store, int64_t *out);
