// The kinds of Vault's auth mounts whose roles can come over. Each says who a role admits.
#pragma once

#include "client/kmsctl/migrate/access/source.h"

typedef struct {
    const char *path;       // Without "auth/".
    const km_json *listing; // Its member of sys/auth.
    const km_json *tuning;
    const km_json *config;          // NULL if it has none.
    const char *announced_jwks_url; // By its bound_issuer, or "". NULL until that was asked.
    Pb__Issuer *issuer;             // Set once a role in the file needs it.
} km_auth_mount;

typedef struct {
    km_access_source *source;
    km_auth_mount *mount;
    const char *path; // Of the role, under /v1.
    const char *subject;
    const km_json *fields;
    Pb__Role *role;
    Pb__Issuer *issuer; // What the role needs in the file, still without a name. May stay NULL.
    km_notes notes;     // They are kept only if the role is.
} km_role_draft;

typedef struct {
    const char *type;
    const char *folder; // That lists the roles.
    bool has_config;
    // The fields of a role that `admit` deals with, or that limit nothing. A role that sets any other is left out.
    // Ends with NULL.
    const char *const *fields;
    // KM_UNSUPPORTED says why the role must be left out. Any other failure ends the command.
    KM_RESULT (*admit)(km_role_draft *draft);
} km_auth_method;

extern const km_auth_method km_approle_method, km_jwt_method, km_oidc_method, km_kubernetes_method, km_cert_method;

#define km_role_note(draft, ...) km_notes_add(&(draft)->notes, (draft)->subject, __VA_ARGS__)
