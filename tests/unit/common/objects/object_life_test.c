// The times here are made up, so these tests can stand on either side of each date.
#include "tests/support/object_invariants.h"
#include "tests/support/unit.h"

#define STATE(name) PB__OBJECT_STATE__OBJECT_STATE_##name
#define ACTION(name) PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_##name
#define USE(name) KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_##name
#define NONE ((km_attributes){0})

static Pb__Attribute *number(km_arena *arena, uint32_t tag, int64_t value) {
    return km_attribute_new(arena, tag,
                            km_attribute_value_of_number(arena, km_attribute_rule_of_tag(tag)->type, value));
}

// It starts at the time 0.
static Pb__Key *start(km_arena *arena, Pb__Attribute **attributes) {
    km_attributes given = {0};
    km_attributes_append(arena, &given, number(arena, KM_TAG_OBJECT_TYPE, KM_KMIP_OBJECT_TYPE_SYMMETRIC_KEY));
    for (; *attributes; attributes++)
        km_attributes_append(arena, &given, *attributes);
    Pb__Key *key = km_pb_new(arena, &pb__key__descriptor);
    key->name = "object";
    key->state = PB__KEY_STATE__KEY_STATE_ENABLED;
    km_object_fault fault = KM_OBJECT_FAULT_NONE;
    assert_ok(km_object_start(key, given, true, 0, arena, &fault));
    return key;
}
#define START(arena, ...) start(arena, (Pb__Attribute *[]){__VA_ARGS__, NULL})

static km_object_fault fault_at(const Pb__Key *key, uint32_t usage, int64_t now) {
    km_object_use use = km_object_use_of(key);
    km_object_fault fault = KM_OBJECT_FAULT_NONE;
    km_status status = km_object_use_check(&use, usage, now, key->name, &fault);
    assert_int_equal(status.code == KM_OK, fault == KM_OBJECT_FAULT_NONE);
    return fault;
}

static Pb__AttributeEdit *new_edit(km_arena *arena, Pb__AttributeAction action, Pb__Attribute *attribute) {
    Pb__AttributeEdit *edit = km_pb_new(arena, &pb__attribute_edit__descriptor);
    edit->action = action;
    edit->attribute = attribute;
    return edit;
}

static km_object_fault set_at(Pb__Key *key, uint32_t tag, int64_t value, int64_t now, km_arena *arena) {
    Pb__AttributeEdit *edit = new_edit(arena, ACTION(SET), number(arena, tag, value));
    Pb__Attribute **instances = NULL;
    km_object_fault fault = KM_OBJECT_FAULT_NONE;
    km_status status = km_attributes_edit(key, &edit, 1, now, arena, &instances, &fault);
    assert_int_equal(status.code == KM_OK, fault == KM_OBJECT_FAULT_NONE);
    return fault;
}

TEST(each_date_takes_effect_at_its_second) {
    KM_AUTO(km_arena) arena = {0};
    Pb__Key *key =
        START(&arena, number(&arena, KM_TAG_ACTIVATION_DATE, 10), number(&arena, KM_TAG_PROCESS_START_DATE, 20),
              number(&arena, KM_TAG_PROTECT_STOP_DATE, 30), number(&arena, KM_TAG_DEACTIVATION_DATE, 40));
    for (int64_t now = 0; now < 50; now++) {
        assert_int_equal(km_object_state_at(key, now), STATE(PRE_ACTIVE) + (now >= 10) + (now >= 40));
        assert_int_equal(fault_at(key, USE(ENCRYPT), now), now >= 10 && now < 30 ? 0 : KM_OBJECT_FAULT_STATE);
        assert_int_equal(fault_at(key, USE(VERIFY), now), now >= 20 ? 0 : KM_OBJECT_FAULT_STATE);
    }
}

