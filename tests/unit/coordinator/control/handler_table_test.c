#include "coordinator/control/handler_table.h"

#include "tests/support/unit.h"

TEST(every_method_without_a_path_of_its_own_has_a_handler) {
    for (size_t id = 0; id < KM_METHOD_ID_LIMIT; id++) {
        const km_method *method = km_method_by_id(id);
        if (!method)
            continue;
        const km_handler *handler = km_handler_of(method);
        bool bypasses_handlers = method->kind == KM_KIND_DATA || method->id == KM_METHOD_GET_JWKS;
        if (!bypasses_handlers && !handler)
            FAIL("%s has no row in handler_table.c", method->name);
        if (bypasses_handlers && handler)
            FAIL("%s has a path of its own, so its handler would never be called", method->name);
    }
}

// A row that lacked the flag would have the token's secret stored in the database, with the reply for a retry.
TEST(a_handler_issues_a_token_exactly_if_its_response_has_a_secret) {
    for (size_t id = 0; id < KM_METHOD_ID_LIMIT; id++) {
        const km_method *method = km_method_by_id(id);
        const km_handler *handler = method ? km_handler_of(method) : NULL;
        if (!handler)
            continue;
        const ProtobufCFieldDescriptor *secret =
            protobuf_c_message_descriptor_get_field_by_name(method->response, "secret");
        if (handler->issues_token != (secret != NULL))
            FAIL("issues_token in the row of %s does not agree with its response", method->name);
        if (!secret)
            continue;

        const ProtobufCFieldDescriptor *token =
            protobuf_c_message_descriptor_get_field_by_name(method->response, "token");
        assert_int_equal(secret->type, PROTOBUF_C_TYPE_STRING);
        assert_true(token && token->descriptor == &pb__token__descriptor);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_method_without_a_path_of_its_own_has_a_handler),
        cmocka_unit_test(a_handler_issues_a_token_exactly_if_its_response_has_a_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
