#include "coordinator/control/access/principals.h"

#include <openssl/sha.h>

#include "common/base/utf8.h"
#include "common/checks/role_check.h"
#include "common/formats/encoding.h"

// A name that was cut is longer than any that was not, so neither can pass for the other.
enum { MAX_WHOLE_BYTES = 220, HASH_BYTES = 16 };
// No name in a certificate has a space, so none can pass for one with this mark.
#define URI_MARK "uri "

bool km_principal_is_from_jwt(km_span principal) {
    return km_span_starts_with(principal, KM_PRINCIPAL_OIDC) || km_span_starts_with(principal, KM_PRINCIPAL_KUBERNETES);
}

static bool is_uri(km_span name) {
    return name.len > 0 && memchr(name.data, ':', name.len);
}

static bool any_of_its_kind_matches(const char *const *patterns, size_t count, km_span name) {
    for (size_t i = 0; i < count; i++)
        if (km_role_pattern_matches(patterns[i], name))
            return true;
    return false;
}

bool km_role_admits_certificate_name(const Pb__Role *role, km_span name) {
    return any_of_its_kind_matches(role->certificate_names, role->n_certificate_names, name);
}

const char *km_principal_of_certificate(km_span name, km_arena *arena) {
    bool is_reserved = km_principal_is_from_jwt(name) || km_span_starts_with(name, KM_PRINCIPAL_APPROLE) ||
                       km_span_starts_with(name, KM_PRINCIPAL_KMIP_SAN ":") ||
                       km_span_starts_with(name, KM_PRINCIPAL_KMIP_CN ":");
    return km_arena_printf(arena, "%s%s", is_reserved ? URI_MARK : "", km_arena_text(arena, name));
}

km_span km_first_matching_name(const char *const *patterns, size_t count, const char *names) {
    for (km_span rest = km_span_of(names); rest.len > 0;) {
        km_span name = km_span_split(&rest, ' ');
        if (any_of_its_kind_matches(patterns, count, name))
            return name;
    }
    return (km_span){0};
}

bool km_role_admits_principal(const Pb__Role *role, km_span principal) {
    if (km_span_starts_with(principal, KM_PRINCIPAL_APPROLE))
        return role->approle;
    if (km_span_starts_with(principal, URI_MARK))
        return km_role_admits_certificate_name(role, km_span_from(principal, strlen(URI_MARK)));
    if (!km_principal_is_from_jwt(principal))
        return km_role_admits_certificate_name(role, principal);

    // The issuer follows the prefix, except in a service account of --jwt-issuer, which has no further colon.
    km_span name = principal;
    km_span_split(&name, ':');
    km_span issuer = is_uri(name) ? km_span_split(&name, ':') : km_span_of("");
    return km_span_is(issuer, role->issuer) &&
           (km_span_starts_with(principal, KM_PRINCIPAL_OIDC) ||
            any_of_its_kind_matches(role->service_accounts, role->n_service_accounts, name));
}

km_status km_principal_of_issuer(const char *prefix, const char *issuer, km_span name, km_arena *arena,
                                 const char **out) {
    if (!km_utf8_printable(name))
        return km_fail(KM_UNAUTHENTICATED, "the JWT names its holder with a character that is not printable");
    const char *whole = km_arena_printf(arena, "%s%s:%s", prefix, issuer, km_arena_text(arena, name));
    if (strlen(whole) <= MAX_WHOLE_BYTES) {
        *out = whole;
        return KM_SUCCESS;
    }

    uint8_t hash[SHA256_DIGEST_LENGTH];
    if (!SHA256((const uint8_t *)whole, strlen(whole), hash))
        return km_fail_openssl("hash a principal");
    int kept = MAX_WHOLE_BYTES;
    while (((uint8_t)whole[kept] & 0xC0) == 0x80) // Inside a character.
        kept--;
    *out = km_arena_printf(arena, "%.*s#%s", kept, whole, km_hex_text((km_span){hash, HASH_BYTES}, arena));
    return KM_SUCCESS;
}

km_status km_not_admitted(const char *role, km_span caller) {
    return km_fail(KM_DENIED, "permission denied: no role '%.64s' admits '%.*s'", role, KM_SHOW(caller));
}
