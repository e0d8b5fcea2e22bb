#include "common/checks/role_check.h"

#include "common/base/name.h"
#include "common/base/utf8.h"
#include "common/objects/object_name.h"

enum { MAX_NAMES = 64, MAX_CLAIMS = 32, MAX_CLAIM_PATTERNS = 256, MAX_SCOPES = 16, MAX_TEXT_BYTES = 256 };
enum { DEFAULT_TTL_SECONDS = 3600, MAX_TTL_DAYS = KM_MAX_ROLE_TTL_SECONDS / 86400 };
// A token can end up to a second early. With less than this, the KMIP port would have to log in for every message.
enum { MIN_KMIP_TTL_SECONDS = 2 };
#define DEFAULT_AUDIENCE "keymill"

// NAMESPACE/NAME, with neither part empty.
static bool is_service_account(const char *text) {
    const char *slash = strchr(text, '/');
    return km_is_word(text, MAX_TEXT_BYTES) && slash && slash != text && slash[1] != '\0' && !strpbrk(slash + 1, "/:");
}

static KM_RESULT check_certificate_names(const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!km_is_word(names[i], MAX_TEXT_BYTES))
            return km_fail(KM_INVALID, "'%.64s' is not a SPIFFE id or DNS name of up to %d bytes", names[i],
                           MAX_TEXT_BYTES);
    return KM_SUCCESS;
}

bool km_role_admits_anyone(const Pb__Role *role) {
    return role->n_certificate_names + role->n_service_accounts > 0 || *role->issuer || role->approle || role->kmip;
}

static KM_RESULT check_names(const Pb__Role *role) {
    size_t count = role->n_certificate_names + role->n_service_accounts;
    if (!km_role_admits_anyone(role) || count > MAX_NAMES)
        return km_fail(KM_INVALID,
                       "a role names 1 to %d certificate names and service accounts, or an issuer, or is an AppRole, "
                       "or has a KMIP binding",
                       MAX_NAMES);
    KM_TRY(check_certificate_names(role->certificate_names, role->n_certificate_names));
    for (size_t i = 0; i < role->n_service_accounts; i++) {
        const char *account = role->service_accounts[i];
        if (!is_service_account(account))
            return km_fail(KM_INVALID, "'%.64s' is not a service account; write NAMESPACE/NAME", account);
    }
    return KM_SUCCESS;
}

// The names of groups, for one, have spaces and letters of any script.
static bool is_text(const char *text) {
    return *text && strlen(text) <= MAX_TEXT_BYTES;
}

static KM_RESULT check_claims(const Pb__Role *role) {
    size_t patterns = 0;
    for (size_t i = 0; i < role->n_claims; i++) {
        const Pb__Claim *claim = role->claims[i];
        bool valid = is_text(claim->name) && claim->n_patterns > 0;
        for (size_t j = 0; j < claim->n_patterns; j++)
            valid = valid && is_text(claim->patterns[j]);
        if (!valid)
            return km_fail(KM_INVALID, "the claim '%.64s' needs a name and patterns, each of 1 to %d bytes",
                           claim->name, MAX_TEXT_BYTES);
        patterns += claim->n_patterns;
    }
    if (role->n_claims > MAX_CLAIMS || patterns > MAX_CLAIM_PATTERNS)
        return km_fail(KM_INVALID, "a role has at most %d claims, with %d patterns in all", MAX_CLAIMS,
                       MAX_CLAIM_PATTERNS);
    return KM_SUCCESS;
}

static KM_RESULT check_issuer_fields(const Pb__Role *role) {
    if (!*role->issuer) {
        if (role->n_claims > 0 || role->n_scopes > 0 || *role->principal_claim)
            return km_fail(KM_INVALID, "only a role with an issuer has claims, scopes or a principal claim");
        return KM_SUCCESS;
    }
    KM_TRY(km_name_check(km_span_of(role->issuer), "issuer"));
    // The audience is no safeguard: GitHub and GitLab give any of their users a token for any audience.
    if (role->n_claims + role->n_service_accounts == 0)
        return km_fail(KM_INVALID, "the role would admit everyone who has an account at the issuer; give it a claim "
                                   "or a service account, or the claim 'sub=*' if that is meant");
    KM_TRY(check_claims(role));

    if (strlen(role->principal_claim) > MAX_TEXT_BYTES)
        return km_fail(KM_INVALID, "the name of the principal claim has at most %d bytes", MAX_TEXT_BYTES);
    bool valid = role->n_scopes <= MAX_SCOPES;
    for (size_t i = 0; i < role->n_scopes; i++)
        valid = valid && km_is_word(role->scopes[i], MAX_TEXT_BYTES);
    if (!valid)
        return km_fail(KM_INVALID, "a role has at most %d scopes, each up to %d bytes of ASCII without spaces",
                       MAX_SCOPES, MAX_TEXT_BYTES);
    return KM_SUCCESS;
}

