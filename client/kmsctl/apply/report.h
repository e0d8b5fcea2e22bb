// What 'kmsctl apply' prints.
#pragma once

#include "client/kmsctl/apply/run.h"

// Counts a failure, and prints it with the item's file and line. `item` may be NULL. Returns whether it was one.
bool km_apply_problem(km_apply *run, const km_state_item *item, km_status status);
// "policy payments/checkout"
const char *km_apply_title(km_apply *run, const km_state_item *item);
// Each change, with the fields that differ.
void km_apply_print_changes(km_apply *run, km_buffer *out);
void km_apply_print_json(km_apply *run, bool dry_run, km_buffer *out);
