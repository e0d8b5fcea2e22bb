#include "client/kmsctl/formats/state_file.h"

#include "client/kmsctl/formats/state_fields.h"
#include "client/kmsctl/formats/state_parse.h"
#include "client/kmsctl/formats/yaml_tree.h"
#include "tests/support/unit.h"

static void items_are_printed_in_order_under_their_namespaces(void **unused) {
    (void)unused;
    KM_AUTO(km_arena) arena = {0};
    Pb__Rule rule = PB__RULE__INIT;
    rule.operations = (const char *[]){"encrypt", "*"};
    rule.n_operations = 2;
    Pb__Policy policy = PB__POLICY__INIT;
    policy.name = "no";
    policy.deny = (Pb__Rule *[]){&rule};
    policy.n_deny = 1;
    Pb__Role role = PB__ROLE__INIT;
    role.name = "ci";
    role.ttl_seconds = 5400;
    Pb__Issuer issuer = PB__ISSUER__INIT;
    issuer.name = "sso";
    issuer.url = "https://sso.example.org";
    issuer.ca_pem = "one\ntwo\n";
    Pb__Namespace empty = PB__NAMESPACE__INIT;
    empty.name = "1e3";

    km_state state = {0};
    km_state_add(&state, &arena, "payments", &role)->comment = "Review\rthis.";
    km_state_add(&state, &arena, "", &policy);
    km_state_add(&state, &arena, "", &empty);
    km_state_add(&state, &arena, "", &issuer);
    KM_AUTO(km_buffer) text = {0};
    km_state_print(&state, "First\n\nThird", &text);
    assert_string_equal(km_buffer_text(&text), "# First\n#\n# Third\n"
                                               "version: 1\n"
                                               "issuers:\n"
                                               "  sso:\n"
                                               "    url: https://sso.example.org\n"
                                               "    ca_pem: |\n"
                                               "      one\n"
                                               "      two\n"
                                               "policies:\n"
                                               "  \"no\":\n"
                                               "    deny:\n"
                                               "      - operations: [encrypt, \"*\"]\n"
                                               "namespaces:\n"
                                               "  \"1e3\": {}\n"
                                               "  payments:\n"
                                               "    roles:\n"
                                               "      # Review?this.\n"
                                               "      ci:\n"
                                               "        ttl: 1h30m\n");
}

static km_state parse(const char *text, km_arena *arena) {
    km_state state = {0};
    size_t line = 0;
    assert_ok(km_state_parse(km_span_of(text), arena, &state, &line));
    return state;
}

static void expect_refusal(const char *text, size_t expected_line, const char *words) {
    KM_AUTO(km_arena) arena = {0};
    km_state state;
    size_t line = 0;
    km_status status = km_state_parse(km_span_of(text), &arena, &state, &line);
    if (status.code == KM_OK || line != expected_line || !strstr(status.message, words))
        fail_msg("%.200s\ngave line %zu: %s", text, line, status.message);
}

static void text_is_taken_as_it_is_written(void **unused) {
    (void)unused;
    KM_AUTO(km_arena) arena = {0};
    km_state state = parse("version: 1\nroles:\n  no:\n    policies: [no, 1e3, 007, true, 1:30, 'null']\n", &arena);
    const Pb__Role *role = km_state_find(&state, KM_STATE_ROLE, "", "no")->message;
    const char *const expected[] = {"no", "1e3", "007", "true", "1:30", "null"};
    assert_int_equal(role->n_policies, KM_COUNT(expected));
    for (size_t i = 0; i < KM_COUNT(expected); i++)
        assert_string_equal(role->policies[i], expected[i]);
}

static void json_is_read_where_libyaml_alone_would_fail(void **unused) {
    (void)unused;
    KM_AUTO(km_arena) arena = {0};
    km_state state = parse("\t{\"version\"\n\t:\t1,\n\"roles\":{\"r\":{\"audience\":"
                           "\"\\ud83d\\uDE00 \\\\ud83d \\/ \xC2\x85 \x7F \xE2\x80\xA8 \\\"\"},\n\"s\":null}}\n\t",
                           &arena);
    const Pb__Role *role = km_state_find(&state, KM_STATE_ROLE, "", "r")->message;
    assert_string_equal(role->audience, "\xF0\x9F\x98\x80 \\ud83d / \xC2\x85 \x7F \xE2\x80\xA8 \"");
    assert_int_equal(km_state_find(&state, KM_STATE_ROLE, "", "s")->line, 4);
}

static void a_merge_gives_way_to_the_maps_own_fields(void **unused) {
    (void)unused;
    KM_AUTO(km_arena) arena = {0};
    km_state state = parse("---\nversion: 1\nroles:\n  a: &a {ttl: 1h, audience: x}\n"
                           "  b: {ttl: 90, <<: [*a, {audience: y, rate_limit: 5}]}\n---\n",
                           &arena);
    const Pb__Role *role = km_state_find(&state, KM_STATE_ROLE, "", "b")->message;
    assert_int_equal(role->ttl_seconds, 90);
    assert_string_equal(role->audience, "x");
    assert_int_equal(role->rate_limit, 5);
}

