#include "client/kmsctl/migrate/acl/acl_table.h"

#include "common/base/buffer.h"

enum { RANK_PATTERN_WITHOUT_SLASH = 1, RANK_EXACT_WITHOUT_SLASH, RANK_EXACT };

static bool is_exact(const km_acl_rule *rule, km_span path) {
    return !rule->is_glob && km_span_equal(rule->stem, path);
}

// Vault looks a listing up both with and without its final slash.
static bool match_listing(const km_grant_path *wanted, km_span path, km_acl_entry *entry) {
    km_span bare = {path.data, path.len - 1};
    bool covers_bare = km_acl_match(entry->rule, bare, &entry->keys);
    if (is_exact(entry->rule, path))
        entry->rank = RANK_EXACT;
    else if (is_exact(entry->rule, bare))
        entry->rank = RANK_EXACT_WITHOUT_SLASH;
    else if (wanted->prefers_no_slash && covers_bare)
        entry->rank = RANK_PATTERN_WITHOUT_SLASH;
    return km_acl_match(entry->rule, path, &entry->keys) || entry->rank > 0;
}

// Such a rule beats even one for the same path, because Vault merges the two.
static bool forbids(const km_acl_rule *rule) {
    return (rule->capabilities & KM_ACL_DENY) || rule->condition;
}

static bool allows(const km_acl_rule *rule, const km_grant_path *path) {
    return (rule->capabilities & path->capability) && !forbids(rule);
}

void km_acl_table_add(km_acl_table *table, const km_acl_rule *rules, const char *mount, km_arena *arena) {
    KM_AUTO(km_buffer) text = {0};
    for (size_t grant = 0; grant < KM_GRANT_COUNT; grant++) {
        const km_grant_path *paths = km_grants_of_transit[grant].paths;
        for (const km_acl_rule *rule = rules; rule; rule = rule->next) {
            bool covers_needed = false;
            for (size_t i = 0; paths[i].use; i++) {
                km_buffer_truncate(&text, 0);
                km_buffer_printf(&text, "%s/%s", mount, paths[i].path);
                km_span path = km_buffer_span(&text);
                km_acl_entry entry = {.rule = rule, .next = table->entries[grant][i]};
                bool covers = paths[i].capability == KM_ACL_LIST ? match_listing(&paths[i], path, &entry)
                                                                 : km_acl_match(rule, path, &entry.keys);
                // A rule that covers a needed path as well does not single out the option.
                if (!covers || (paths[i].use == KM_PATH_OPTION && covers_needed))
                    continue;
                covers_needed |= paths[i].use == KM_PATH_NEEDED;
                table->entries[grant][i] = KM_ARENA_NEW(arena, km_acl_entry, 1);
                *table->entries[grant][i] = entry;
                table->concerns[grant] = true;
            }
        }
    }
}

int km_acl_entry_compare(const km_acl_entry *a, const km_acl_entry *b) {
    return (int)a->rank - (int)b->rank ?: km_acl_compare(a->rule, b->rule);
}

// Whether Vault follows `refusal` for a request that `allowance` covers too.
static bool beats(const km_acl_entry *refusal, const km_acl_entry *allowance) {
    int order = km_acl_entry_compare(refusal, allowance);
    return order > 0 || (order == 0 && forbids(refusal->rule));
}

// Among equal rules, one that forbids counts first, and then one that allows.
static bool replaces(const km_acl_entry *entry, const km_acl_entry *best, const km_grant_path *path) {
    int order = best ? km_acl_entry_compare(entry, best) : 1;
    if (order != 0)
        return order > 0;
    return !forbids(best->rule) && (forbids(entry->rule) || allows(entry->rule, path));
}

static void decide_path(const km_acl_entry *entries, const km_grant_path *path, size_t index, km_key_pattern keys,
                        km_acl_verdict *verdict) {
    const km_acl_entry *best = NULL;
    for (const km_acl_entry *entry = entries; entry; entry = entry->next) {
        if (!km_key_pattern_covers(entry->keys, keys))
            continue;
        // What a template stands for is known only at a login, so it grants nothing and may refuse anything it covers.
        bool has_place = !entry->rule->is_template && path->use != KM_PATH_OPTION;
        if (has_place && replaces(entry, best, path))
            best = entry;
        else if (!has_place && !allows(entry->rule, path) && path->use != KM_PATH_PART)
            verdict->veto = entry->rule;
        else if (!has_place && !entry->rule->is_template)
            verdict->partial = entry->rule;
    }

    if (best && allows(best->rule, path)) {
        verdict->partial = best->rule;
        if (path->use != KM_PATH_PART)
            verdict->allowed_by[index] = best;
    } else if (path->use != KM_PATH_PART) {
        verdict->refused_by[index] = best;
    }
}

km_acl_verdict km_acl_decide(const km_acl_table *table, size_t grant, km_key_pattern keys) {
    km_acl_verdict verdict = {0};
    const km_grant_path *paths = km_grants_of_transit[grant].paths;
    for (size_t i = 0; paths[i].use; i++) {
        decide_path(table->entries[grant][i], &paths[i], i, keys, &verdict);
        const km_acl_entry *instead = paths[i].use == KM_PATH_INSTEAD ? verdict.allowed_by[i] : NULL;
        if (instead && verdict.allowed_by[0])
            verdict.allowed_by[i] = NULL; // The grant does not rest on it.
        else if (instead && !(verdict.refused_by[0] && beats(verdict.refused_by[0], instead)))
            verdict.allowed_by[0] = instead;
    }

    verdict.allowed = !verdict.veto;
    for (size_t i = 0; paths[i].use; i++)
        if (paths[i].use == KM_PATH_NEEDED && !verdict.allowed_by[i])
            verdict.allowed = false;
    if (verdict.allowed)
        verdict.partial = NULL;
    return verdict;
}

const km_acl_rule *km_acl_overrules(const km_acl_verdict *verdict, const km_acl_entry *const *allowed_by) {
    if (verdict->veto && allowed_by[0])
        return verdict->veto;
    for (size_t i = 0; i < KM_MAX_GRANT_PATHS; i++)
        if (verdict->refused_by[i] && allowed_by[i] && beats(verdict->refused_by[i], allowed_by[i]))
            return verdict->refused_by[i]->rule;
    return NULL;
}

bool km_acl_table_may_allow(const km_acl_table *table) {
    for (size_t grant = 0; grant < KM_GRANT_COUNT; grant++) {
        const km_grant_path *paths = km_grants_of_transit[grant].paths;
        for (size_t i = 0; paths[i].use; i++)
            for (const km_acl_entry *entry = table->entries[grant][i]; entry; entry = entry->next)
                if (entry->rule->capabilities & paths[i].capability)
                    return true;
    }
    return false;
}
