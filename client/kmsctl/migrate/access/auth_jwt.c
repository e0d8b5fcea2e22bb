// Roles that admit a JWT: those of Vault's JWT, OIDC and Kubernetes mounts. Each becomes a role with an issuer.
#include "client/kmsctl/migrate/access/auth_method.h"
#include "common/base/name.h"
#include "common/checks/role_check.h"
#include "common/net/http/http_client.h"
#include "common/net/http/issuer_url.h"

#define CHOOSE_ISSUER "write an issuer in Keymill and name it with --issuer %.64s=NAME"

// Whether --issuer names the issuer for the role's mount.
static bool use_chosen_issuer(km_role_draft *draft) {
    for (const char *const *choice = draft->source->chosen_issuers; *choice; choice++) {
        km_span name = km_span_of(*choice);
        if (km_span_is(km_span_split(&name, '='), draft->mount->path)) {
            draft->role->issuer = km_arena_text(draft->source->arena, name);
            km_role_note(draft, "it trusts the issuer '%s', whose keys were not compared with Vault's",
                         draft->role->issuer);
            return true;
        }
    }
    return false;
}

static void describe_issuer(km_role_draft *draft, const char *url, const char *ca_pem, const km_json *keys) {
    KM_AUTO(km_buffer) pem = {0};
    KM_JSON_EACH(key, keys) {
        km_buffer_append(&pem, km_span_trim(km_json_string(key)));
        km_buffer_append_byte(&pem, '\n');
    }
    draft->issuer = km_pb_new(draft->source->arena, &pb__issuer__descriptor);
    draft->issuer->url = url;
    draft->issuer->ca_pem = ca_pem;
    draft->issuer->static_keys = km_arena_text(draft->source->arena, km_buffer_span(&pem));
}

// Where the issuer's discovery document says that its keys are, or "".
static const char *ask_for_jwks_url(const char *issuer, const char *ca_pem, km_arena *arena) {
    KM_AUTO_PTR(km_http_client) http = NULL;
    KM_AUTO(km_buffer) reply = {0};
    const km_json *document = NULL;
    long http_status = 0;
    const char *url = km_issuer_url_of_discovery(issuer, arena);
    if (km_http_client_open(&(km_http_client_config){.ca_pem = ca_pem}, &http).code != KM_OK ||
        km_http_client_get(http, url, &reply, &http_status).code != KM_OK || http_status != 200 ||
        km_json_parse(km_buffer_span(&reply), "discovery document", arena, &document).code != KM_OK ||
        strcmp(km_access_field(document, "issuer"), issuer) != 0)
        return "";
    return km_arena_text(arena, km_span_of(km_access_field(document, "jwks_uri")));
}

// Keymill finds keys only by discovery, which must not lead to others than those that Vault trusted.
static KM_RESULT describe_issuer_of_jwks(km_role_draft *draft, const char *issuer, const char *jwks_url) {
    km_auth_mount *mount = draft->mount;
    const char *ca_pem = km_access_field(mount->config, "jwks_ca_pem");
    if (!mount->announced_jwks_url)
        mount->announced_jwks_url = ask_for_jwks_url(issuer, ca_pem, draft->source->arena);
    if (strcmp(mount->announced_jwks_url, jwks_url) != 0)
        return km_fail(KM_UNSUPPORTED,
                       "its bound_issuer gave no discovery document that names its jwks_url; " CHOOSE_ISSUER,
                       mount->path);
    describe_issuer(draft, issuer, ca_pem, NULL);
    return KM_SUCCESS;
}