static void mistakes_are_refused_with_their_line(void **unused) {
    (void)unused;
#define KEY "version: 1\nkeys:\n  k:\n    "
#define ROLE "version: 1\nroles:\n  r:\n    "
    static const struct {
        const char *text;
        size_t line;
        const char *words;
    } cases[] = {
        {"", 1, "needs the line 'version: 1'"},
        {"# Nothing.\nkeys: {}\n", 2, "needs the line 'version: 1'"},
        {"future: 1\nversion: 2\n", 2, "reads only version 1"},
        {"version: 1\npolicy: {}\n", 2, "unknown field 'policy'"},
        {"version: 1\nnamespaces:\n  a:\n    issuers: {}\n", 4, "the fields here are keys, policies, roles"},
        {"version: 1\nkeys:\n  - name: k\n", 2, "'keys' takes a map"},
        {"version: 1\nkeys:\n  a/b: {}\n", 3, "the key name is not valid"},
        {"version: 1\nkeys:\n  k: {}\n  k: {}\n", 4, "'k' is given twice; it is also on line 3"},
        {"{\"version\": 1,\n\"version\": 1}", 2, "given twice"},
        {"{\"version\": 1,\n\"keys\": {}\n\"roles\": {}}", 3, "neither YAML nor JSON"},
        {"{\"version\": 1,\n\"keys\": {\"\\ud83d\": {}}}", 2, "invalid Unicode"},
        {"version: 1\n---\nversion: 1\n", 2, "a second document"},
        {"version: 1\nkeys:\n\tk: {}\n", 3, "indent with spaces"},
        {"version: 1\n\n# caf\xE9 au lait\n", 3, "in UTF-8"},
        {"```yaml\nversion: 1\n```\n", 1, "Markdown"},
        {"version:\xC2\xA0 1\nkeys: {}\n", 1, "no-break space"},
        {"{\n// Ours.\n\"version\": 1}", 2, "a comment begins with '#'"},
        {"version: 1\n[a]: b\n", 2, "a name must be text"},
        {KEY "min_decryption_version: 2\n", 4, "rotation_period, labels"},
        {KEY "exportable: no\n", 4, "true or false"},
        {KEY "size_bytes: 1e3\n", 4, "whole number"},
        {KEY "size_bytes: 064\n", 4, "leading 0"},
        {KEY "size_bytes: 4294967296\n", 4, "whole number"},
        {KEY "rotation_period: 3 months\n", 4, "not a duration"},
        {KEY "rotation_period: 1500ms\n", 4, "whole number of seconds"},
        {KEY "labels:\n      team:\n", 5, "for an empty label"},
        {KEY "type: \"a\\0b\"\n", 4, "NUL"},
        {KEY "type: !!binary aGk=\n", 4, "tags are not supported"},
        {ROLE "policies: a\n", 4, "takes a list"},
        {ROLE "policies: [*]\n", 4, "in quotes"},
        {ROLE "policies:\n      - *-prod\n", 5, "in quotes"},
        {ROLE "policies:\n      - a\n      - null\n", 6, "in quotes"},
        {ROLE "policies: &loop [*loop]\n", 4, "no anchor '&loop'"},
        {ROLE "<<: text\n", 4, "takes a map"},
        {ROLE "claims:\n      - name: a\n        pattern: [b]\n", 6, "the fields here are name, patterns"},
    };
    for (size_t i = 0; i < KM_COUNT(cases); i++)
        expect_refusal(cases[i].text, cases[i].line, cases[i].words);
}

static void limits_hold(void **unused) {
    (void)unused;
    expect_refusal("version: [[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]", 1, "needs the line");
    expect_refusal("version: [[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]", 1, "limit of 16 levels");

    KM_AUTO(km_buffer) doubling = {0};
    km_buffer_append_text(&doubling, "- &a []\n");
    for (int i = 0; i < 64; i++)
        km_buffer_append_text(&doubling, "- &a [*a, *a]\n");
    expect_refusal(km_buffer_text(&doubling), 20, "aliases expanded");

    KM_AUTO(km_buffer) long_text = {0};
    km_buffer_printf(&long_text, "- &a %0*d\n", 1 << 20, 0);
    for (int i = 0; i < 64; i++)
        km_buffer_append_text(&long_text, "- *a\n");
    expect_refusal(km_buffer_text(&long_text), 33, "aliases expanded");

    KM_AUTO(km_buffer) anchors = {0};
    for (int i = 0; i <= KM_YAML_MAX_ANCHORS; i++)
        km_buffer_printf(&anchors, "- &a%d x\n", i);
    expect_refusal(km_buffer_text(&anchors), KM_YAML_MAX_ANCHORS + 1, "limit of 1000 anchors");
}

// 'kmsctl apply' copies each setting to the request's field of the same name.
static void every_setting_of_a_key_can_be_sent(void **unused) {
    (void)unused;
    km_state_fields all;
    km_state_fields_of(&pb__key__descriptor, &all);
    for (const km_state_field *field = all.fields; field < all.fields + all.count; field++) {
        if (field->form == KM_FIELD_LABELS || strcmp(field->name, "imported") == 0)
            continue;
        const ProtobufCFieldDescriptor *target = protobuf_c_message_descriptor_get_field_by_name(
            field->fixed ? &pb__create_key_request__descriptor : &pb__update_key_request__descriptor,
            field->proto->name);
        assert_non_null(target);
        assert_int_equal(target->type, field->proto->type);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_are_printed_in_order_under_their_namespaces),
        cmocka_unit_test(text_is_taken_as_it_is_written),
        cmocka_unit_test(json_is_read_where_libyaml_alone_would_fail),
        cmocka_unit_test(a_merge_gives_way_to_the_maps_own_fields),
        cmocka_unit_test(mistakes_are_refused_with_their_line),
        cmocka_unit_test(limits_hold),
        cmocka_unit_test(every_setting_of_a_key_can_be_sent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
