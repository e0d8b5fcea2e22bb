// Brings Vault's ACL policies into the file, and finds the policies that give a role no more than it had.
#pragma once

#include "client/kmsctl/migrate/access/source.h"
#include "client/kmsctl/migrate/access/translation.h"

typedef struct {
    const char *name; // In Vault.
    bool unreadable;
    const km_acl_rule *rules;
    km_acl_table table;
    Pb__Policy *translated; // NULL if it is not in the file.
} km_source_policy;

typedef struct {
    km_source_policy *policies;
    size_t count;
    km_translator translator;
} km_source_policies;

KM_RESULT km_policies_bring(km_access_source *source, const km_key_naming *naming, km_source_policies *out);

// Whether any of the named policies might allow something on that Transit mount.
bool km_policies_reach(const km_source_policies *all, const km_name_list *names, const char *mount);
// Sets the policies of a role whose tokens in Vault have those in `held`, and may have those in `limits`. If the
// translations would not add up to what Vault allows, the role gets a policy of its own. A failure says why the role
// must be left out.
KM_RESULT km_policies_give(km_access_source *source, const km_source_policies *all, const km_name_list *held,
                           const km_name_list *limits, const char *subject, Pb__Role *role);