static KM_RESULT find_jwt_issuer(km_role_draft *draft) {
    if (use_chosen_issuer(draft))
        return KM_SUCCESS;
    const km_json *config = draft->mount->config, *keys = km_json_get(config, "jwt_validation_pubkeys");
    const char *bound = km_access_field(config, "bound_issuer");
    const char *discovery = km_access_field(config, "oidc_discovery_url");
    const char *jwks_url = km_access_field(config, "jwks_url");
    if (km_access_is_set(km_json_get(config, "jwt_supported_algs")))
        return km_fail(KM_UNSUPPORTED,
                       "its mount has jwt_supported_algs, which Keymill lacks; to do without, " CHOOSE_ISSUER,
                       draft->mount->path);

    if (*discovery && (!*bound || strcmp(bound, discovery) == 0))
        describe_issuer(draft, discovery, km_access_field(config, "oidc_discovery_ca_pem"), NULL);
    else if (*bound && km_access_is_set(keys))
        describe_issuer(draft, bound, "", keys);
    else if (*bound && *jwks_url)
        return describe_issuer_of_jwks(draft, bound, jwks_url);
    else
        return km_fail(KM_UNSUPPORTED, "its mount does not say which one issuer the keys belong to; " CHOOSE_ISSUER,
                       draft->mount->path);
    return KM_SUCCESS;
}

// Whether a claim could have this text both as a string and as a number or boolean.
static bool has_two_types(const char *pattern) {
    return strcmp(pattern, "true") == 0 || strcmp(pattern, "false") == 0 || !pattern[strspn(pattern, "-0123456789")];
}

static KM_RESULT add_claim(km_role_draft *draft, const char *name, const km_name_list *patterns) {
    Pb__Role *role = draft->role;
    if (patterns->count == 0)
        return km_fail(KM_UNSUPPORTED, "Keymill can match none of the values of its claim '%.100s'", name);

    for (size_t i = 0; i < patterns->count; i++) {
        if (has_two_types(patterns->names[i])) {
            km_role_note(draft, KM_WIDER "its claim '%.100s' matches %.100s both with and without quotes", name,
                         patterns->names[i]);
            break;
        }
    }

    Pb__Claim *claim = km_pb_new(draft->source->arena, &pb__claim__descriptor);
    claim->name = name;
    claim->patterns = patterns->names;
    claim->n_patterns = patterns->count;
    role->claims[role->n_claims++] = claim;
    return KM_SUCCESS;
}

// Keymill has no way to write a '*' that stands for itself.
static void add_pattern(km_role_draft *draft, const km_json *value, bool is_glob, km_name_list *patterns) {
    bool is_text = value->kind == KM_JSON_STRING && value->text.len > 0;
    bool is_other = !is_glob && (value->kind == KM_JSON_BOOL || value->kind == KM_JSON_NUMBER);
    const char *text = is_text || is_other ? (const char *)value->text.data : "";
    if (*text && strlen(text) == value->text.len && (is_glob || !strchr(text, '*')))
        km_name_list_add(patterns, draft->source->arena, text);
    else
        km_role_note(draft, "the claim's value '%.200s' is left out, because Keymill cannot match it exactly", text);
}

static km_name_list patterns_of(km_role_draft *draft, const km_json *values, bool is_glob) {
    km_name_list patterns = {0};
    if (values->kind != KM_JSON_ARRAY) {
        add_pattern(draft, values, is_glob, &patterns);
        return patterns;
    }
    KM_JSON_EACH(value, values) {
        add_pattern(draft, value, is_glob, &patterns);
    }
    return patterns;
}

// Vault refuses a token that lacks the claim.
static KM_RESULT require_claim(km_role_draft *draft, const char *name) {
    for (size_t i = 0; i < draft->role->n_claims; i++)
        if (strcmp(draft->role->claims[i]->name, name) == 0)
            return KM_SUCCESS;
    km_name_list any = {0};
    km_name_list_append(&any, draft->source->arena, "*");
    return add_claim(draft, name, &any);
}

