// What encrypt, decrypt and rewrap do to one record: the requests for its values, and the record with their results.
#pragma once

#include <keymill.h>

#include "client/kmsctl/data/record.h"

enum { KM_MAX_FIELDS = KM_MAX_RECORD_NAMES - 2 };

// How a plaintext stands in the file. The order is that of --values.
typedef enum { KM_VALUES_TEXT, KM_VALUES_JSON, KM_VALUES_BASE64 } km_values_form;

typedef struct {
    km_record_reader reader; // Its names are the fields to work on, and then the two below, if they are used.
    size_t field_count;
    size_t aad_index, context_index; // Among the names. 0 if the value is not taken from the record.
    km_values_form form;
    bool allows_missing;
    km_request common;
} km_field_plan;

// Whether the value gets a request. The others are left as they are.
static inline bool km_field_has_data(const km_record_value *value) {
    return value->kind != KM_VALUE_MISSING && value->kind != KM_VALUE_NULL;
}

// Makes a request for each field that has data, in the order of the names. `requests` has room for all the fields.
KM_RESULT km_field_plan_requests(const km_field_plan *plan, const km_record *record, km_arena *arena,
                                 km_request *requests, size_t *count);
// Appends the record with the replies to those requests in the place of its values. After a failure it appends nothing.
KM_RESULT km_field_plan_rewrite(const km_field_plan *plan, const km_record *record, const km_reply *replies,
                                km_buffer *out);
