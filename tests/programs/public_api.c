// public_api PREFIX: CMocka tests of keymill.h against the cluster that the environment names. Keys start with PREFIX.
#include <keymill.h>

#include <stdio.h>

#include "common/base/memory.h"
#include "common/crypto/public_pem.h"
#include "tests/support/unit.h"

static km_client *client;
static char aes[64], rsa[64];
static const km_span message = {(const uint8_t *)"a\0b", 3};

TEST(what_is_encrypted_decrypts_after_a_rotation_and_through_its_text_form) {
    KM_AUTO(km_secret) ciphertext = {0}, text = {0}, bytes = {0}, plaintext = {0};
    assert_ok(km_encrypt(client, aes, message, km_span_of("row 7"), &ciphertext));
    assert_ok(km_key_rotate(client, aes));
    assert_ok(km_to_text(km_secret_span(&ciphertext), &text));
    assert_true(km_span_starts_with(km_secret_span(&text), "vault:v1:"));
    assert_ok(km_from_text(km_secret_span(&text), &bytes));
    assert_fails(km_decrypt(client, aes, km_secret_span(&bytes), km_span_of("row 8"), &plaintext), KM_INVALID, "");
    assert_null(plaintext.data);
    assert_ok(km_decrypt(client, aes, km_secret_span(&bytes), km_span_of("row 7"), &plaintext));
    assert_span_equal(km_secret_span(&plaintext), message);
}

TEST(a_wrong_signature_is_a_failure) {
    KM_AUTO(km_secret) signature = {0}, pem = {0};
    assert_ok(km_sign(client, rsa, message, &signature));
    assert_ok(km_verify(client, rsa, message, km_secret_span(&signature)));
    assert_fails(km_verify(client, rsa, (km_span){0}, km_secret_span(&signature)), KM_INVALID, "not valid");
    assert_ok(km_key_public(client, rsa, 0, &pem));
    assert_non_null(strstr((const char *)pem.data, "BEGIN PUBLIC KEY"));
}

TEST(a_run_carries_each_requests_parameters_and_status) {
    const km_request requests[] = {
        {.op = KM_OP_DATA_KEY, .key = aes, .size_bytes = 16},
        {.op = KM_OP_ENCRYPT, .key = "no-such-key"},
        {.op = KM_OP_HASH, .input = message, .hash = "sha384"},
        {.op = KM_OP_HASH, .hash = "md5"},
        {.op = KM_OP_SIGN, .key = rsa, .input = message, .padding = KM_PADDING_PKCS1V15},
    };
    km_reply replies[KM_COUNT(requests)];
    assert_fails(km_run(client, requests, KM_COUNT(requests), replies), KM_NOT_FOUND, "no-such-key");
    assert_int_equal(replies[0].extra.len, 16);
    assert_int_equal(replies[2].output.len, 48);
    assert_non_null(strstr(replies[3].status.message, "md5"));
    assert_fails(km_verify(client, rsa, message, km_secret_span(&replies[4].output)), KM_INVALID, "not valid");
    km_request check = requests[4];
    check.op = KM_OP_VERIFY;
    check.signature = km_secret_span(&replies[4].output);
    KM_AUTO(km_reply) verdict = {0};
    assert_ok(km_run(client, &check, 1, &verdict));
    assert_true(verdict.valid);
    for (size_t i = 0; i < KM_COUNT(replies); i++)
        km_reply_free(&replies[i]);
}