static KM_RESULT bind_claims(km_role_draft *draft) {
    // With room for the subject, the groups and the nonce.
    const km_json *bound = km_json_get(draft->fields, "bound_claims");
    draft->role->claims = KM_ARENA_NEW(draft->source->arena, Pb__Claim *, (bound ? bound->count : 0) + 3);

    bool is_glob = strcmp(km_access_field(draft->fields, "bound_claims_type"), "glob") == 0;
    const km_json *subject = km_json_get(draft->fields, "bound_subject");
    if (km_access_is_set(subject)) {
        km_name_list patterns = patterns_of(draft, subject, false);
        KM_TRY(add_claim(draft, "sub", &patterns));
    }
    KM_JSON_EACH(claim, bound) {
        km_name_list patterns = patterns_of(draft, claim, is_glob);
        if (!km_access_is_set(subject) || !km_span_is(claim->name, "sub"))
            KM_TRY(add_claim(draft, (const char *)claim->name.data, &patterns));
        else if (!km_name_matches_any(patterns.names, patterns.count, subject->text))
            return km_fail(KM_UNSUPPORTED, "its bound_subject and its bound claim 'sub' exclude each other");
    }

    const char *groups = km_access_field(draft->fields, "groups_claim");
    if (*groups)
        KM_TRY(require_claim(draft, groups));
    if (draft->role->n_claims > 0)
        return KM_SUCCESS;
    km_role_note(draft, "as in Vault, it admits everyone to whom the issuer gives a token for its audience");
    return require_claim(draft, "sub");
}

static KM_RESULT bind_audience(km_role_draft *draft, bool is_for_people) {
    const km_json *bound = km_json_get(draft->fields, "bound_audiences");
    const char *audience =
        is_for_people ? km_access_field(draft->mount->config, "oidc_client_id") : km_access_text(km_json_first(bound));
    if (!*audience)
        return km_fail(KM_UNSUPPORTED, "it has no audience, and Keymill needs one");
    if (km_access_is_set(bound) && !km_access_lists(bound, audience))
        return km_fail(KM_UNSUPPORTED, "its tokens need two audiences, the client's id and one of bound_audiences");
    if (!is_for_people && bound->count > 1)
        km_role_note(draft, "it keeps only the first of its audiences, '%s'; write a role for each of the others",
                     audience);
    draft->role->audience = audience;
    return KM_SUCCESS;
}

// 0 is Vault's default, and a negative number is no leeway at all.
static KM_RESULT check_leeways(const km_role_draft *draft) {
    static const char *const leeways[] = {"clock_skew_leeway", "expiration_leeway", "not_before_leeway"};
    for (size_t i = 0; i < KM_COUNT(leeways); i++) {
        int64_t seconds = km_access_number(draft->fields, leeways[i]);
        if (seconds != 0 && seconds < KM_JWT_CLOCK_SKEW_SECONDS)
            return km_fail(KM_UNSUPPORTED, "its %s is less than Keymill's %d s", leeways[i], KM_JWT_CLOCK_SKEW_SECONDS);
    }
    return KM_SUCCESS;
}

// Vault admits to an OIDC role only those who come through a browser. Some providers also give machines tokens for any
// audience, but those have no nonce.
static KM_RESULT require_browser(km_role_draft *draft) {
    km_role_note(draft,
                 "allow 'kmsctl login' its redirect address at the client '%s', or make a public client the audience. "
                 "The claim 'nonce' keeps out tokens that come from no browser, and so device codes too",
                 draft->role->audience);
    km_role_note(draft, KM_WIDER "an ID token from a browser's login to that client logs in until it expires, wherever "
                                 "that login began");
    return require_claim(draft, "nonce");
}

