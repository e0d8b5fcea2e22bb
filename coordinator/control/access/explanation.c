#include "coordinator/control/access/explanation.h"

#include "common/base/name.h"

// What handlers check beyond the grant. It depends on the request, so a decision can only mention it.
static const struct {
    km_method_id method;
    const char *note;
} further_checks[] = {
    {KM_METHOD_CREATE_KEY,
     "Storing the caller's own material, or adopting an HSM's object, also needs 'key.import'. Only a token of the "
     "default namespace without denials may adopt."},
    {KM_METHOD_UPDATE_KEY, "Publishing a key also needs 'key.public', and an object's attributes 'object.update'."},
    {KM_METHOD_EXPORT_KEY, "The key must also be exportable."},
    {KM_METHOD_PUT_POLICY, "A token cannot take a denial out of a policy that it holds."},
    {KM_METHOD_DELETE_POLICY, "A token cannot delete a policy with denials that it holds."},
    {KM_METHOD_CREATE_TOKEN, "A token cannot make one that is stronger than itself."},
    {KM_METHOD_PUT_ROLE, "A token cannot write a role that is stronger than itself. Only an admin of the default "
                         "namespace may change a role's KMIP binding."},
    {KM_METHOD_DELETE_ROLE, "Only an admin of the default namespace may delete a role with a KMIP binding."},
    {KM_METHOD_CREATE_ROLE_SECRET, "A token cannot make a secret for a role that is stronger than itself."},
    {KM_METHOD_LIST_AUDIT, "Only an admin of the default namespace may list the records of all namespaces."},
};

// The compiled rules are in the order of the policies, so counting along gives each one's source.
static KM_RESULT find_rules(const km_access_question *question, const km_token_record *holder, const km_grants *grants,
                            bool deny, km_rule_list *out) {
    if (!deny && grants->admin)
        KM_TRY(km_rule_list_add(out, KM_ADMIN_POLICY, false, 0, km_rule_of_admin(out->arena)));

    km_span key = km_span_of(question->key);
    size_t index = 0;
    for (size_t i = 0; i < holder->policy_count; i++) {
        const Pb__Policy *policy = holder->policies[i];
        for (size_t j = 0; j < (deny ? policy->n_deny : policy->n_rules); j++, index++) {
            bool matches = deny ? km_grants_denial_matches(grants, index, question->grant.id, key)
                                : km_grants_rule_matches(grants, index, question->grant.id, key);
            if (matches)
                KM_TRY(km_rule_list_add(out, policy->name, deny, j + 1, deny ? policy->deny[j] : policy->rules[j]));
        }
    }
    return KM_SUCCESS;
}

// Such as "'encrypt' on the key 'orders'".
static void say_action(const km_access_question *question, km_buffer *text) {
    km_buffer_printf(text, "'%s'", question->grant.name);
    if (question->key[0])
        km_buffer_printf(text, " on the key '%s'", question->key);
}

static void say_first_rule(const km_access_question *question, const km_rule_list *rules, km_buffer *text) {
    const Pb__PolicyRule *first = rules->rules[0];
    if (first->number == 0)
        km_buffer_append_text(text, "The built-in policy 'admin'");
    else
        km_buffer_printf(text, "%s %u of the policy '%s'", first->deny ? "Deny rule" : "Rule", first->number,
                         first->policy);
    km_buffer_append_text(text, first->deny ? " denies " : " grants ");
    say_action(question, text);
}

static void say_denied(const km_access_question *question, const km_grants *grants, const km_rule_list *rules,
                       km_buffer *text) {
    say_first_rule(question, rules, text);
    km_buffer_printf(text, ". A denial overrides every grant%s.", grants->admin ? ", even the policy 'admin'" : "");
    if (question->grant.id == KM_METHOD_GENERATE_DATA_KEY || question->grant.id == KM_WRAPPED_DATA_KEY)
        km_buffer_append_text(text, " Denying 'datakey' or 'datakey.wrapped' denies both.");
}

static void say_not_granted(const km_access_question *question, km_actor actor, km_buffer *text) {
    km_buffer_append_text(text, "No rule grants ");
    say_action(question, text);
    km_buffer_append_text(text, ".");
    if (question->grant.id == KM_METHOD_GENERATE_DATA_KEY &&
        km_decide(actor, KM_WRAPPED_DATA_KEY, KM_SCOPE_KEY, km_span_of(question->key)) == KM_DECISION_ALLOWED)
        km_buffer_append_text(text, " 'datakey.wrapped' is allowed, which gives a data key without its plaintext.");
}

