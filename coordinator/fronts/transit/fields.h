// The fields of a request's body, typed as loosely as Vault types them: "2" is a number, 1 and "True" are booleans,
// and "" is the zero of any type. A field that is null is absent, and an absent field reads as zero too.
//
// A read that fails gives zero and leaves its reason in `status`, so a handler reads all and then checks once.
#pragma once

#include "common/formats/json.h"

typedef struct {
    const km_json *object; // NULL is empty.
    km_arena *arena;       // Holds what is read.
    km_buffer *scratch;    // Empty between calls.
    uint64_t read;         // A bit for each of the first 64 members.
    uint64_t initials;     // A filter of the members' first two letters, which rules most names out at once.
    km_status status;      // The first failure.
} km_fields;

// Reads a body: JSON, or a form if `may_be_form` and it does not look like JSON. Empty and "null" have no fields.
// The tree borrows from the body.
KM_RESULT km_fields_parse(km_span body, bool may_be_form, km_arena *arena, const km_json **out);
void km_fields_start(km_fields *fields, const km_json *object, km_arena *arena, km_buffer *scratch);
// Records a failure unless there is one. KM_OK changes nothing.
void km_fields_note(km_fields *fields, const km_status *status);
#define KM_FIELDS_TRY(fields, call)             \
    do {                                        \
        km_status km_noted_ = (call);           \
        if (km_noted_.code != KM_OK)            \
            km_fields_note(fields, &km_noted_); \
    } while (0)
#define km_fields_fail(fields, ...) KM_FIELDS_TRY(fields, km_fail(KM_INVALID, __VA_ARGS__))

// NULL if it is absent or null.
const km_json *km_fields_get(km_fields *fields, const char *name);
// Whether it is there, even as null. This is for the few fields whose null Vault takes as zero, and harmlessly.
bool km_fields_mentions(km_fields *fields, const char *name);
void km_fields_require(km_fields *fields, const char *name);
// It may have no NUL after it.
km_span km_fields_text(km_fields *fields, const char *name);
// UTF-8 without a NUL. Never NULL.
const char *km_fields_string(km_fields *fields, const char *name);
km_span km_fields_base64(km_fields *fields, const char *name);
// "vault:v1:..." as a binary envelope. It must be there.
km_span km_fields_envelope(km_fields *fields, const char *name, km_base64_kind kind);
bool km_fields_bool(km_fields *fields, const char *name);
uint32_t km_fields_number(km_fields *fields, const char *name);
uint64_t km_fields_seconds(km_fields *fields, const char *name);
// The place of its text among `choices`, which ends with NULL. 0 if it is empty.
size_t km_fields_choice(km_fields *fields, const char *name, const char *const *choices);
// Fails unless the field is zero. `feature` completes "Keymill does not support ...".
void km_fields_refuse(km_fields *fields, const char *name, const char *feature);
// Vault's warning about the fields that nobody read. NULL if there are none.
const char *km_fields_warning(const km_fields *fields);
