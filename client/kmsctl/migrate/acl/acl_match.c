#include "client/kmsctl/migrate/acl/acl_match.h"

#include <ctype.h>

#include "common/base/name.h"

static bool begins_with(km_span text, km_span start) {
    return text.len >= start.len && km_span_equal((km_span){text.data, start.len}, start);
}

// Unlike km_span_split, this tells "a/" from "a": *more says whether a segment, perhaps an empty one, is left.
static km_span take_segment(km_span *path, bool *more) {
    size_t len = path->len;
    km_span segment = km_span_split(path, '/');
    *more = segment.len < len;
    return segment;
}

// SHA-1 is not listed, since Keymill refuses it whatever the policy says.
static bool could_be_option(km_span segment, bool is_prefix) {
    static const char *const starts[] = {"sha2-", "sha3-", "none", "latest", "platform", "seal", "all"};
    for (size_t i = 0; i < KM_COUNT(starts); i++)
        if (km_span_starts_with(segment, starts[i]) || (is_prefix && begins_with(km_span_of(starts[i]), segment)))
            return true;
    km_span digits = km_span_starts_with(segment, "v") ? km_span_from(segment, 1) : segment;
    return digits.len > 0 ? isdigit(digits.data[0]) : is_prefix;
}

// This also keeps a '*' inside a path, which is no wildcard in Vault, from becoming one in Keymill.
static bool could_be_key(km_span segment, bool is_prefix) {
    while (is_prefix && segment.len > 1 && strchr("-.", segment.data[segment.len - 1]))
        segment.len--;
    return km_name_valid(segment) || (is_prefix && segment.len == 0);
}

static bool match_segment(km_span segment, bool is_prefix, km_span wanted, km_key_pattern *keys) {
    if (km_span_is(segment, "+"))
        return true;
    if (km_span_is(wanted, "@")) {
        *keys = (km_key_pattern){.text = segment, .is_prefix = is_prefix};
        return could_be_key(segment, is_prefix);
    }
    if (km_span_is(wanted, "?"))
        return is_prefix && segment.len == 0;
    if (km_span_is(wanted, "~"))
        return could_be_option(segment, is_prefix);
    return is_prefix ? begins_with(wanted, segment) : km_span_equal(wanted, segment);
}

bool km_acl_match(const km_acl_rule *rule, km_span path, km_key_pattern *keys) {
    *keys = (km_key_pattern){.is_prefix = true};
    km_span stem = rule->stem;
    bool rule_goes_on = true, path_goes_on = true;
    while (rule_goes_on && path_goes_on) {
        km_span segment = take_segment(&stem, &rule_goes_on);
        km_span wanted = take_segment(&path, &path_goes_on);
        if (!match_segment(segment, rule->is_glob && !rule_goes_on, wanted, keys))
            return false;
    }
    return !rule_goes_on && (rule->is_glob || !path_goes_on);
}

static int compare_sizes(size_t a, size_t b) {
    return (a > b) - (a < b);
}

static int compare_texts(km_span a, km_span b) {
    size_t len = KM_MIN(a.len, b.len);
    int order = len > 0 ? memcmp(a.data, b.data, len) : 0;
    return order ?: compare_sizes(a.len, b.len);
}

typedef struct {
    size_t first_wildcard; // SIZE_MAX for an exact path.
    size_t plus_count;
} wildcards;

static wildcards wildcards_of(const km_acl_rule *rule) {
    wildcards found = {.first_wildcard = rule->is_glob ? rule->stem.len : SIZE_MAX};
    for (km_span rest = rule->stem; rest.len > 0;) {
        size_t offset = rule->stem.len - rest.len;
        if (km_span_is(km_span_split(&rest, '/'), "+")) {
            found.first_wildcard = KM_MIN(found.first_wildcard, offset);
            found.plus_count++;
        }
    }
    return found;
}

int km_acl_compare(const km_acl_rule *a, const km_acl_rule *b) {
    wildcards in_a = wildcards_of(a), in_b = wildcards_of(b);
    if (in_a.first_wildcard != in_b.first_wildcard)
        return compare_sizes(in_a.first_wildcard, in_b.first_wildcard);
    if (a->is_glob != b->is_glob)
        return a->is_glob ? -1 : 1;
    if (in_a.plus_count != in_b.plus_count)
        return compare_sizes(in_b.plus_count, in_a.plus_count);
    return compare_sizes(a->stem.len, b->stem.len) ?: compare_texts(a->stem, b->stem);
}

int km_key_pattern_compare(km_key_pattern a, km_key_pattern b) {
    return compare_texts(a.text, b.text) ?: b.is_prefix - a.is_prefix;
}

bool km_key_pattern_covers(km_key_pattern outer, km_key_pattern inner) {
    if (outer.is_prefix)
        return begins_with(inner.text, outer.text);
    return !inner.is_prefix && km_span_equal(outer.text, inner.text);
}
