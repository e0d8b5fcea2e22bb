// One of Vault's ACL policies, read from its HCL or JSON.
#pragma once

#include "common/base/arena.h"

enum { KM_ACL_MAX_RULES = 10000 };

// Vault's capabilities that Transit uses.
enum { KM_ACL_CREATE = 1, KM_ACL_READ = 2, KM_ACL_UPDATE = 4, KM_ACL_DELETE = 8, KM_ACL_LIST = 16, KM_ACL_DENY = 32 };

typedef struct km_acl_rule {
    const char *path; // As it was written.
    // The path without a first '/' and a final '*'. A template is cut before its first "{{", and counts as a glob.
    km_span stem;
    bool is_glob, is_template;
    unsigned capabilities;
    // An attribute that limits the rule to some requests, such as "allowed_parameters", or an unknown one. May be NULL.
    const char *condition;
    struct km_acl_rule *next;
} km_acl_rule;

// The rules in their order, in the arena. NULL if there are none.
KM_RESULT km_acl_policy_parse(km_span text, km_arena *arena, const km_acl_rule **out);
