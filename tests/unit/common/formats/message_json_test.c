#include "common/formats/message_json.h"

#include "common/protocol/method.h"
#include "tests/support/unit.h"

static KM_RESULT reprint(const ProtobufCMessageDescriptor *type, const char *json, km_buffer *out) {
    KM_AUTO(km_buffer) encoded = {0};
    KM_AUTO(km_arena) arena = {0};
    void *message = NULL;
    KM_TRY(km_message_from_json(type, km_span_of(json), &encoded));
    KM_TRY(km_unpack_strict(type, km_buffer_span(&encoded), &arena, &message));
    km_message_to_json(message, out);
    return KM_SUCCESS;
}

static void assert_prints(const ProtobufCMessageDescriptor *type, const char *json, const char *wanted) {
    KM_AUTO(km_buffer) out = {0};
    assert_ok(reprint(type, json, &out));
    if (!strstr(km_buffer_text(&out), wanted))
        FAIL("%s lacks %s", km_buffer_text(&out), wanted);
}

static KM_RESULT parse(const ProtobufCMessageDescriptor *type, const char *json) {
    KM_AUTO(km_buffer) out = {0};
    return km_message_from_json(type, km_span_of(json), &out);
}

TEST(every_field_is_printed_in_its_json_form) {
    assert_prints(&pb__hmac_request__descriptor, "{\"input\":\"AP8=\",\"hash\":\"HASH_ALGORITHM_SHA3_256\"}",
                  "{\"key\":\"\",\"input\":\"AP8=\",\"key_version\":0,\"hash\":\"sha3_256\"}");
    assert_prints(&pb__create_key_request__descriptor, "{\"labels\":{\"a\":\"\\\"\",\"\":\"é\"}}",
                  "\"labels\":{\"a\":\"\\\"\",\"\":\"é\"}");
    assert_prints(&pb__role__descriptor, "{\"ttl_seconds\":\"18446744073709551615\"}", ":18446744073709551615,");
    assert_prints(&pb__worker_status__descriptor, "{\"cpu\":-2147483648}", "\"cpu\":-2147483648,");
    assert_prints(&pb__policy__descriptor, "{\"rules\":[{\"keys\":[\"a\",\"b\"]},{}]}",
                  "[{\"operations\":[],\"keys\":[\"a\",\"b\"]},{\"operations\":[],\"keys\":[]}]");
    assert_prints(&pb__login_response__descriptor, "{}", "\"token\":null");
}

TEST(an_optional_field_tells_false_from_absent) {
    assert_prints(&pb__update_key_request__descriptor, "{}", "\"deletion_allowed\":null");
    assert_prints(&pb__update_key_request__descriptor, "{\"deletion_allowed\":false}", "\"deletion_allowed\":false");
}

TEST(parsing_undoes_printing_for_every_method) {
    for (const km_method *method = km_methods; method < km_methods + KM_METHOD_ID_LIMIT; method++)
        for (int side = 0; method->name && side < 2; side++) {
            KM_AUTO(km_buffer) printed = {0};
            const ProtobufCMessageDescriptor *type = side ? method->response : method->request;
            assert_ok(reprint(type, "{}", &printed));
            assert_prints(type, km_buffer_text(&printed), km_buffer_text(&printed));
        }
}

TEST(what_does_not_fit_the_message_is_refused_by_name) {
    const char *cases[][2] = {
        {"[]", "must be a JSON object"},           {"{\"keys\":\"a\"}", "no field 'keys'"},
        {"{\"key\\u0000x\":\"a\"}", "no field"},   {"{\"key\":\"a\",\"key\":\"b\"}", "twice"},
        {"{\"key\":7}", "'key' must be a string"}, {"{\"key\":\"a\\u0000b\"}", "without a NUL"},
        {"{\"input\":\"!!\"}", "input"},           {"{\"key_version\":-1}", "whole number"},
        {"{\"key_version\":1.5}", "whole number"}, {"{\"key_version\":4294967296}", "whole number"},
        {"{\"prehashed\":1}", "true or false"},    {"{\"hash\":\"md5\"}", "HashAlgorithm"},
    };
    for (size_t i = 0; i < KM_COUNT(cases); i++)
        assert_fails(parse(&pb__sign_request__descriptor, cases[i][0]), KM_INVALID, cases[i][1]);
    assert_fails(parse(&pb__role__descriptor, "{\"policies\":\"a\"}"), KM_INVALID, "an array");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_is_printed_in_its_json_form),
        cmocka_unit_test(an_optional_field_tells_false_from_absent),
        cmocka_unit_test(parsing_undoes_printing_for_every_method),
        cmocka_unit_test(what_does_not_fit_the_message_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