// NULL if the grant's name says it all.
static const char *note_on(const km_access_question *question) {
    const km_named_grant *grant = &question->grant;
    if (grant->id == KM_WRAPPED_DATA_KEY)
        return "The grant 'datakey' includes it.";
    if (grant->id == KM_AES_CBC)
        return "A call also needs 'encrypt' or 'decrypt', whichever it does.";
    if (grant->id == KM_METHOD_LIST_KEYS)
        return question->key[0] ? "Listings show that key." : "Listings show only the keys on which it is allowed.";
    if (grant->scope == KM_SCOPE_SOME_KEYS && !question->key[0])
        return "That is enough to fetch the key for wrapping. An import needs the grant on the key that it names.";
    for (size_t i = 0; i < KM_COUNT(further_checks); i++)
        if (further_checks[i].method == grant->id)
            return further_checks[i].note;
    return NULL;
}

static void say_granted(const km_access_question *question, km_actor actor, const km_rule_list *rules,
                        const char *obstacle, km_buffer *text) {
    say_first_rule(question, rules, text);
    if (obstacle) {
        km_buffer_printf(text, ", but %s.", obstacle);
        return;
    }
    km_buffer_append_text(text, ".");
    if (!actor.in_own_namespace)
        km_buffer_append_text(text, " An admin of the default namespace may act in every namespace.");
    const char *note = note_on(question);
    if (note)
        km_buffer_printf(text, " %s", note);
}

static bool exists(const km_token_record *holder, const char *policy) {
    for (size_t i = 0; i < holder->policy_count; i++)
        if (strcmp(holder->policies[i]->name, policy) == 0)
            return true;
    return strcmp(policy, KM_ADMIN_POLICY) == 0;
}

static void say_missing_policies(const km_token_record *holder, km_buffer *text) {
    for (size_t i = 0; i < holder->token->n_policies; i++)
        if (!exists(holder, holder->token->policies[i]))
            km_buffer_printf(text, " The policy '%s' does not exist, so it grants and denies nothing.",
                             holder->token->policies[i]);
}

static KM_RESULT explain_policies(const km_access_question *question, const km_token_record *holder, km_actor actor,
                                  km_grant_answer answer, km_rule_list *rules, km_buffer *text) {
    bool granted = answer.decision == KM_DECISION_ALLOWED;
    KM_TRY(find_rules(question, holder, actor.grants, !granted, rules));
    if (rules->count == 0)
        say_not_granted(question, actor, text);
    else if (granted)
        say_granted(question, actor, rules, answer.obstacle, text);
    else
        say_denied(question, actor.grants, rules, text);
    say_missing_policies(holder, text);
    return KM_SUCCESS;
}

km_status km_explain_access(const km_access_question *question, const km_token_record *holder, km_rule_list *rules,
                            Pb__AccessDecision *out) {
    KM_AUTO(km_arena) scratch = {0};
    km_grants grants = km_grants_compile(holder->token, holder->policies, holder->policy_count, &scratch);
    km_actor actor = km_actor_of(&grants, holder->token->namespace_, question->namespace);
    km_grant_answer answer = km_named_grant_ask(&question->grant, actor, km_span_of(question->key));

    KM_AUTO(km_buffer) text = {0};
    const char *name = question->grant.name;
    if (question->grant.scope == KM_SCOPE_ANYONE)
        km_buffer_printf(&text, "'%s' needs no token and no grant, and cannot be denied.", name);
    else if (question->grant.scope == KM_SCOPE_SELF)
        km_buffer_printf(&text, "'%s' needs no grant, and cannot be denied: any valid token will do.", name);
    else if (answer.decision == KM_DECISION_OTHER_NAMESPACE)
        km_buffer_printf(&text,
                         "The token belongs to the namespace '%s'. Only an admin of the default namespace may act "
                         "outside its own.",
                         holder->token->namespace_);
    else if (answer.decision == KM_DECISION_CLUSTER_WIDE)
        km_buffer_printf(&text, "'%s' concerns the whole cluster, so it needs a token of the default namespace.", name);
    else
        KM_TRY(explain_policies(question, holder, actor, answer, rules, &text));

    out->allowed = answer.allowed;
    out->reason = km_arena_text(rules->arena, km_buffer_span(&text));
    out->rules = rules->rules;
    out->n_rules = rules->count;
    return KM_SUCCESS;
}
