#include "common/protocol/data_message.h"

#include "common/base/limits.h"
#include "common/formats/protobuf.h"
#include "common/formats/wire.h"
#include "tests/support/unit.h"

// The hand-written decoder must take exactly the fields that crypto.proto gives each request.
TEST(each_operation_takes_the_fields_of_its_message_and_no_others) {
    for (unsigned id = 0; id < KM_METHOD_ID_LIMIT; id++) {
        const km_method *method = km_method_by_id(id);
        for (uint32_t number = 1; method && method->kind == KM_KIND_DATA && number < 40; number++) {
            const ProtobufCFieldDescriptor *known = protobuf_c_message_descriptor_get_field(method->request, number);
            bool is_bytes = known && (known->type == PROTOBUF_C_TYPE_BYTES || known->type == PROTOBUF_C_TYPE_STRING ||
                                      known->type == PROTOBUF_C_TYPE_MESSAGE);
            KM_AUTO(km_buffer) as_bytes = {0};
            KM_AUTO(km_buffer) as_number = {0};
            km_wire_put_bytes(&as_bytes, number, km_span_of("x"));
            km_wire_put_number(&as_number, number, 1);
            km_data_request request;
            assert_int_equal(km_data_request_decode(id, km_buffer_span(&as_bytes), &request).code == KM_OK, is_bytes);
            assert_int_equal(km_data_request_decode(id, km_buffer_span(&as_number), &request).code == KM_OK,
                             known && !is_bytes);
        }
    }
}

TEST(it_reads_and_writes_what_protobuf_c_does) {
    Pb__VerifyRequest message = PB__VERIFY_REQUEST__INIT;
    message.key = "k";
    message.input = km_pb_bytes(km_span_of("input"));
    message.context = km_pb_bytes(km_span_of("context"));
    message.signature = km_pb_bytes(km_span_of("signature"));
    message.hash = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA384;
    message.padding = PB__PADDING__PADDING_PSS;
    message.prehashed = true;
    message.salt = PB__SALT__SALT_EXACT;
    message.salt_bytes = 300;
    message.encoding = PB__SIGNATURE_ENCODING__SIGNATURE_ENCODING_FIXED;
    KM_AUTO(km_buffer) theirs = {0};
    KM_AUTO(km_buffer) ours = {0};
    km_pack(&message, &theirs);
    km_data_request request;
    assert_ok(km_data_request_decode(KM_METHOD_VERIFY, km_buffer_span(&theirs), &request));
    assert_true(km_span_is(request.signature, "signature"));
    assert_int_equal(request.salt_bytes, 300);
    km_data_request_encode(&request, &ours);
    assert_span_equal(km_buffer_span(&ours), km_buffer_span(&theirs));
}

TEST(a_second_key_name_is_refused) {
    km_data_request request;
    assert_fails(km_data_request_decode(KM_METHOD_ENCRYPT, km_span_of("\x0a\x01x\x0a\x01y"), &request), KM_INVALID,
                 "twice");
}

TEST(the_largest_plaintext_passes_and_so_does_its_ciphertext) {
    KM_AUTO(km_secret) input = km_secret_new(KM_MAX_INPUT_BYTES + 33);
    KM_AUTO(km_buffer) encoded = {0};
    km_data_request request;
    km_data_request_encode(&(km_data_request){.input = km_secret_span(&input)}, &encoded);
    assert_ok(km_data_request_decode(KM_METHOD_DECRYPT, km_buffer_span(&encoded), &request));
    assert_fails(km_data_request_decode(KM_METHOD_ENCRYPT, km_buffer_span(&encoded), &request), KM_INVALID,
                 "plaintext is too large");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_operation_takes_the_fields_of_its_message_and_no_others),
        cmocka_unit_test(it_reads_and_writes_what_protobuf_c_does),
        cmocka_unit_test(a_second_key_name_is_refused),
        cmocka_unit_test(the_largest_plaintext_passes_and_so_does_its_ciphertext),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
