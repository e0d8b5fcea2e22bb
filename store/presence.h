// Which coordinators are running, and which workers the operator has drained.
#pragma once

#include "common/formats/protobuf.h"
#include "store/store.h"

// Publishes one coordinator's view: itself and its workers. Cheap and not durable; it is called twice a second.
KM_RESULT km_store_announce(km_store *store, const char *coordinator_id, const Pb__GetClusterStatusResponse *view);
KM_RESULT km_store_withdraw(km_store *store, const char *coordinator_id);
// The views that were published in the last 1.5 s, by the database's clock.
KM_RESULT km_store_list_views(km_store *store, km_arena *arena, Pb__GetClusterStatusResponse ***views, size_t *count);
// Those of them that come from coordinators of release 1.0.0, which report no revision.
KM_RESULT km_store_list_outdated_views(km_store *store, km_arena *arena, Pb__GetClusterStatusResponse ***views,
                                       size_t *count);
// Gives KM_PRECONDITION while a coordinator of release 1.0.0 runs. `feature` is what it cannot take: "a policy that
// denies".
KM_RESULT km_store_check_coordinators_upgraded(km_store *store, const char *feature);
// The same, for a change that such a coordinator would not enforce. None can start once the open change commits.
KM_RESULT km_store_require_upgrade(km_store *store, const char *feature);
// Each has a worker_id or a node.
KM_RESULT km_store_list_drains(km_store *store, km_arena *arena, Pb__DrainRequest ***drains, size_t *count);
// Starts or ends a drain, in the open change. Ending one that is not there gives KM_NOT_FOUND.
KM_RESULT km_store_set_drain(km_store *store, const Pb__DrainRequest *drain);
// Notes whether some coordinator has a drained worker now. km_store_prune ends the drain of one that stays away.
KM_RESULT km_store_note_drained_worker(km_store *store, const char *worker_id, bool present);
