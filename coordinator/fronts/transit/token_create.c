// auth/token/create and auth/token/create-orphan. Vault's defaults depend on the parent, so the caller is looked up
// first.
#include "common/base/name.h"
#include "coordinator/fronts/transit/auth.h"

#include "common/base/limits.h"
#include "common/base/utf8.h"
#include "store/tokens.h"

enum { VAULT_DEFAULT_TTL_SECONDS = 768 * 3600, MAX_NAMED_POLICIES = 64 };

// Vault's policy of this name lets a token look up, renew and revoke itself, which every Keymill token may do.
#define VAULT_DEFAULT_POLICY "default"

typedef struct {
    Pb__CreateTokenRequest request;
    const Pb__Token *parent;
    bool drops_default;
} creation;

static KM_RESULT show_token(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    const Pb__CreateTokenResponse *created = response;
    return km_transit_reply_with_lease(exchange, km_span_of(created->secret), created->token);
}

static bool asks_for(const Pb__CreateTokenRequest *request, const char *policy) {
    return km_names_include(request->policies, request->n_policies, policy);
}

static void drop_default(Pb__CreateTokenRequest *request, km_arena *arena) {
    const char **kept = KM_ARENA_NEW(arena, const char *, request->n_policies);
    size_t count = 0;
    for (size_t i = 0; i < request->n_policies; i++)
        if (strcmp(request->policies[i], VAULT_DEFAULT_POLICY) != 0)
            kept[count++] = request->policies[i];
    request->policies = kept;
    request->n_policies = count;
}

static KM_RESULT send_request(km_exchange *exchange, bool gives_default) {
    creation *self = exchange->work;
    Pb__CreateTokenRequest *request = &self->request;
    if (!gives_default)
        drop_default(request, &exchange->sequence.arena);

    // As with Vault's root tokens, one that never expires makes its like unless it is asked for a lifetime.
    request->never_expires = asks_for(request, KM_ADMIN_POLICY) && !self->parent->expire_time &&
                             !request->ttl_seconds && !request->max_ttl_seconds;
    if (!request->ttl_seconds && !request->never_expires)
        request->ttl_seconds = request->max_ttl_seconds ?: VAULT_DEFAULT_TTL_SECONDS;
    return km_exchange_call(exchange, KM_METHOD_CREATE_TOKEN, request, show_token);
}

static KM_RESULT give_default_if_found(km_exchange *exchange, const km_status *outcome, const void *response) {
    (void)response;
    if (outcome->code != KM_NOT_FOUND)
        KM_TRY(*outcome);
    return send_request(exchange, outcome->code == KM_OK);
}

// "default" is given only where it is a real policy that the parent can give. It may be one that denies.
static KM_RESULT create_as_child_of(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    creation *self = exchange->work;
    const Pb__Token *parent = self->parent = ((const Pb__DescribeSelfResponse *)response)->token;
    Pb__CreateTokenRequest *request = &self->request;
    request->principal = parent->principal;
    if (request->n_policies == 0) {
        request->policies = parent->policies;
        request->n_policies = parent->n_policies;
    }

    if (self->drops_default || !asks_for(request, VAULT_DEFAULT_POLICY))
        return send_request(exchange, false);
    if (!km_token_holds(parent, KM_ADMIN_POLICY) || km_token_holds(parent, VAULT_DEFAULT_POLICY))
        return send_request(exchange, km_token_holds(parent, VAULT_DEFAULT_POLICY));
    Pb__GetPolicyRequest look_up = PB__GET_POLICY_REQUEST__INIT;
    look_up.name = VAULT_DEFAULT_POLICY;
    return km_exchange_call(exchange, KM_METHOD_GET_POLICY, &look_up, give_default_if_found);
}

static void add_policy(km_fields *fields, const km_json *value, Pb__CreateTokenRequest *request) {
    km_span name = km_span_trim(value->text);
    if (!km_json_is(value, KM_JSON_STRING) || !km_utf8_valid(name))
        km_fields_fail(fields, "the field 'policies' must be a list of names");
    else if (request->n_policies == MAX_NAMED_POLICIES)
        km_fields_fail(fields, "the field 'policies' has over %d names", MAX_NAMED_POLICIES);
    else
        request->policies[request->n_policies++] = km_arena_text(fields->arena, name);
}

// A list, or one name. Lua writes an empty list as {}.
static void read_policies(km_fields *fields, Pb__CreateTokenRequest *request) {
    const km_json *value = km_fields_get(fields, "policies");
    request->policies = KM_ARENA_NEW(fields->arena, const char *, MAX_NAMED_POLICIES);
    if (km_json_is(value, KM_JSON_ARRAY) || (km_json_is(value, KM_JSON_OBJECT) && value->count == 0)) {
        KM_JSON_EACH(item, value)
        add_policy(fields, item, request);
    } else if (value && (!km_json_is(value, KM_JSON_STRING) || value->text.len > 0)) {
        add_policy(fields, value, request);
    }
}

static void read_lifetime(km_fields *fields, Pb__CreateTokenRequest *request) {
    // Each renewal gives a Keymill token its lifetime again, which is what Vault calls a period. "lease" is the old
    // name of "ttl".
    uint64_t period = km_fields_seconds(fields, "period");
    uint64_t ttl = km_fields_seconds(fields, "ttl");
    uint64_t lease = km_fields_seconds(fields, "lease");
    request->ttl_seconds = period ?: ttl;
    if (!request->ttl_seconds)
        request->ttl_seconds = lease;
    request->max_ttl_seconds = km_fields_seconds(fields, "explicit_max_ttl");
    request->not_renewable = km_fields_mentions(fields, "renewable") && !km_fields_bool(fields, "renewable");
}

static KM_RESULT create(km_exchange *exchange, bool orphan) {
    km_fields *fields = &exchange->fields;
    km_fields_refuse(fields, "num_uses", "tokens with a limited number of uses");
    km_fields_refuse(fields, "id", "choosing a token's text");
    km_fields_refuse(fields, "meta", "metadata on tokens");
    km_fields_refuse(fields, "entity_alias", "identity entities");
    km_fields_refuse(fields, "role_name", "token roles");
    km_fields_choice(fields, "type", (const char *const[]){"service", NULL});

    creation *self = exchange->work = KM_ARENA_NEW(&exchange->sequence.arena, creation, 1);
    pb__create_token_request__init(&self->request);
    read_policies(fields, &self->request);
    read_lifetime(fields, &self->request);
    self->drops_default = km_fields_bool(fields, "no_default_policy");
    self->request.ends_with_parent = !km_fields_bool(fields, "no_parent") && !orphan;
    self->request.display_name = km_fields_string(fields, "display_name");
    KM_TRY(fields->status);
    return km_exchange_authenticate(exchange, create_as_child_of);
}

km_status km_transit_create_token(km_exchange *exchange) {
    return create(exchange, false);
}

km_status km_transit_create_orphan_token(km_exchange *exchange) {
    return create(exchange, true);
}
