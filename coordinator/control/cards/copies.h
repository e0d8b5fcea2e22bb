// Sees to it that every enrolled card has every key of its group. A coordinator only carries the copies: the worker
// that exports checks the enrolment, and a copy opens only on the card that it was made for.
#pragma once

#include "coordinator/control/context/handler_context.h"

// When housekeeping next asks the cards what they hold. Start with {0}.
typedef struct km_survey_schedule {
    _Atomic int64_t next_survey_us; // A handler that leaves a key uncopied sets it too.
    uint64_t snapshot_hash;         // Of the workers and enrolments last seen. Only housekeeping's thread uses it.
} km_survey_schedule;

// For a version that has just been generated: copies it, before it is committed, to the enrolled cards that answer.
// It cannot fail, since the key works from one card; housekeeping makes up for what it leaves.
void km_cards_share_new_version(km_handler_context *context, const Pb__WrappedVersion *version,
                                const char *public_key_pem);
// Housekeeping's part: copies for cards that were enrolled later, or were away.
KM_RESULT km_cards_catch_up(km_handler_context *context);
// KM_UNAVAILABLE if an enrolled card of the version's group is away. Destroying the version has to wait for it.
KM_RESULT km_cards_check_all_present(km_handler_context *context, const Pb__WrappedVersion *version);
