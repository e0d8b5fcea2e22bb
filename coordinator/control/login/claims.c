#include "coordinator/control/login/claims.h"

#include "common/base/name.h"
#include "coordinator/control/access/principals.h"

enum { MAX_KUBERNETES_NAME_BYTES = 253 };
#define SERVICE_ACCOUNT_PREFIX "system:serviceaccount:"

static const km_json *follow(const km_json *parent, km_span step) {
    uint64_t index = 0;
    if (km_json_is(parent, KM_JSON_ARRAY)) {
        const km_json *item = km_span_to_u64(step, &index) ? parent->first : NULL;
        for (; item && index > 0; index--)
            item = item->next;
        return item;
    }

    // In a pointer "~1" stands for '/', and "~0" for '~'.
    KM_AUTO(km_buffer) name = {0};
    while (step.len > 0) {
        bool is_slash = km_span_starts_with(step, "~1");
        km_buffer_append_byte(&name, is_slash ? '/' : step.data[0]);
        step = km_span_from(step, is_slash || km_span_starts_with(step, "~0") ? 2 : 1);
    }
    return km_json_get(parent, km_buffer_text(&name));
}

const km_json *km_claim_find(const km_json *claims, const char *name) {
    if (name[0] != '/')
        return km_json_get(claims, name);
    const km_json *found = claims;
    while (found && name[0] == '/') {
        size_t len = strcspn(name + 1, "/");
        found = follow(found, (km_span){(const uint8_t *)name + 1, len});
        name += 1 + len;
    }
    return found;
}

static bool has_text(const km_json *value) {
    return km_json_is(value, KM_JSON_STRING) || km_json_is(value, KM_JSON_NUMBER) || km_json_is(value, KM_JSON_BOOL);
}

static bool value_matches(const Pb__Claim *wanted, const km_json *value) {
    return has_text(value) && km_name_matches_any(wanted->patterns, wanted->n_patterns, value->text);
}

static bool claim_matches(const Pb__Claim *wanted, const km_json *value) {
    if (!km_json_is(value, KM_JSON_ARRAY))
        return value_matches(wanted, value);
    KM_JSON_EACH(member, value) {
        if (value_matches(wanted, member))
            return true;
    }
    return false;
}

// Many issuers let people enter any address, and say so with this claim. Some write it as a string.
static KM_RESULT check_email(const km_json *claims, const km_json *used) {
    const km_json *verified = km_json_get(claims, "email_verified");
    if (used == km_json_get(claims, "email") && verified && !(has_text(verified) && km_span_is(verified->text, "true")))
        return km_fail(KM_DENIED, "permission denied: the issuer has not verified the JWT's email address");
    return KM_SUCCESS;
}

static bool is_kubernetes_name(km_span name) {
    for (size_t i = 0; i < name.len; i++)
        if (!name.data[i] || !strchr("abcdefghijklmnopqrstuvwxyz0123456789-.", name.data[i]))
            return false;
    return name.len > 0 && name.len <= MAX_KUBERNETES_NAME_BYTES;
}

km_status km_claims_service_account(const km_json *claims, km_arena *arena, const char **out) {
    km_span subject = km_json_string(km_json_get(claims, "sub"));
    km_span name = km_span_from(subject, strlen(SERVICE_ACCOUNT_PREFIX));
    km_span namespace = km_span_split(&name, ':');
    if (!km_span_starts_with(subject, SERVICE_ACCOUNT_PREFIX) || !is_kubernetes_name(namespace) ||
        !is_kubernetes_name(name))
        return km_fail(KM_UNAUTHENTICATED, "the JWT has a subject that is no service account");
    *out = km_arena_printf(arena, "%s/%s", km_arena_text(arena, namespace), km_arena_text(arena, name));
    return KM_SUCCESS;
}

static KM_RESULT name_holder(const km_json *claims, const Pb__Role *role, km_arena *arena, const char **out) {
    const char *name = *role->principal_claim ? role->principal_claim : "sub";
    const km_json *value = km_claim_find(claims, name);
    if (!(km_json_is(value, KM_JSON_STRING) || km_json_is(value, KM_JSON_NUMBER)) || value->text.len == 0)
        return km_fail(KM_UNAUTHENTICATED, "the JWT has no text in the claim '%.128s', which names its holder", name);
    KM_TRY(check_email(claims, value));
    return km_principal_of_issuer(KM_PRINCIPAL_OIDC, role->issuer, value->text, arena, out);
}

// It names the subject for the audit log. It leaves out the patterns, which any user of a public issuer could read.
static KM_RESULT refuse_claim(const km_json *claims, const Pb__Role *role, const char *name, const km_json *value) {
    km_span subject = km_json_string(km_json_get(claims, "sub"));
    return km_fail(KM_DENIED, "permission denied: the claim '%.64s' %s the role '%.64s', in the JWT of '%.*s'", name,
                   value ? "does not match" : "is missing, and is needed by", role->name, KM_SHOW(subject));
}

km_status km_claims_admit(const km_json *claims, const Pb__Role *role, km_arena *arena, const char **principal) {
    const char *account = NULL;
    if (role->n_service_accounts > 0 || !*role->issuer) {
        KM_TRY(km_claims_service_account(claims, arena, &account));
        if (!km_name_matches_any(role->service_accounts, role->n_service_accounts, km_span_of(account)))
            return km_not_admitted(role->name, km_span_of(account));
    }

    for (size_t i = 0; i < role->n_claims; i++) {
        const km_json *value = km_claim_find(claims, role->claims[i]->name);
        if (!claim_matches(role->claims[i], value))
            return refuse_claim(claims, role, role->claims[i]->name, value);
        KM_TRY(check_email(claims, value));
    }

    if (!account || *role->principal_claim)
        return name_holder(claims, role, arena, principal);
    if (*role->issuer)
        return km_principal_of_issuer(KM_PRINCIPAL_KUBERNETES, role->issuer, km_span_of(account), arena, principal);
    *principal = km_arena_printf(arena, KM_PRINCIPAL_KUBERNETES "%s", account);
    return KM_SUCCESS;
}