static KM_RESULT check_kmip_binding(const Pb__KmipBinding *binding, uint64_t ttl_seconds) {
    if (ttl_seconds < MIN_KMIP_TTL_SECONDS)
        return km_fail(KM_INVALID, "the tokens of a role for KMIP clients must last at least %d seconds",
                       MIN_KMIP_TTL_SECONDS);
    size_t count = binding->n_certificate_names + binding->n_common_names;
    if (count == 0 || count > MAX_NAMES)
        return km_fail(KM_INVALID, "a KMIP binding has 1 to %d certificate names and common names", MAX_NAMES);
    KM_TRY(check_certificate_names(binding->certificate_names, binding->n_certificate_names));
    for (size_t i = 0; i < binding->n_common_names; i++)
        if (!is_text(binding->common_names[i]) || !km_utf8_printable(km_span_of(binding->common_names[i])))
            return km_fail(KM_INVALID, "a common name has 1 to %d bytes and no control character", MAX_TEXT_BYTES);
    if (!*binding->scope)
        return km_fail(KM_INVALID, "a KMIP binding needs a scope, which becomes part of its clients' objects' names");
    return km_scope_check(km_span_of(binding->scope));
}

static KM_RESULT check_lifetime(Pb__Role *role) {
    uint64_t limit = role->max_ttl_seconds;
    if (role->ttl_seconds == 0)
        role->ttl_seconds = limit ? KM_MIN(limit, DEFAULT_TTL_SECONDS) : DEFAULT_TTL_SECONDS;
    if (KM_MAX(role->ttl_seconds, limit) > KM_MAX_ROLE_TTL_SECONDS)
        return km_fail(KM_INVALID, "a role's tokens last at most %d days", MAX_TTL_DAYS);
    if (limit && limit < role->ttl_seconds)
        return km_fail(KM_INVALID, "a role's maximum lifetime cannot be shorter than its lifetime");
    return KM_SUCCESS;
}

km_status km_role_check(Pb__Role *role) {
    if (!role)
        return km_fail(KM_INVALID, "the role is missing");
    KM_TRY(km_name_check(km_span_of(role->name), "role"));
    KM_TRY(check_names(role));
    KM_TRY(check_issuer_fields(role));
    KM_TRY(check_lifetime(role));
    if (role->kmip)
        KM_TRY(check_kmip_binding(role->kmip, role->ttl_seconds));

    if (!role->audience[0])
        role->audience = DEFAULT_AUDIENCE;
    if (!km_is_word(role->audience, MAX_TEXT_BYTES))
        return km_fail(KM_INVALID, "an audience is up to %d bytes of ASCII, without spaces", MAX_TEXT_BYTES);
    if (*role->role_id && !(role->approle && km_is_word(role->role_id, MAX_TEXT_BYTES)))
        return km_fail(KM_INVALID, "only an AppRole has a role id, which is up to %d bytes of ASCII without spaces",
                       MAX_TEXT_BYTES);
    if (role->n_policies == 0)
        return km_fail(KM_INVALID, "a role needs at least one policy");
    return KM_SUCCESS;
}

bool km_role_pattern_matches(const char *pattern, km_span name) {
    bool is_uri = name.len > 0 && memchr(name.data, ':', name.len);
    return (strchr(pattern, ':') != NULL) == is_uri && km_name_matches(km_span_of(pattern), name);
}

// Only a '*' can match the '*' in the text of another pattern, so it then matches whatever that one stands for.
bool km_role_patterns_nest(const char *one, const char *other) {
    return km_role_pattern_matches(one, km_span_of(other)) || km_role_pattern_matches(other, km_span_of(one));
}
