// A coordinator's state in a word, also for one of release 1.0.0, which does not give it.
#pragma once

#include "common/formats/protobuf.h"

static inline const char *km_coordinator_state(const Pb__CoordinatorStatus *coordinator) {
    if (coordinator->state[0])
        return coordinator->state;
    if (coordinator->draining)
        return "draining";
    if (!coordinator->database_reachable)
        return "no database";
    return coordinator->workers > 0 ? "ready" : "unready";
}
