// One run of 'kmsctl apply', which passes through these steps. Only the last changes anything.
//   1. item_check.c  checks each item of the file by itself.
//   2. survey.c      reads the parts of the cluster that the file covers.
//   3. difference.c  lists the changes, and checks the file against the cluster.
//   4. order.c       turns the changes into calls, in a safe order.
//   5. execute.c     makes the calls.
#pragma once

#include "client/kmsctl/apply/session.h"
#include "client/kmsctl/formats/state_file.h"

typedef enum {
    KM_APPLY_CREATE,
    KM_APPLY_UPDATE,
    KM_APPLY_REMOVE,
    KM_APPLY_IMPORT, // A key that is missing, and whose material only its owner can bring.
} km_apply_action;

typedef struct {
    km_apply_action action;
    const km_state_item *wanted, *present; // Either may be NULL.
    bool done;
} km_apply_change;

typedef struct {
    km_apply_change *change;
    bool is_interim;     // A later step finishes the change.
    const void *interim; // The policy or role that it writes meanwhile. With NULL it removes the item.
    unsigned phase;
} km_apply_step;

typedef struct {
    km_arena *arena;
    const char *path;
    bool prunes;
    size_t problem_count;

    km_apply_session session;
    km_state wanted, present, deleted_keys; // Each is sorted.
    // Namespaces that --prune would remove if they had no keys.
    km_state kept_namespaces;
    // The roles of the namespaces that the file does not cover. Read only if --prune would remove an issuer.
    km_state other_roles;

    km_apply_change *changes;
    size_t change_count;
    km_apply_step *steps;
    size_t step_count;
} km_apply;

static inline const km_state_item *km_apply_item(const km_apply_change *change) {
    return change->wanted ? change->wanted : change->present;
}

// Each of these reports every problem that it finds with km_apply_problem.
void km_apply_check_items(km_apply *run);
void km_apply_survey(km_apply *run);
void km_apply_find_changes(km_apply *run);
void km_apply_order(km_apply *run);
// It stops at the first.
void km_apply_execute(km_apply *run);
