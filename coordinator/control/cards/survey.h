// A survey asks the HSMs of a group what they hold. The database keeps no list of copies, since one could be wrong.
// All results live in the context's arena.
#pragma once

#include "coordinator/control/context/worker_task.h"
#include "store/cards.h"

typedef struct {
    const Pb__WorkerStatus *worker;
    km_status trouble;                   // Why it gave no inventory.
    Pb__Inventory *inventory;            // NULL if it gave none.
    km_card_id id;                       // Zero unless it takes copies.
    const Pb__WrappedVersion *enrolment; // NULL unless it is enrolled in this group.
} km_surveyed_card;

// A key that at least one of the HSMs holds.
typedef struct {
    const Pb__CardObject **copies;     // In the order of the survey's cards. NULL where one has no copy.
    const Pb__CardObject *first;       // One of those.
    const Pb__WrappedVersion *version; // NULL for an orphan, which the database does not know.
} km_surveyed_key;

typedef struct {
    km_surveyed_card *cards; // One for each worker of the group that this coordinator has.
    size_t card_count;
    km_surveyed_key *keys; // Set by km_survey_keys.
    size_t key_count;
} km_survey;

// This coordinator's workers and the cluster's enrolments, at one moment.
typedef struct {
    const Pb__GetClusterStatusResponse *view;
    Pb__WrappedVersion **enrolments;
    size_t enrolment_count;
} km_card_snapshot;

KM_RESULT km_card_snapshot_read(km_handler_context *context, km_card_snapshot *out);
// Whether that worker of the view is the first of a group of HSMs. A loop over the workers thus finds each group once.
bool km_card_snapshot_starts_group(const km_card_snapshot *snapshot, size_t worker);

km_survey km_survey_group(km_handler_context *context, const km_card_snapshot *snapshot, const char *backend,
                          const char *group);
// Brings the copies of each key together, and looks the keys up in the database.
KM_RESULT km_survey_keys(km_handler_context *context, km_survey *survey);
bool km_survey_has_enrolled(const km_survey *survey, const Pb__WrappedVersion *enrolment);
// Whether the object is the key that has this public half. It is taken to be if the HSM gives no fingerprint.
bool km_card_object_has_public_key(const Pb__CardObject *object, const char *public_key_pem);
// Runs a task on one HSM, within the context's deadline and at most timeout_ms.
KM_RESULT km_survey_run_task(km_handler_context *context, const km_surveyed_card *card, km_worker_task task,
                             int64_t timeout_ms, void *response);