TEST(no_mask_allows_everything_and_an_empty_one_nothing) {
    KM_AUTO(km_arena) arena = {0};
    Pb__Attribute *active = number(&arena, KM_TAG_ACTIVATION_DATE, 0);
    Pb__Key *none = START(&arena, active);
    Pb__Key *unrestricted = START(&arena, active, number(&arena, KM_TAG_CRYPTOGRAPHIC_USAGE_MASK, USE(UNRESTRICTED)));
    Pb__Key *empty = START(&arena, active, number(&arena, KM_TAG_CRYPTOGRAPHIC_USAGE_MASK, 0));
    Pb__Key *signer = START(&arena, active, number(&arena, KM_TAG_CRYPTOGRAPHIC_USAGE_MASK, USE(SIGN)));
    Pb__Key native = PB__KEY__INIT;
    for (uint32_t bit = 1; bit <= USE(FPE_DECRYPT); bit <<= 1) {
        assert_int_equal(fault_at(&native, bit, 0), 0);
        assert_int_equal(fault_at(none, bit, 0), 0);
        assert_int_equal(fault_at(unrestricted, bit, 0), 0);
        assert_int_equal(fault_at(empty, bit, 0), KM_OBJECT_FAULT_USAGE_MASK);
        assert_int_equal(fault_at(signer, bit | USE(SIGN), 0), bit == USE(SIGN) ? 0 : KM_OBJECT_FAULT_USAGE_MASK);
    }
}

TEST(a_date_can_be_moved_only_until_it_comes) {
    static const uint32_t dates[] = {KM_TAG_ACTIVATION_DATE, KM_TAG_PROCESS_START_DATE, KM_TAG_PROTECT_STOP_DATE,
                                     KM_TAG_DEACTIVATION_DATE};
    for (size_t i = 0; i < KM_COUNT(dates); i++) {
        KM_AUTO(km_arena) arena = {0};
        Pb__Key *key = START(&arena, number(&arena, KM_TAG_ACTIVATION_DATE, 10));
        assert_int_equal(set_at(key, dates[i], 20, 1, &arena), 0);
        assert_int_equal(set_at(key, dates[i], 30, 19, &arena), 0);
        assert_int_equal(set_at(key, dates[i], 40, 30, &arena), KM_OBJECT_FAULT_STATE);
        assert_int_equal(km_attributes_number(KM_ATTRIBUTES_OF(key), dates[i]), 30);
        assert_int_equal(km_attributes_number(KM_ATTRIBUTES_OF(key), KM_TAG_LAST_CHANGE_DATE), 19);
    }
}

TEST(a_state_that_was_stored_holds_when_the_clock_goes_back) {
    KM_AUTO(km_arena) arena = {0};
    km_object_fault fault = KM_OBJECT_FAULT_NONE;
    Pb__Key *key = START(&arena, number(&arena, KM_TAG_FRESH, true));
    assert_ok(km_object_set_state(key, STATE(ACTIVE), NONE, 100, &arena, &fault));
    assert_int_equal(fault_at(key, USE(ENCRYPT), 99), 0);
    assert_ok(km_object_set_state(key, STATE(DEACTIVATED), NONE, 200, &arena, &fault));
    assert_int_equal(fault_at(key, USE(ENCRYPT), 199), KM_OBJECT_FAULT_STATE);
}

// Half of them are what clients often edit, and the others any that has a number. Values are near `now`.
static Pb__Attribute *random_attribute(uint64_t *seed, int64_t now, km_arena *arena) {
    static const uint32_t often[] = {KM_TAG_ACTIVATION_DATE, KM_TAG_DEACTIVATION_DATE, KM_TAG_PROTECT_STOP_DATE,
                                     KM_TAG_SENSITIVE,       KM_TAG_EXTRACTABLE,       KM_TAG_CRYPTOGRAPHIC_USAGE_MASK};
    const km_attribute_rule *rule = test_random(seed) % 2
                                        ? km_attribute_rule_of_tag(often[test_random(seed) % KM_COUNT(often)])
                                        : &km_attribute_rules[test_random(seed) % km_attribute_rule_count];
    int64_t value = test_random(seed) % 8;
    if (rule->type == KM_TTLV_TIME)
        return number(arena, rule->tag, now + value - 2);
    if (rule->type != KM_TTLV_STRUCTURE && !km_ttlv_type_has_bytes(rule->type))
        return number(arena, rule->tag, rule->type == KM_TTLV_BOOLEAN ? value % 2 : value);
    Pb__Attribute *own = number(arena, KM_TAG_CRYPTOGRAPHIC_LENGTH, value);
    own->vendor = "x";
    return own;
}

