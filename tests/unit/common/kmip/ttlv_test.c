#include "common/formats/encoding.h"
#include "common/kmip/ttlv_binary.h"
#include "common/kmip/ttlv_json.h"
#include "tests/support/unit.h"

static km_span bytes_of(const char *hex, km_arena *arena) {
    uint8_t *bytes = KM_ARENA_NEW(arena, uint8_t, strlen(hex) / 2);
    assert_true(km_hex_parse(km_span_of(hex), bytes));
    return (km_span){bytes, strlen(hex) / 2};
}

static const char *item_json(const char *tag, const char *type, const char *value, km_arena *arena) {
    return km_arena_printf(arena, "{\"tag\":\"%s\",\"type\":\"%s\",\"value\":%s}", tag, type, value);
}

static KM_RESULT json_to_binary(const char *json, km_buffer *out) {
    KM_AUTO(km_arena) arena = {0};
    km_ttlv *item = NULL;
    uint32_t operation = 0;
    KM_TRY(km_ttlv_decode_json(km_span_of(json), &arena, &item, &operation));
    km_ttlv_encode(item, out);
    return KM_SUCCESS;
}

typedef struct {
    const char *tag, *type, *value, *binary;
} both_forms;

static void assert_json_reads_as(const both_forms *forms, km_arena *arena) {
    KM_AUTO(km_buffer) binary = {0};
    assert_ok(json_to_binary(item_json(forms->tag, forms->type, forms->value, arena), &binary));
    assert_string_equal(km_hex_text(km_buffer_span(&binary), arena), forms->binary);
}

TEST(each_type_has_the_same_value_in_both_forms) {
    static const both_forms cases[] = {
        {"BatchCount", "Integer", "-2", "42000d0200000004fffffffe00000000"},
        {"0x540001", "LongInteger", "\"0xFFFFFFFFFFFFFFFE\"", "5400010300000008fffffffffffffffe"},
        {"Modulus", "BigInteger", "\"0x0000000000010001\"", "42005204000000080000000000010001"},
        {"ObjectType", "Enumeration", "\"SecretData\"", "42005705000000040000000700000000"},
        {"ObjectType", "Enumeration", "\"0x80000001\"", "42005705000000048000000100000000"},
        {"AttributeReference", "Enumeration", "\"State\"", "42013b05000000040042008d00000000"},
        {"Fresh", "Boolean", "true", "4200a806000000080000000000000001"},
        {"NameValue", "TextString", "\"k\\\"\xc3\xa9\"", "42005507000000046b22c3a900000000"},
        {"NameValue", "TextString", "\"\"", "4200550700000000"},
        {"Data", "ByteString", "\"0001020304050607ff\"", "4200c208000000090001020304050607ff00000000000000"},
        {"InitialDate", "DateTime", "\"2025-01-31T00:00:00Z\"", "420039090000000800000000679c1280"},
        {"InitialDate", "DateTime", "\"1969-12-31T23:59:59Z\"", "4200390900000008ffffffffffffffff"},
        {"InitialDate", "DateTime", "\"0x7FFFFFFFFFFFFFFF\"", "42003909000000087fffffffffffffff"},
        {"LeaseTime", "Interval", "4294967295", "4200490a00000004ffffffff00000000"},
        {"TimeStamp", "DateTimeExtended", "\"0x0000000000000005\"", "4200920b000000080000000000000005"},
        {"Attribute", "Structure",
         "[{\"tag\":\"AttributeName\",\"type\":\"TextString\",\"value\":\"Object Type\"},"
         "{\"tag\":\"AttributeValue\",\"type\":\"Enumeration\",\"value\":\"PublicKey\"}]",
         "420008010000002842000a070000000b4f626a65637420547970650000000000"
         "42000b05000000040000000300000000"},
    };
    for (size_t i = 0; i < KM_COUNT(cases); i++) {
        KM_AUTO(km_arena) arena = {0};
        KM_AUTO(km_buffer) json = {0};
        assert_json_reads_as(&cases[i], &arena);
        km_ttlv *item = NULL;
        assert_ok(km_ttlv_decode(bytes_of(cases[i].binary, &arena), &arena, &item));
        km_ttlv_encode_json(item, NULL, &json);
        assert_string_equal(km_buffer_text(&json), item_json(cases[i].tag, cases[i].type, cases[i].value, &arena));
    }
}

