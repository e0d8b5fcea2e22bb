#include "coordinator/control/access/named_grants.h"

#include <stdlib.h>

#include "coordinator/control/access/own_denials.h"

static int by_name(const void *left, const void *right) {
    return strcmp(((const km_named_grant *)left)->name, ((const km_named_grant *)right)->name);
}

static km_named_grant *find(km_named_grant *grants, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(grants[i].name, name) == 0)
            return &grants[i];
    return NULL;
}

size_t km_named_grants_list(km_named_grant out[KM_MAX_NAMED_GRANTS]) {
    size_t count = 0;
    for (unsigned id = 0; id < KM_EXTRA_GRANT_COUNT; id++)
        out[count++] = (km_named_grant){.name = km_extra_grants[id], .id = id, .scope = KM_SCOPE_KEY};

    for (const km_method *method = km_methods; method < km_methods + KM_METHOD_ID_LIMIT; method++) {
        if (!method->name)
            continue;
        km_named_grant *known = find(out, count, method->grant);
        if (!known)
            out[count++] = (km_named_grant){.name = method->grant, .id = method->id, .scope = method->scope};
        else if (method->scope == KM_SCOPE_SOME_KEYS)
            known->scope = method->scope;
    }
    qsort(out, count, sizeof *out, by_name);
    return count;
}

km_status km_named_grant_find(const char *name, km_named_grant *out) {
    km_named_grant grants[KM_MAX_NAMED_GRANTS];
    const km_named_grant *found = find(grants, km_named_grants_list(grants), name);
    if (!found)
        return km_fail(KM_INVALID, "the operation must be the name of one grant, such as encrypt or key.rotate; run "
                                   "'kmsctl access grants' to see the names");
    *out = *found;
    return KM_SUCCESS;
}

// With a key, "key.list" asks whether listings show that key, which their handlers decide as for KM_SCOPE_KEY.
static km_decision decide_on_keys(km_actor actor, km_method_id id, km_method_scope scope, km_span key) {
    if (key.len > 0)
        return km_decide(actor, id, KM_SCOPE_KEY, key);
    km_decision decision = km_decide(actor, id, KM_SCOPE_SOME_KEYS, key);
    if (decision == KM_DECISION_ALLOWED && scope == KM_SCOPE_KEY && !km_grants_allow_some_key(actor.grants, id))
        return KM_DECISION_POLICIES;
    return decision;
}

static bool may_use_key(km_actor actor, km_method_id id, km_span key) {
    return decide_on_keys(actor, id, KM_SCOPE_KEY, key) == KM_DECISION_ALLOWED;
}

static const char *find_obstacle(km_method_id id, km_actor actor, km_span key) {
    if (id == KM_METHOD_PUT_ISSUER || id == KM_METHOD_DELETE_ISSUER)
        return km_obstacle_to_changing_issuers(actor.grants);
    if (id == KM_AES_NONCE && !may_use_key(actor, KM_METHOD_ENCRYPT, key))
        return "it works only on top of 'encrypt', which is not allowed on that key";
    if (id == KM_AES_CBC && !may_use_key(actor, KM_METHOD_ENCRYPT, key) && !may_use_key(actor, KM_METHOD_DECRYPT, key))
        return "it works only on top of 'encrypt' or 'decrypt', and neither is allowed on that key";
    return NULL;
}

km_grant_answer km_named_grant_ask(const km_named_grant *grant, km_actor actor, km_span key) {
    km_decision decision = km_named_grant_is_on_keys(grant) ? decide_on_keys(actor, grant->id, grant->scope, key)
                                                            : km_decide(actor, grant->id, grant->scope, key);
    if (decision != KM_DECISION_ALLOWED)
        return (km_grant_answer){.decision = decision};
    const char *obstacle = find_obstacle(grant->id, actor, key);
    return (km_grant_answer){.allowed = !obstacle, .decision = decision, .obstacle = obstacle};
}