static KM_RESULT random_step(Pb__Key *key, uint64_t *seed, int64_t now, km_arena *arena) {
    km_object_fault fault = KM_OBJECT_FAULT_NONE;
    if (test_random(seed) % 12 == 0)
        return km_object_set_state(key, test_random(seed) % 7, NONE, now, arena, &fault);
    Pb__AttributeEdit *edits[3];
    size_t count = 1 + test_random(seed) % KM_COUNT(edits);
    for (size_t i = 0; i < count; i++)
        edits[i] = new_edit(arena, 1 + test_random(seed) % 4, random_attribute(seed, now, arena));
    Pb__Attribute **instances = NULL;
    return km_attributes_edit(key, edits, count, now, arena, &instances, &fault);
}

TEST(no_series_of_edits_and_changes_of_state_takes_anything_back) {
    uint64_t seed = test_seed();
    size_t reached[STATE(DESTROYED)] = {0};
    for (int round = 0; round < 150; round++) {
        KM_AUTO(km_arena) arena = {0};
        Pb__Key *key = START(&arena, number(&arena, KM_TAG_CRYPTOGRAPHIC_LENGTH, 256));
        for (int64_t now = 0, steps = 0; steps < 60; now += test_random(&seed) % 2, steps++) {
            const Pb__Key *before = object_snapshot(key, &arena);
            km_status status = random_step(key, &seed, now, &arena);
            const char *broken = broken_object_invariant(before, key, status, now, &arena);
            if (broken)
                FAIL("%s", broken);
            reached[km_object_state_at(key, now)] += status.code == KM_OK;
        }
    }
    for (Pb__ObjectState each = STATE(PRE_ACTIVE); each < STATE(DESTROYED); each++)
        assert_true(reached[each] > 0);
}

// The model is an array of values by index, with 0 for an index that is free.
TEST(instances_keep_their_indexes_and_values) {
    enum { INDEXES = 12 };
    uint64_t seed = test_seed();
    KM_AUTO(km_arena) arena = {0};
    Pb__Key key = PB__KEY__INIT;
    int64_t model[INDEXES + 1] = {0};
    for (int64_t value = 1; value < 2000; value++) {
        Pb__AttributeEdit *edit = new_edit(&arena, ACTION(ADD), number(&arena, KM_TAG_CRYPTOGRAPHIC_LENGTH, value));
        edit->attribute->vendor = "x";
        uint32_t index = 0;
        while (model[index])
            index++;
        if (index == INDEXES || test_random(&seed) % 3) {
            edit->action = test_random(&seed) % 2 ? ACTION(MODIFY) : ACTION(DELETE);
            edit->instance_case = PB__ATTRIBUTE_EDIT__INSTANCE_INDEX;
            edit->index = index = test_random(&seed) % INDEXES;
        }

        Pb__Attribute **instances = NULL;
        km_object_fault fault = KM_OBJECT_FAULT_NONE;
        km_status status = km_attributes_edit(&key, &edit, 1, 0, &arena, &instances, &fault);
        assert_int_equal(status.code == KM_OK, edit->action == ACTION(ADD) || model[index]);
        if (status.code != KM_OK) {
            assert_int_equal(fault,
                             key.n_attributes ? KM_OBJECT_FAULT_NO_SUCH_INSTANCE : KM_OBJECT_FAULT_NO_SUCH_ATTRIBUTE);
            continue;
        }
        assert_int_equal(instances[0]->index, index);
        assert_int_equal(instances[0]->value->integer, edit->action == ACTION(DELETE) ? model[index] : value);
        model[index] = edit->action == ACTION(DELETE) ? 0 : value;

        int64_t stored[INDEXES + 1] = {0};
        for (size_t i = 0; i < key.n_attributes; i++)
            stored[key.attributes[i]->index] += key.attributes[i]->value->integer;
        assert_memory_equal(stored, model, sizeof model);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_date_takes_effect_at_its_second),
        cmocka_unit_test(no_mask_allows_everything_and_an_empty_one_nothing),
        cmocka_unit_test(a_date_can_be_moved_only_until_it_comes),
        cmocka_unit_test(a_state_that_was_stored_holds_when_the_clock_goes_back),
        cmocka_unit_test(no_series_of_edits_and_changes_of_state_takes_anything_back),
        cmocka_unit_test(instances_keep_their_indexes_and_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
