#include "common/objects/attribute_check.h"
#include "tests/support/unit.h"

TEST(each_rule_is_found_by_its_tag_and_by_both_of_its_names) {
    KM_AUTO(km_arena) arena = {0};
    for (const km_attribute_rule *rule = km_attribute_rules; rule < km_attribute_rules + km_attribute_rule_count;
         rule++) {
        assert_ptr_equal(km_attribute_rule_of_tag(rule->tag), rule);
        assert_ptr_equal(km_attribute_rule_of(km_attribute_new(&arena, rule->tag, NULL)), rule);
        assert_int_equal(rule->spaced_name != NULL, rule->first_version < 20);
        if (rule->spaced_name)
            assert_ptr_equal(km_attribute_rule_of_spaced_name(km_span_of(rule->spaced_name)), rule);
        assert_int_equal(rule->fields != NULL, rule->type == KM_TTLV_STRUCTURE);
        assert_true(!rule->on_any_key || rule->setting == KM_SET_ANY_TIME);
    }
    assert_null(km_attribute_rule_of_tag(KM_TAG_BATCH_COUNT));
    assert_null(km_attribute_rule_of_spaced_name(km_span_of("ObjectType")));
}

// An enumeration that had no named values would refuse all that callers send for it.
static void assert_takes_a_standard_value(uint32_t tag, uint32_t field) {
    KM_AUTO(km_arena) arena = {0};
    for (uint32_t number = 1; number < 0x200; number++) {
        Pb__AttributeValue *value = km_attribute_value_of_number(&arena, KM_TTLV_ENUMERATION, number);
        Pb__Attribute *attribute = km_attribute_new(&arena, tag, field ? NULL : value), *checked = NULL;
        if (field)
            km_attribute_add_field(&arena, attribute, field, value);
        if (km_attribute_check_filter(attribute, &arena, &checked).code == KM_OK)
            return;
    }
    FAIL("%s takes no value", km_kmip_tag_name(field ? field : tag));
}

TEST(each_enumeration_takes_a_standard_value) {
    for (const km_attribute_rule *rule = km_attribute_rules; rule < km_attribute_rules + km_attribute_rule_count;
         rule++) {
        if (rule->type == KM_TTLV_ENUMERATION)
            assert_takes_a_standard_value(rule->tag, 0);
        for (const km_attribute_field_rule *field = rule->fields; field && field->tag; field++)
            if (field->type == KM_TTLV_ENUMERATION)
                assert_takes_a_standard_value(rule->tag, field->tag);
    }
}

TEST(an_attribute_is_only_in_its_versions) {
    const km_attribute_rule *policy = km_attribute_rule_of_tag(KM_TAG_OPERATION_POLICY_NAME);
    const km_attribute_rule *sensitive = km_attribute_rule_of_tag(KM_TAG_SENSITIVE);
    assert_true(km_attribute_rule_in_version(policy, 14));
    assert_false(km_attribute_rule_in_version(policy, 20));
    assert_false(km_attribute_rule_in_version(sensitive, 13));
    assert_true(km_attribute_rule_in_version(sensitive, 21));
    assert_false(km_attribute_rule_in_version(km_attribute_rule_of_tag(KM_TAG_SECRET_DATA_TYPE), 21));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_rule_is_found_by_its_tag_and_by_both_of_its_names),
        cmocka_unit_test(each_enumeration_takes_a_standard_value),
        cmocka_unit_test(an_attribute_is_only_in_its_versions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
