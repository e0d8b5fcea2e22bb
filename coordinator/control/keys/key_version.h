// Making keys and their versions. A worker makes the material first, outside any transaction, since that can take
// seconds; only then is a change begun to store it.
#pragma once

#include "common/crypto/key_type.h"
#include "coordinator/control/context/handler_context.h"
#include "store/keys.h"

// A version that a worker has made, and that is not stored yet.
typedef struct {
    Pb__WrappedVersion *wrapped;
    const char *public_key_pem;
    uint32_t size_bytes;
    int64_t create_time; // 0 is now.
} km_new_version;

// An enabled software key of that name and type in the call's namespace, with a new id and no versions. It checks that
// the name is free, which spares a worker the work; km_key_commit_new has the final word.
KM_RESULT km_key_draft(km_handler_context *context, const char *name, const char *type, bool derived, bool convergent,
                       km_stored_key *out);
// Stores a drafted key with its versions, in rising order, and audits it. `more_detail` ends the audit record's detail.
// *reply is the response's field for the key.
KM_RESULT km_key_commit_new(km_handler_context *context, km_stored_key *draft, const km_new_version *versions,
                            size_t count, km_span more_detail, Pb__Key **reply, const void *response);

// The parts of those two that objects share. This draft checks nothing, has no type, and does not allow rotation.
KM_RESULT km_key_draft_bare(km_handler_context *context, const char *name, km_stored_key *out);
// In the open change, which must then put the key.
KM_RESULT km_key_put_first_versions(km_handler_context *context, km_stored_key *draft, const km_new_version *versions,
                                    size_t count);
// What the audit log says of a new key.
const char *km_key_creation_detail(const Pb__Key *key, km_arena *arena);

KM_RESULT km_version_generate(km_handler_context *context, const Pb__Key *key, uint32_t number,
                              const char *adopt_object, km_new_version *out);
// A version with a new id and no material yet. It has all the fields that its wrap will authenticate.
KM_RESULT km_version_describe(km_arena *arena, const Pb__Key *key, uint32_t number, Pb__WrappedVersion **out);
// Gives a described version what a worker has made for it.
KM_RESULT km_version_complete(Pb__WrappedVersion *version, const Pb__NewVersion *made, km_arena *arena,
                              km_new_version *out);
// Has a generated version removed from its HSM after a change failed with `status`, unless it may have committed.
void km_version_abandon(km_handler_context *context, const km_new_version *version, km_status status);

KM_RESULT km_key_check_room(const km_stored_key *stored, size_t more);
// In the open change: reads the key's settings again, and gives KM_ABORTED if it is another key now or has gained a
// version.
KM_RESULT km_key_read_again(km_handler_context *context, km_stored_key *stored);
// In the open change: stores the versions and the key. The last becomes primary at promote_time, or with 0 at once.
KM_RESULT km_key_add_versions(km_handler_context *context, km_stored_key *stored, const km_new_version *versions,
                              size_t count, int64_t promote_time);
void km_key_promote_latest(km_stored_key *stored);
// In the open change: when the waiting period ends for material that it deletes or trims.
int64_t km_key_destroy_time(const km_handler_context *context);
