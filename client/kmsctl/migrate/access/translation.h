// Turns Vault's rules into a policy of Keymill that allows no more.
//
// Vault follows only the most specific rule among all the policies of a token, while Keymill adds up their grants. So a
// policy denies whatever one of its rules could take away from any other policy. That holds for every token that anyone
// makes later, but can leave a token with less than it had in Vault.
#pragma once

#include "client/kmsctl/migrate/access/key_classes.h"
#include "client/kmsctl/migrate/access/notes.h"
#include "common/formats/protobuf.h"

typedef struct {
    km_arena *arena;
    km_key_classes classes;
    // For each grant and class: the least specific rules by which any policy allows it.
    const km_acl_entry *(*weakest[KM_GRANT_COUNT])[KM_MAX_GRANT_PATHS];
} km_translator;

km_translator km_translator_make(km_key_classes classes, km_arena *arena);
// Call it for every policy before the first translation.
void km_translator_add(km_translator *translator, const km_acl_table *policy);

typedef struct {
    const km_acl_table *rules;
    bool stands_alone;                 // No token has other policies beside it, so it needs no denials for their sake.
    const km_acl_table *const *limits; // Policies whose refusals apply, but not their grants.
    size_t limit_count;
    const char *subject; // Of the notes.
} km_translation;

// The policy has no name yet, and may be empty.
Pb__Policy *km_translate(const km_translator *translator, const km_translation *translation, km_notes *notes);
// Whether a token with these policies would be allowed just what `policy` alone allows.
bool km_translations_agree(const km_translator *translator, Pb__Policy *const *policies, size_t count,
                           Pb__Policy *policy);