TEST(json_has_further_spellings) {
    static const both_forms cases[] = {
        {"0x42000d", "Integer", "\"0xfffffffe\"", "42000d0200000004fffffffe00000000"},
        {"CryptographicUsageMask", "Integer", "\"Encrypt|0x00000008\"", "42002c02000000040000000c00000000"},
        {"HashingAlgorithm", "Enumeration", "\"SHA256\"", "42003805000000040000000600000000"},
        {"ResultReason", "Enumeration", "\"Item_Not_Found\"", "42007e05000000040000000100000000"},
        {"ObjectType", "Enumeration", "7", "42005705000000040000000700000000"},
        {"Modulus", "BigInteger", "\"0x80\"", "4200520400000008ffffffffffffff80"},
        {"Fresh", "Boolean", "\"0x0000000000000001\"", "4200a806000000080000000000000001"},
        {"InitialDate", "DateTime", "\"2025-01-31T01:00:00.5+01:00\"", "420039090000000800000000679c1280"},
        {"Attributes", "Structure", "null", "4201250100000000"},
    };
    KM_AUTO(km_arena) arena = {0};
    for (size_t i = 0; i < KM_COUNT(cases); i++)
        assert_json_reads_as(&cases[i], &arena);
}

TEST(no_two_names_are_spelled_alike) {
    static const struct {
        uint32_t tag, number;
        const char *name;
    } names[] = {
#define KM_KMIP_TAG(constant, number, name) {KM_TAG_ATTRIBUTE_REFERENCE, (number), (name)},
#include "common/kmip/tags.def"
#define KM_KMIP_VALUE(tag, constant, number, name) {KM_TAG_##tag, (number), (name)},
#include "common/kmip/values.def"
    };
    for (size_t i = 0; i < KM_COUNT(names); i++) {
        uint32_t number = 0;
        assert_true(km_kmip_value_of(names[i].tag, km_span_of(names[i].name), &number));
        assert_int_equal(number, names[i].number);
    }
}

TEST(a_bare_payload_names_its_operation) {
    KM_AUTO(km_arena) arena = {0};
    km_ttlv *item = NULL;
    uint32_t operation = 0;
    assert_ok(km_ttlv_decode_json(km_span_of("{\"tag\":\"Create\",\"value\":[]}"), &arena, &item, &operation));
    assert_int_equal(operation, KM_KMIP_OPERATION_CREATE);
    assert_int_equal(item->tag, KM_TAG_REQUEST_PAYLOAD);
    assert_ok(km_ttlv_decode_json(km_span_of("{\"tag\":\"RequestMessage\",\"value\":[]}"), &arena, &item, &operation));
    assert_int_equal(operation, 0);
}

TEST(malformed_binary_is_refused_with_its_cause) {
    static const char *const cases[][2] = {
        {"", "ends inside the header"},
        {"42000d02000000040000", "ends inside the value"},
        {"42007801ffffffff", "ends inside the value"},
        {"420078010000000842000d0200000004", "ends inside the value"},
        {"42007801000000040000000000000000", "ends inside the header"},
        {"42000d02000000080000000000000001", "wrong length"},
        {"42005204000000010100000000000000", "wrong length"},
        {"42000d0000000000", "unknown type"},
        {"42000d0c00000000", "unknown type"},
        {"4200a806000000080000000000000002", "neither 0 nor 1"},
        {"42005507000000026100000000000000", "holds a NUL"},
        {"4200550700000001ff00000000000000", "not UTF-8"},
        {"42005507000000004200550700000000", "8 bytes follow"},
    };
    KM_AUTO(km_arena) arena = {0};
    km_ttlv *item = NULL;
    for (size_t i = 0; i < KM_COUNT(cases); i++)
        assert_fails(km_ttlv_decode(bytes_of(cases[i][0], &arena), &arena, &item), KM_INVALID, cases[i][1]);
}

TEST(malformed_json_is_refused_with_its_cause) {
    static const char *const cases[][4] = {
        {"Nothing", "Integer", "1", "unknown tag 'Nothing'"},
        {"Data", "Float", "1", "unknown type 'Float'"},
        {"Attributes", "Structure", "[1]", "unknown tag"},
        {"Attributes", "Structure", "{}", "not a valid Structure"},
        {"BatchCount", "Integer", "2147483648", "BatchCount is not a valid Integer"},
        {"BatchCount", "Integer", "true", "not a valid Integer"},
        {"LeaseTime", "Interval", "-1", "not a valid Interval"},
        {"ObjectType", "Enumeration", "\"AES\"", "not a valid Enumeration"},
        {"CryptographicUsageMask", "Integer", "\"\"", "not a valid Integer"},
        {"Data", "ByteString", "\"abc\"", "not a valid ByteString"},
        {"Modulus", "BigInteger", "\"01\"", "not a valid BigInteger"},
        {"NameValue", "TextString", "\"a\\u0000\"", "not a valid TextString"},
        {"NameValue", "TextString", "\"\\ud800\"", "surrogate"},
        {"InitialDate", "DateTime", "\"24h\"", "not a valid DateTime"},
    };
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) unused = {0};
    for (size_t i = 0; i < KM_COUNT(cases); i++)
        assert_fails(json_to_binary(item_json(cases[i][0], cases[i][1], cases[i][2], &arena), &unused), KM_INVALID,
                     cases[i][3]);
}