static KM_RESULT admit_jwt(km_role_draft *draft) {
    bool is_for_people = strcmp(km_access_field(draft->fields, "role_type"), "oidc") == 0;
    KM_TRY(check_leeways(draft));
    KM_TRY(find_jwt_issuer(draft));
    KM_TRY(bind_audience(draft, is_for_people));
    KM_TRY(bind_claims(draft));

    const char *user = km_access_field(draft->fields, "user_claim");
    if (*user == '/' && !km_json_true(km_json_get(draft->fields, "user_claim_json_pointer")))
        return km_fail(KM_UNSUPPORTED, "Keymill would read its user_claim as a JSON pointer");
    draft->role->principal_claim = user;

    km_name_list scopes = {0};
    KM_JSON_EACH(scope, km_json_get(draft->fields, "oidc_scopes")) {
        if (!km_span_is(km_json_string(scope), "openid"))
            km_name_list_add(&scopes, draft->source->arena, km_access_text(scope));
    }
    draft->role->scopes = scopes.names;
    draft->role->n_scopes = scopes.count;
    return is_for_people ? require_browser(draft) : KM_SUCCESS;
}

static KM_RESULT admit_service_accounts(km_role_draft *draft) {
    // Vault asks the cluster at kubernetes_host, and an issuer's URL alone may lead to another cluster.
    const km_json *keys = km_json_get(draft->mount->config, "pem_keys");
    const char *issuer = km_access_field(draft->mount->config, "issuer");
    if (!use_chosen_issuer(draft)) {
        if (!*issuer || !km_access_is_set(keys))
            return km_fail(KM_UNSUPPORTED, "its mount does not have the cluster's issuer and keys; " CHOOSE_ISSUER,
                           draft->mount->path);
        describe_issuer(draft, issuer, "", keys);
    }

    km_name_list accounts = {0};
    KM_JSON_EACH(namespace, km_json_get(draft->fields, "bound_service_account_namespaces")) {
        KM_JSON_EACH(name, km_json_get(draft->fields, "bound_service_account_names")) {
            km_name_list_append(
                &accounts, draft->source->arena,
                km_arena_printf(draft->source->arena, "%s/%s", km_access_text(namespace), km_access_text(name)));
        }
    }
    bool has_selector = km_access_is_set(km_json_get(draft->fields, "bound_service_account_namespace_selector"));
    if (accounts.count == 0)
        return km_fail(KM_UNSUPPORTED, "it names no namespace, and Keymill cannot pick them by their labels");
    if (has_selector)
        km_role_note(draft, "it admits only the namespaces that it names, and none by their labels");
    draft->role->service_accounts = accounts.names;
    draft->role->n_service_accounts = accounts.count;

    draft->role->audience = km_access_field(draft->fields, "audience");
    if (!*draft->role->audience) {
        draft->role->audience = "keymill";
        km_role_note(draft, "it had no audience, and now takes only tokens for 'keymill'");
    }
    km_role_note(draft,
                 KM_WIDER "Keymill does not ask the cluster, so a deleted pod's token logs in until it expires. "
                          "If '%s' is the API server's own audience, that can take a year",
                 draft->role->audience);
    return KM_SUCCESS;
}

static const char *const jwt_fields[] = {
    "role_type",
    "bound_audiences",
    "bound_subject",
    "bound_claims",
    "bound_claims_type",
    "claim_mappings",
    "user_claim",
    "user_claim_json_pointer",
    "groups_claim",
    "oidc_scopes",
    "allowed_redirect_uris",
    "verbose_oidc_logging",
    "clock_skew_leeway",
    "expiration_leeway",
    "not_before_leeway",
    NULL,
};

static const char *const kubernetes_fields[] = {
    "alias_name_source",
    "audience",
    "bound_service_account_names",
    "bound_service_account_namespaces",
    "bound_service_account_namespace_selector",
    NULL,
};

const km_auth_method km_jwt_method = {
    .type = "jwt", .folder = "role", .has_config = true, .fields = jwt_fields, .admit = admit_jwt};
const km_auth_method km_oidc_method = {
    .type = "oidc", .folder = "role", .has_config = true, .fields = jwt_fields, .admit = admit_jwt};
const km_auth_method km_kubernetes_method = {.type = "kubernetes",
                                             .folder = "role",
                                             .has_config = true,
                                             .fields = kubernetes_fields,
                                             .admit = admit_service_accounts};
