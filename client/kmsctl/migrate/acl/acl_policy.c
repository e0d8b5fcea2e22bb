#include "client/kmsctl/migrate/acl/acl_policy.h"

#include "client/kmsctl/migrate/acl/hcl.h"
#include "common/base/utf8.h"

typedef struct {
    const char *name;
    unsigned capabilities;
} named_capabilities;

enum { WRITE = KM_ACL_CREATE | KM_ACL_READ | KM_ACL_UPDATE | KM_ACL_DELETE | KM_ACL_LIST };

static const named_capabilities capability_names[] = {
    {"create", KM_ACL_CREATE},
    {"read", KM_ACL_READ},
    {"update", KM_ACL_UPDATE},
    {"delete", KM_ACL_DELETE},
    {"list", KM_ACL_LIST},
    {"deny", KM_ACL_DENY},
    {"sudo", 0},
    {"patch", 0},
    {"subscribe", 0},
    {"recover", 0},
    {0},
};

// The values of the older attribute `policy`.
static const named_capabilities level_names[] = {
    {"deny", KM_ACL_DENY}, {"read", KM_ACL_READ | KM_ACL_LIST}, {"write", WRITE}, {"sudo", WRITE}, {0},
};

typedef struct {
    km_arena *arena;
    km_acl_rule **end;
    size_t count;
} rule_list;

static KM_RESULT add_capabilities(const named_capabilities *names, const km_json *value, km_acl_rule *rule) {
    for (; names->name; names++) {
        if (km_span_is(km_json_string(value), names->name)) {
            rule->capabilities |= names->capabilities;
            return KM_SUCCESS;
        }
    }
    return km_fail(KM_INVALID, "path \"%.80s\" has the unknown capability '%.*s'", rule->path, KM_SHOW(value->text));
}

static KM_RESULT read_attribute(const km_json *body, const km_json *attribute, km_acl_rule *rule) {
    const char *name = (const char *)attribute->name.data;
    bool is_list = km_span_is(attribute->name, "capabilities");
    if (!is_list && !km_span_is(attribute->name, "policy")) {
        // Vault takes a block in these for the rule's own body, as in: path "a" "comment" { policy = "deny" }
        bool is_remark = km_span_is(attribute->name, "comment") && attribute->kind == KM_JSON_STRING;
        bool is_about_events = km_span_is(attribute->name, "subscribe_event_types") &&
                               km_json_is(km_json_first(attribute), KM_JSON_STRING) && attribute->kind == KM_JSON_ARRAY;
        if (!is_remark && !is_about_events)
            rule->condition = name;
        return KM_SUCCESS;
    }

    // Versions of Vault differ in what they make of an attribute that is repeated.
    if (km_json_get(body, name) != attribute)
        return km_fail(KM_INVALID, "path \"%.80s\" has '%s' twice", rule->path, name);
    if (!is_list)
        return add_capabilities(level_names, attribute, rule);
    if (attribute->kind != KM_JSON_ARRAY)
        return km_fail(KM_INVALID, "the capabilities of path \"%.80s\" are not a list", rule->path);
    KM_JSON_EACH(item, attribute) {
        KM_TRY(add_capabilities(capability_names, item, rule));
    }
    return KM_SUCCESS;
}

static void set_path(km_acl_rule *rule, const char *path) {
    rule->path = path;
    rule->stem = km_span_of(*path == '/' ? path + 1 : path);
    const char *template = strstr(path, "{{");
    rule->is_template = template != NULL;
    if (template) {
        rule->stem.len -= strlen(template);
        rule->is_glob = true;
    } else if (rule->stem.len > 0 && rule->stem.data[rule->stem.len - 1] == '*') {
        rule->stem.len--;
        rule->is_glob = true;
    }
}

static KM_RESULT read_rule(rule_list *list, km_span path, const km_json *body) {
    if (!km_utf8_valid(path))
        return km_fail(KM_INVALID, "a path is not text");
    if (body->kind != KM_JSON_OBJECT)
        return km_fail(KM_INVALID, "path \"%.*s\" is not a block", KM_SHOW(path));
    if (++list->count > KM_ACL_MAX_RULES)
        return km_fail(KM_INVALID, "it has more than %d paths", KM_ACL_MAX_RULES);

    km_acl_rule *rule = KM_ARENA_NEW(list->arena, km_acl_rule, 1);
    set_path(rule, km_arena_text(list->arena, path));
    KM_JSON_EACH(attribute, body) {
        KM_TRY(read_attribute(body, attribute, rule));
    }
    *list->end = rule;
    list->end = &rule->next;
    return KM_SUCCESS;
}

// In HCL's JSON form, a list of blocks may stand wherever a block does.
static KM_RESULT read_paths(rule_list *list, const km_json *paths) {
    if (paths->kind != KM_JSON_OBJECT)
        return km_fail(KM_INVALID, "'path' is not a block");
    KM_JSON_EACH(path, paths) {
        if (path->kind != KM_JSON_ARRAY || path->count == 0) {
            KM_TRY(read_rule(list, path->name, path));
            continue;
        }
        KM_JSON_EACH(body, path) {
            KM_TRY(read_rule(list, path->name, body));
        }
    }
    return KM_SUCCESS;
}

static KM_RESULT read_section(rule_list *list, const km_json *section) {
    if (km_span_is(section->name, "name"))
        return KM_SUCCESS;
    if (!km_span_is(section->name, "path"))
        return km_fail(KM_INVALID, "it has the unknown section '%.*s'", KM_SHOW(section->name));
    if (section->kind != KM_JSON_ARRAY)
        return read_paths(list, section);
    KM_JSON_EACH(paths, section) {
        KM_TRY(read_paths(list, paths));
    }
    return KM_SUCCESS;
}

km_status km_acl_policy_parse(km_span text, km_arena *arena, const km_acl_rule **out) {
    const km_json *root = NULL;
    if (km_span_starts_with(km_span_trim(text), "{"))
        KM_TRY(km_json_parse(text, "policy", arena, &root));
    else
        KM_TRY(km_hcl_parse(text, arena, &root));

    km_acl_rule *first = NULL;
    rule_list list = {.arena = arena, .end = &first};
    KM_JSON_EACH(section, root) {
        KM_TRY(read_section(&list, section));
    }
    *out = first;
    return KM_SUCCESS;
}