TEST(two_keys_agree_on_one_secret) {
    char names[2][80];
    KM_AUTO(km_arena) arena = {0};
    km_request requests[2] = {{.op = KM_OP_AGREE, .key = names[0]}, {.op = KM_OP_AGREE, .key = names[1]}};
    for (int i = 0; i < 2; i++) {
        snprintf(names[i], sizeof names[i], "%s-x%d", aes, i);
        KM_AUTO(km_secret) pem = {0};
        assert_ok(km_key_create(client, names[i], "x25519"));
        assert_ok(km_key_public(client, names[i], 0, &pem));
        assert_ok(km_public_pem_to_der((const char *)pem.data, &arena, &requests[1 - i].input));
    }
    km_reply replies[2];
    assert_ok(km_run(client, requests, 2, replies));
    assert_int_equal(replies[0].output.len, 32);
    assert_span_equal(km_secret_span(&replies[0].output), km_secret_span(&replies[1].output));
    km_reply_free(&replies[0]);
    km_reply_free(&replies[1]);

    requests[0].reserved_bytes[sizeof requests[0].reserved_bytes - 1] = 1;
    assert_fails(km_run(client, requests, 1, replies), KM_INVALID, "not zeroed");
}

TEST(any_method_can_be_called_with_json) {
    char request[160];
    snprintf(request, sizeof request, "{\"key\":\"%s\",\"set_labels\":{\"team\":\"billing\"}}", aes);
    KM_AUTO(km_secret) response = {0};
    assert_fails(km_invoke_json(client, "update_key", request, &response), KM_UNSUPPORTED, "no method");
    assert_ok(km_invoke_json(client, "UpdateKey", request, &response));
    assert_non_null(strstr((const char *)response.data, "\"labels\":{\"team\":\"billing\"}"));
    assert_non_null(strstr((const char *)response.data, "\"state\":\"enabled\""));
}

// The first block of NIST SP 800-38A, F.2.1.
TEST(an_object_is_used_by_name_of_the_method_and_not_through_km_run) {
    char request[512];
    KM_AUTO(km_secret) created = {0}, encrypted = {0};
    snprintf(request, sizeof request,
             "{\"key\":\"%s-object\",\"material\":\"K34VFiiu0qar9xWICc9PPA==\",\"attributes\":["
             "{\"name\":\"ObjectType\",\"value\":{\"enumeration\":2}},"
             "{\"name\":\"CryptographicAlgorithm\",\"value\":{\"enumeration\":3}},"
             "{\"name\":\"ActivationDate\",\"value\":{\"time\":1}}]}",
             aes);
    assert_ok(km_invoke_json(client, "CreateObject", request, &created));
    snprintf(request, sizeof request,
             "{\"key\":\"%s-object\",\"plaintext\":\"a8G+4i5An5bpPX4Rc5MXKg==\","
             "\"nonce\":\"AAECAwQFBgcICQoLDA0ODw==\",\"mechanism\":{\"mode\":\"cbc\"}}",
             aes);
    assert_ok(km_invoke_json(client, "EncryptWithObject", request, &encrypted));
    assert_non_null(strstr((const char *)encrypted.data, "\"ciphertext\":\"dkmrrIEZskbO6Y6bEukZfQ==\""));

    // A km_reply has no place for the nonce and the tag.
    enum { ENCRYPT_WITH_OBJECT = 26 };
    km_reply reply;
    assert_fails(km_run(client, &(km_request){.op = (km_op)ENCRYPT_WITH_OBJECT, .key = aes}, 1, &reply), KM_INVALID,
                 "not one of km_op");
    km_reply_free(&reply);
}

static int open_client(void **state) {
    (void)state;
    assert_ok(km_client_open(NULL, NULL, &client));
    assert_ok(km_key_create(client, aes, NULL));
    assert_ok(km_key_create(client, rsa, "rsa-2048"));
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    snprintf(aes, sizeof aes, "%s-aes", argv[1]);
    snprintf(rsa, sizeof rsa, "%s-rsa", argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_encrypted_decrypts_after_a_rotation_and_through_its_text_form),
        cmocka_unit_test(a_wrong_signature_is_a_failure),
        cmocka_unit_test(a_run_carries_each_requests_parameters_and_status),
        cmocka_unit_test(two_keys_agree_on_one_secret),
        cmocka_unit_test(any_method_can_be_called_with_json),
        cmocka_unit_test(an_object_is_used_by_name_of_the_method_and_not_through_km_run),
    };
    int failures = cmocka_run_group_tests(tests, open_client, NULL);
    km_client_free(&client);
    return failures;
}
