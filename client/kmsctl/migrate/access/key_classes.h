// Divides all names of keys into classes that every policy treats alike, and names each class in Keymill.
//
// A class is one key, or the keys with a prefix that no longer pattern covers. The prefixes nest, so the classes are a
// tree whose root is the empty prefix.
#pragma once

#include "client/kmsctl/cli/name_list.h"
#include "client/kmsctl/migrate/acl/acl_table.h"

// How the mount's keys are named in Keymill.
typedef struct {
    const char *prefix;   // May be "".
    const char *new_name; // Of the only key. May be NULL.
    km_name_list keys;    // Sorted, as Vault names them.
    bool only_these_keys; // The mount has others, which stay behind.
    bool shared;          // Keys of another mount may come under names that are not known yet.
    km_name_list foreign; // Sorted: names in Keymill that belong to other keys, or may come to.
} km_key_naming;

typedef struct km_key_class {
    km_key_pattern keys;
    const struct km_key_class *parent;
    // Covers the class and those below it in Keymill. NULL if it would cover keys of another origin too; then the
    // mount's present keys stand in for it, as classes of their own.
    const char *pattern;
} km_key_class;

typedef struct {
    km_key_class *classes; // Each comes after its parent.
    size_t count;
} km_key_classes;

km_key_classes km_key_classes_make(const km_acl_table *all_rules, const km_key_naming *naming, km_arena *arena);
