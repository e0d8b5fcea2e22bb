// The ways to log in. Each checks a credential against a role, and says whom the role admits.
#pragma once

#include "coordinator/control/context/handler_context.h"
#include "store/issuers.h"

// One login. Start with only the first three fields. A check runs twice on it: first with nothing locked, and again in
// the change that issues the token. For a retry it runs once.
typedef struct {
    const Pb__LoginRequest *request;
    const char *nonce;       // What the JWT must have in that claim. NULL if it need have none.
    const Pb__Token *issued; // In a retry, the token that the first attempt got. Otherwise NULL.

    // Set by a check that succeeds.
    Pb__Role *role;
    const char *principal;
    const char *credential; // For the audit log. NULL if the principal says it all.

    // What the first check leaves for the second, or for the change.
    km_span verifying_keys;      // The text of the issuer's keys that the JWT's signature was good for.
    Pb__RoleSecret *role_secret; // Of an AppRole.
    km_span role_secret_hash;
} km_admission;

// Reads a role of the call's namespace. *out is NULL if there is none.
KM_RESULT km_admission_read_role(km_handler_context *context, const char *name, Pb__Role **out);
// For a retry whose credential worked only once, and so cannot be checked again. It fails once the first attempt is
// older than any call can last.
KM_RESULT km_admission_check_retry_is_prompt(const km_handler_context *context, const Pb__Token *issued);

// A call's response, and its fields that a login fills in.
typedef struct {
    const void *response;
    const char **secret;
    Pb__Token **token;
    Pb__KmipBinding **kmip; // NULL if the KMIP port does not use the method.
} km_login_reply;

// login.c: checks the credential, issues the token and commits.
KM_RESULT km_admission_log_in(km_handler_context *context, km_admission *admission, km_login_reply reply);
// Whether a retry may have the token of its first attempt, once its credential has been checked.
KM_RESULT km_admission_check_reissue(km_handler_context *context, const Pb__Token *issued, const char *secret);

// login_description.c: reads a role that people can log in to, and its issuer.
KM_RESULT km_admission_read_people_role(km_handler_context *context, const char *name, Pb__Role **role,
                                        km_stored_issuer *issuer);

// by_certificate.c
KM_RESULT km_admit_certificate(km_handler_context *context, km_admission *admission);

// by_kmip_certificate.c. It sets context->namespace to the role's.
KM_RESULT km_admit_kmip_certificate(km_handler_context *context, km_admission *admission);

// by_jwt.c. `now` is in Unix seconds. If the signing key is not known, it may set context->pause.
KM_RESULT km_admit_jwt(km_handler_context *context, int64_t now, km_admission *admission);

// by_approle.c
KM_RESULT km_admit_approle(km_handler_context *context, int64_t now, km_admission *admission);
// In the change, after the second check.
KM_RESULT km_admission_use_secret(km_handler_context *context, const km_admission *admission);