TEST(json_may_start_with_a_byte_order_mark) {
    KM_AUTO(km_buffer) binary = {0};
    assert_ok(json_to_binary("\xef\xbb\xbf{\"tag\":\"Attributes\",\"value\":[]}\r\n", &binary));
    assert_fails(json_to_binary("\xef\xbb\xbf", &binary), KM_INVALID, "ends too soon");
    assert_string_equal(json_to_binary("{", &binary).message, "the message is not JSON: it ends too soon");
}

// Each name costs a search of the table, and an attribute's name is read again for each of its values.
TEST(json_cannot_ask_for_unbounded_searches) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) unused = {0};
    const char *names = "Sign";
    for (int count = 1; count <= 33; count++, names = km_arena_printf(&arena, "%s|Sign", names)) {
        const char *mask = km_arena_printf(&arena, "\"%s\"", names);
        km_status status = json_to_binary(item_json("CryptographicUsageMask", "Integer", mask, &arena), &unused);
        assert_int_equal(status.code, count <= 32 ? KM_OK : KM_INVALID);
    }

    for (int width = 64; width <= 65; width++) {
        const char *name = km_arena_printf(&arena, "\"%*s\"", width, "Object Type");
        const char *fields = km_arena_printf(&arena, "[%s,%s]", item_json("AttributeName", "TextString", name, &arena),
                                             item_json("AttributeValue", "Enumeration", "\"PublicKey\"", &arena));
        km_status status = json_to_binary(item_json("Attribute", "Structure", fields, &arena), &unused);
        assert_int_equal(status.code, width <= 64 ? KM_OK : KM_INVALID);
    }
}

// Encodes so many structures inside each other, with so many more in the innermost, and decodes them in each form.
static void decode_structures(size_t depth, size_t siblings, km_status *from_binary, km_status *from_json) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) encoded = {0};
    km_ttlv *root = km_ttlv_add_structure(&arena, NULL, KM_TAG_ATTRIBUTES), *item = root;
    for (size_t i = 1; i < depth; i++)
        item = km_ttlv_add_structure(&arena, item, KM_TAG_ATTRIBUTES);
    for (size_t i = 0; i < siblings; i++)
        km_ttlv_add_structure(&arena, item, KM_TAG_NAME);

    km_ttlv_encode(root, &encoded);
    *from_binary = km_ttlv_decode(km_buffer_span(&encoded), &arena, &item);
    km_buffer_truncate(&encoded, 0);
    km_ttlv_encode_json(root, NULL, &encoded);
    *from_json = km_ttlv_decode_json(km_buffer_span(&encoded), &arena, &item, &(uint32_t){0});
}

TEST(both_forms_have_the_same_limits) {
    static const struct {
        size_t depth, siblings;
        km_code code;
    } cases[] = {{KM_TTLV_MAX_DEPTH, 0, KM_OK},
                 {KM_TTLV_MAX_DEPTH + 1, 0, KM_INVALID},
                 {1, KM_TTLV_MAX_ITEMS - 1, KM_OK},
                 {1, KM_TTLV_MAX_ITEMS, KM_INVALID}};
    for (size_t i = 0; i < KM_COUNT(cases); i++) {
        km_status from_binary, from_json;
        decode_structures(cases[i].depth, cases[i].siblings, &from_binary, &from_json);
        assert_int_equal(from_binary.code, cases[i].code);
        assert_int_equal(from_json.code, cases[i].code);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_type_has_the_same_value_in_both_forms),
        cmocka_unit_test(json_has_further_spellings),
        cmocka_unit_test(no_two_names_are_spelled_alike),
        cmocka_unit_test(a_bare_payload_names_its_operation),
        cmocka_unit_test(malformed_binary_is_refused_with_its_cause),
        cmocka_unit_test(malformed_json_is_refused_with_its_cause),
        cmocka_unit_test(json_may_start_with_a_byte_order_mark),
        cmocka_unit_test(json_cannot_ask_for_unbounded_searches),
        cmocka_unit_test(both_forms_have_the_same_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
