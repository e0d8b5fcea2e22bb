// The end of DeleteKey, which DestroyObject shares.
#pragma once

#include "coordinator/control/context/handler_context.h"
#include "store/keys.h"

// Deletes a key that was read in this change, if it may be deleted, and commits. The response points to the key.
KM_RESULT km_key_commit_deletion(km_handler_context *context, km_transaction *change, km_stored_key *stored,
                                 bool override_protection, const void *response);
