// Which handler a method and a path lead to.
#pragma once

#include "coordinator/fronts/transit/exchange.h"

enum { KM_VERB_READ = 1, KM_VERB_WRITE = 2, KM_VERB_LIST = 4, KM_VERB_DELETE = 8, KM_VERB_ANY = 15 };

// A table of these ends with {0}.
typedef struct {
    unsigned verbs;
    // '@' stands for a key's name, and '*' for any segment. '+' stands for one or more segments, and no other
    // wildcard may follow it.
    const char *pattern;
    // The first step. It reads exchange->fields, and returns their status if that is a failure.
    KM_RESULT (*start)(km_exchange *exchange);
    bool needs_no_token;
    bool uses_given_token;   // With needs_no_token: a token that came with the request is not dropped.
    const char *unsupported; // In place of `start`: the feature of Vault that this route would be.
} km_route;

// Under a Transit mount: operations.c, keys.c, export.c, import.c and certificates.c. Under sys/: system.c.
// Under auth/: auth.c and login.c.
extern const km_route km_operation_routes[], km_key_routes[], km_export_routes[], km_import_routes[],
    km_certificate_routes[];
extern const km_route km_system_routes[], km_auth_routes[], km_login_routes[];

// Finds the route of exchange->request, and sets exchange->parts and mount_type. *namespace is the one that the path
// names before the mount, or empty. NULL with *status 404 or 405 if there is none.
const km_route *km_route_find(km_exchange *exchange, km_span *namespace, unsigned *status);
