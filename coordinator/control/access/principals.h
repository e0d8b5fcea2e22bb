// The names that logins give their callers. Each kind of credential has its own prefix, and each issuer its own name
// after that, so that no caller can choose a name that another has.
#pragma once

#include "common/base/arena.h"
#include "common/formats/protobuf.h"

#define KM_PRINCIPAL_OIDC "oidc:"
#define KM_PRINCIPAL_KUBERNETES "kubernetes:"
#define KM_PRINCIPAL_APPROLE "approle:"
// The KMIP port has an authority of its own. These are for a URI or DNS name, and for a common name.
#define KM_PRINCIPAL_KMIP_SAN "kmip:san"
#define KM_PRINCIPAL_KMIP_CN "kmip:cn"

bool km_role_admits_certificate_name(const Pb__Role *role, km_span name);
// For a login on another port than KMIP's. A name with one of the prefixes above gets "uri " before it.
const char *km_principal_of_certificate(km_span name, km_arena *arena);
// The first of a certificate's names, which spaces separate, that one of the patterns matches. Empty if there is none.
km_span km_first_matching_name(const char *const *patterns, size_t count, const char *names);
// Whether the role has the way in by which a login got this principal. A principal does not show its JWT's claims.
bool km_role_admits_principal(const Pb__Role *role, km_span principal);
// Whether a JWT gave this principal.
bool km_principal_is_from_jwt(km_span principal);
// "PREFIX" + "ISSUER:" + name. One that is too long for a principal is cut, and ends with a hash of the whole.
KM_RESULT km_principal_of_issuer(const char *prefix, const char *issuer, km_span name, km_arena *arena,
                                 const char **out);
// A missing role gets the same words as one that does not name the caller.
KM_RESULT km_not_admitted(const char *role, km_span caller);
