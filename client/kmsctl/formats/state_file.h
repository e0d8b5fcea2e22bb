// The file of 'kmsctl apply' and 'kmsctl dump': issuers, namespaces, keys, policies and roles. See docs/apply.md.
#pragma once

#include "common/formats/protobuf.h"

enum { KM_STATE_FILE_VERSION = 1 };

// Each kind is held as its API message: Pb__Issuer, Pb__Namespace, Pb__Key, Pb__Policy and Pb__Role.
typedef enum { KM_STATE_ISSUER, KM_STATE_NAMESPACE, KM_STATE_KEY, KM_STATE_POLICY, KM_STATE_ROLE } km_state_kind;
enum { KM_STATE_KINDS = KM_STATE_ROLE + 1 };

typedef struct {
    const char *noun;    // "policy"
    const char *section; // "policies"
    const ProtobufCMessageDescriptor *type;
} km_state_kind_info;

extern const km_state_kind_info km_state_kinds[KM_STATE_KINDS];

typedef struct {
    km_state_kind kind;
    // A namespace has its own name here, and an issuer has "". For the other kinds "" is the file's top level, which
    // stands for the namespace that the command runs in.
    const char *namespace;
    const char *name;
    void *message;
    const char *comment; // Printed above the item. May be NULL, or have several lines.
    size_t line;         // Where it was read. 0 if it is not from a file.
} km_state_item;

// Start with {0}. It borrows the messages and the strings.
typedef struct {
    km_state_item *items;
    size_t count, capacity;
    // Whether the file has these sections even if they are empty, which matters to 'apply --prune'.
    bool lists_issuers, lists_namespaces;
} km_state;

// Adds a message of one of the five types, whose name must be set. `namespace` is ignored for an issuer or a namespace.
// A namespace that has items need not be added itself. The result is valid until the state next changes.
km_state_item *km_state_add(km_state *state, km_arena *arena, const char *namespace, void *message);
// By namespace, then kind, then name.
void km_state_sort(km_state *state);
// In a sorted state. NULL if it is not there.
km_state_item *km_state_find(const km_state *state, km_state_kind kind, const char *namespace, const char *name);
// In a sorted state: where the items of that namespace, which begin at `start`, end.
size_t km_state_end_of_namespace(const km_state *state, size_t start, const char *namespace);

// Sorts the state and appends it as YAML, without the fields that are empty, false or 0. `comment` goes at the top,
// with
// "# " before each of its lines. It may be NULL.
void km_state_print(km_state *state, const char *comment, km_buffer *out);
// The same as one line of JSON, which has no comments.
void km_state_print_json(km_state *state, km_buffer *out);
