// A name in a KMIP binding belongs to one role in the cluster, and only an admin of the default namespace may bind it.
#pragma once

#include "client/kmsctl/apply/run.h"

// Another role that the file gives one of this item's KMIP names to, or NULL. A pattern counts as the names that it
// matches. The item may be NULL, or of any kind.
const km_state_item *km_apply_kmip_name_taker(const km_apply *run, const km_state_item *role);
// A copy of a stored role without the KMIP names that the file gives to others. NULL if it would admit nobody.
Pb__Role *km_apply_without_taken_kmip_names(const km_apply *run, const km_state_item *role);
// Checks that the caller may make the change, and that the file binds no name twice.
KM_RESULT km_apply_check_kmip_binding(km_apply *run, const km_apply_change *change);
