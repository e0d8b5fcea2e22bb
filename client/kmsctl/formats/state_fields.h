// Which fields of the API's messages a state file holds, and how it writes them. It holds every field of an issuer, a
// policy and a role, so a field that the API gains needs nothing here. A new setting of a key needs a row.
#pragma once

#include "common/formats/message.h"
#include "common/formats/protobuf.h"

enum { KM_STATE_MAX_FIELDS = 32, KM_STATE_FIELD_NAME_SIZE = 48 };

typedef enum {
    KM_FIELD_TEXT,
    KM_FIELD_BOOL,
    KM_FIELD_NUMBER,   // uint32_t
    KM_FIELD_DURATION, // uint64_t seconds
    KM_FIELD_MESSAGE,
    KM_FIELD_TEXTS,
    KM_FIELD_MESSAGES,
    KM_FIELD_LABELS,
} km_field_form;

typedef struct {
    char name[KM_STATE_FIELD_NAME_SIZE]; // As in the .proto file, but a duration has no "_seconds".
    const ProtobufCFieldDescriptor *proto;
    km_field_form form;
    bool fixed; // A setting that a key keeps from its creation.
} km_state_field;

typedef struct {
    km_state_field fields[KM_STATE_MAX_FIELDS];
    size_t count;
} km_state_fields;

// In the file's order. An item's own name is not among them.
void km_state_fields_of(const ProtobufCMessageDescriptor *type, km_state_fields *out);

bool km_state_field_is_set(const void *message, const km_state_field *field);
// Appends "NAME: VALUE" as lines of YAML. Equal values, and only those, give equal text.
void km_state_print_field(const void *message, const km_state_field *field, int depth, km_buffer *out);
// Appends the fields that are set.
void km_state_print_fields(const void *message, int depth, km_buffer *out);
// The same as a JSON object. `name` is as for km_json_begin_object.
void km_state_print_fields_as_json(const void *message, const char *name, km_buffer *out);
// The fields in which two messages of one type differ. If `b` is NULL, the fields that are set in `a`.
void km_state_differing_fields(const void *a, const void *b, km_state_fields *out);
