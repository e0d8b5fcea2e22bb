#include "common/formats/protobuf.h"

#include "common/formats/wire.h"
#include "common/protocol/method.h"
#include "tests/support/unit.h"

static KM_RESULT unpack_create(km_span bytes) {
    KM_AUTO(km_arena) arena = {0};
    Pb__CreateKeyRequest *request = NULL;
    return km_unpack_strict(&pb__create_key_request__descriptor, bytes, &arena, &request);
}

TEST(strict_decoding_refuses_what_protobuf_c_would_pass) {
    assert_ok(unpack_create(km_span_of("\x0a\x01k")));
    assert_fails(unpack_create(km_span_of("\x0a\x01k\xf8\x01\x01")), KM_INVALID, "no field 31");
    assert_fails(unpack_create(km_span_of("\x0a\x01k\x0a\x01j")), KM_INVALID, "twice");
    assert_fails(unpack_create((km_span){(const uint8_t *)"\x0a\x03k\0j", 5}), KM_INVALID, "NUL");
    assert_fails(unpack_create(km_span_of("\x5a\x03\x0a\x01\xff")), KM_INVALID, "UTF-8");
    assert_fails(unpack_create(km_span_of("\x48\x80\x80\x80\x80\x10")), KM_INVALID, "size_bytes");
}

TEST(a_message_that_would_swell_is_refused) {
    KM_AUTO(km_buffer) bytes = {0};
    while (bytes.len < KM_MIB(4))
        km_wire_put_header(&bytes, 11, 0);
    assert_fails(unpack_create(km_buffer_span(&bytes)), KM_INVALID, "CreateKeyRequest");
}

TEST(the_method_table_matches_the_service) {
    const ProtobufCServiceDescriptor *service = &pb__keymill_service__descriptor;
    for (const ProtobufCMethodDescriptor *rpc = service->methods; rpc < service->methods + service->n_methods; rpc++) {
        if (strcmp(rpc->name, "Batch") == 0 || strcmp(rpc->name, "Stream") == 0)
            continue;
        const km_method *method = km_method_by_name(km_span_of(rpc->name));
        if (!method)
            FAIL("%s has no row", rpc->name);
        assert_ptr_equal(method->request, rpc->input);
        assert_ptr_equal(method->response, rpc->output);
        assert_ptr_equal(protobuf_c_message_descriptor_get_field(&pb__call__descriptor, method->id)->descriptor,
                         rpc->input);
        assert_ptr_equal(protobuf_c_message_descriptor_get_field(&pb__result__descriptor, method->id)->descriptor,
                         rpc->output);
        if (method->scope == KM_SCOPE_KEY)
            assert_string_equal(protobuf_c_message_descriptor_get_field(rpc->input, 1)->name, "key");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strict_decoding_refuses_what_protobuf_c_would_pass),
        cmocka_unit_test(a_message_that_would_swell_is_refused),
        cmocka_unit_test(the_method_table_matches_the_service),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
