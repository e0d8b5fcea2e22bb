#include "coordinator/control/handler_table.h"

#include "coordinator/control/context/commit.h"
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

// A field of the type RoleSecret only describes a secret.
static bool is_secret(const ProtobufCFieldDescriptor *field) {
    return strstr(field->name, "secret") && field->descriptor != &pb__role_secret__descriptor;
}

// A secret that its row did not name would be stored in the database, with the reply for a retry.
TEST(a_row_names_a_secret_exactly_if_its_response_has_one) {
    for (size_t id = 0; id < KM_METHOD_ID_LIMIT; id++) {
        const km_method *method = km_method_by_id(id);
        const km_handler *handler = method ? km_handler_of(method) : NULL;
        if (!handler)
            continue;
        const ProtobufCMessageDescriptor *response = method->response;
        const ProtobufCFieldDescriptor *named =
            handler->secret ? protobuf_c_message_descriptor_get_field_by_name(response, handler->secret->field) : NULL;
        for (const ProtobufCFieldDescriptor *field = response->fields; field < response->fields + response->n_fields;
             field++)
            if (is_secret(field) != (field == named))
                FAIL("the row of %s does not agree with its response on the field %s", method->name, field->name);
        if (!handler->secret)
            continue;

        assert_true(named && named->type == PROTOBUF_C_TYPE_STRING && named->label != PROTOBUF_C_LABEL_REPEATED);
        const ProtobufCFieldDescriptor *token = protobuf_c_message_descriptor_get_field_by_name(response, "token");
        assert_non_null(handler->secret->check_retry);
        assert_int_equal(handler->secret->derive == km_derive_token_text,
                         token && token->descriptor == &pb__token__descriptor);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_method_without_a_path_of_its_own_has_a_handler),
        cmocka_unit_test(a_row_names_a_secret_exactly_if_its_response_has_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
