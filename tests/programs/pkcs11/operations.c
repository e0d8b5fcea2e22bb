// operations: CMocka tests of how PKCS#11 2.40 has an operation begin, give its output (section 5.2) and end.
// The module must have the setting makes-iv.
#include "tests/programs/pkcs11/host.h"

static CK_SESSION_HANDLE session;
static test_pair ec, rsa;
static CK_OBJECT_HANDLE aes, hmac;

static CK_BYTE message[32] = "a message", rsa_ciphertext[256], gcm_ciphertext[48], out[512];
static CK_BYTE new_iv[12], used_iv[12];
static CK_RSA_PKCS_OAEP_PARAMS oaep = {CKM_SHA256, CKG_MGF1_SHA256, CKZ_DATA_SPECIFIED, NULL, 0};
static CK_RSA_PKCS_PSS_PARAMS pss = {CKM_SHA256, CKG_MGF1_SHA256, 32};
static CK_GCM_PARAMS sealing = {new_iv, 12, 96, NULL, 0, 128}, opening = {used_iv, 12, 96, NULL, 0, 128};

#define ROOM (&(CK_ULONG){sizeof out})

typedef enum { SIGN, DIGEST, ENCRYPT, DECRYPT } operation_kind;

typedef struct {
    const char *name;
    operation_kind kind;
    CK_MECHANISM *mechanism;
    CK_OBJECT_HANDLE *key;
    CK_BYTE *input;
    CK_ULONG input_len, output_len;
} operation;

static const operation operations[] = {
    {"ECDSA", SIGN, MECHANISM(CKM_ECDSA), &ec.private_key, message, 32, 64},
    {"ECDSA with a hash", SIGN, MECHANISM(CKM_ECDSA_SHA384), &ec.private_key, message, 32, 64},
    {"RSA", SIGN, MECHANISM(CKM_RSA_PKCS), &rsa.private_key, message, 32, 256},
    {"PSS", SIGN, MECHANISM_WITH(CKM_SHA256_RSA_PKCS_PSS, pss), &rsa.private_key, message, 32, 256},
    {"HMAC", SIGN, MECHANISM(CKM_SHA384_HMAC), &hmac, message, 32, 48},
    {"a digest", DIGEST, MECHANISM(CKM_SHA512), NULL, message, 32, 64},
    {"OAEP encryption", ENCRYPT, MECHANISM_WITH(CKM_RSA_PKCS_OAEP, oaep), &rsa.public_key, message, 32, 256},
    {"OAEP decryption", DECRYPT, MECHANISM_WITH(CKM_RSA_PKCS_OAEP, oaep), &rsa.private_key, rsa_ciphertext, 256, 32},
    {"GCM encryption", ENCRYPT, MECHANISM_WITH(CKM_AES_GCM, sealing), &aes, message, 32, 48},
    {"GCM decryption", DECRYPT, MECHANISM_WITH(CKM_AES_GCM, opening), &aes, gcm_ciphertext, 48, 32},
};

// The body sees each row as `op`.
#define FOR_EACH_OPERATION() \
    for (const operation *op = operations; op < operations + KM_COUNT(operations) && (test_case(op->name), true); op++)

static CK_RV begin(const operation *op) {
    memset(new_iv, 0, sizeof new_iv);
    if (op->kind == DIGEST)
        return p11->C_DigestInit(session, op->mechanism);
    CK_C_SignInit functions[] = {[SIGN] = p11->C_SignInit, [ENCRYPT] = p11->C_EncryptInit, p11->C_DecryptInit};
    return functions[op->kind](session, op->mechanism, *op->key);
}

static CK_RV at_once(const operation *op, CK_BYTE *input, CK_BYTE *output, CK_ULONG *len) {
    CK_C_Sign functions[] = {p11->C_Sign, p11->C_Digest, p11->C_Encrypt, p11->C_Decrypt};
    return functions[op->kind](session, input, op->input_len, output, len);
}

static CK_RV update(const operation *op, CK_BYTE *input, CK_ULONG input_len) {
    if (op->kind == SIGN || op->kind == DIGEST)
        return (op->kind == SIGN ? p11->C_SignUpdate : p11->C_DigestUpdate)(session, input, input_len);
    CK_ULONG len = sizeof out;
    CK_RV code =
        (op->kind == ENCRYPT ? p11->C_EncryptUpdate : p11->C_DecryptUpdate)(session, input, input_len, out, &len);
    CHECK(code != CKR_OK || len == 0);
    return code;
}

static CK_RV finish(const operation *op, CK_BYTE *output, CK_ULONG *len) {
    CK_C_SignFinal functions[] = {p11->C_SignFinal, p11->C_DigestFinal, p11->C_EncryptFinal, p11->C_DecryptFinal};
    return functions[op->kind](session, output, len);
}

static CK_RV get_output(const operation *op, bool in_parts, CK_BYTE *output, CK_ULONG *len) {
    return in_parts ? finish(op, output, len) : at_once(op, op->input, output, len);
}

// The buffers have their exact sizes, so that AddressSanitizer sees a write past them.
static void ask_for_output(const operation *op, bool in_parts) {
    CK_ULONG len = 0;
    // The standard lets a module overstate the length, which only decryption has a reason for.
    OK(get_output(op, in_parts, NULL, &len));
    CHECK(len == op->output_len || (op->kind == DECRYPT && len > op->output_len && len <= op->input_len));

    CK_BYTE *too_short = malloc(op->output_len - 1), *exact = malloc(op->output_len);
    len = op->output_len - 1;
    EXPECT(get_output(op, in_parts, too_short, &len), CKR_BUFFER_TOO_SMALL);
    CHECK(len >= op->output_len);
    len = 0;
    EXPECT(get_output(op, in_parts, too_short, &len), CKR_BUFFER_TOO_SMALL);
    EXPECT(begin(op), CKR_OPERATION_ACTIVE);

    len = op->output_len;
    if (OK(get_output(op, in_parts, exact, &len)) && CHECK(len == op->output_len) && op->kind == DECRYPT)
        CHECK(memcmp(exact, message, len) == 0);
    EXPECT(get_output(op, in_parts, out, ROOM), CKR_OPERATION_NOT_INITIALIZED);
    free(too_short);
    free(exact);
}

TEST(a_length_query_and_a_short_buffer_leave_the_operation_active) {
    FOR_EACH_OPERATION() {
        OK(begin(op));
        ask_for_output(op, false);

        OK(begin(op));
        OK(update(op, op->input, 5));
        OK(update(op, op->input, 0));
        OK(update(op, op->input + 5, op->input_len - 5));
        ask_for_output(op, true);
    }
}

TEST(input_that_came_with_a_length_query_is_not_counted) {
    CK_BYTE plain[64], asked[64];
    FOR_EACH_OPERATION() {
        if (op->kind != DIGEST && op->key != &hmac)
            continue;
        OK(begin(op));
        OK(at_once(op, message, plain, &(CK_ULONG){sizeof plain}));
        OK(begin(op));
        OK(at_once(op, message, NULL, ROOM));
        EXPECT(at_once(op, message, asked, &(CK_ULONG){1}), CKR_BUFFER_TOO_SMALL);
        OK(at_once(op, message, asked, &(CK_ULONG){sizeof asked}));
        CHECK(memcmp(plain, asked, op->output_len) == 0);
    }
}

TEST(input_and_output_may_share_a_buffer) {
    FOR_EACH_OPERATION() {
        memcpy(out, op->input, op->input_len);
        OK(begin(op));
        OK(at_once(op, out, out, ROOM));
        CHECK(op->kind != DECRYPT || memcmp(out, message, sizeof message) == 0);
    }
}

// Each successful `begin` shows that the error before it has ended the operation.
TEST(a_null_argument_ends_the_operation) {
    FOR_EACH_OPERATION() {
        OK(begin(op));
        EXPECT(at_once(op, NULL, out, ROOM), CKR_ARGUMENTS_BAD);
        OK(begin(op));
        EXPECT(at_once(op, op->input, out, NULL), CKR_ARGUMENTS_BAD);
        OK(begin(op));
        EXPECT(update(op, NULL, 1), CKR_ARGUMENTS_BAD);
        OK(begin(op));
        EXPECT(finish(op, out, NULL), CKR_ARGUMENTS_BAD);
        EXPECT(finish(op, out, ROOM), CKR_OPERATION_NOT_INITIALIZED);
    }
    test_case("");
    OK(p11->C_DecryptInit(session, MECHANISM_WITH(CKM_AES_GCM, opening), aes));
    EXPECT(p11->C_DecryptUpdate(session, message, 1, out, NULL), CKR_ARGUMENTS_BAD);
    OK(p11->C_EncryptInit(session, MECHANISM_WITH(CKM_RSA_PKCS_OAEP, oaep), rsa.public_key));
    EXPECT(p11->C_EncryptUpdate(session, message, 1, out, NULL), CKR_ARGUMENTS_BAD);
}

TEST(a_call_for_all_at_once_cannot_finish_what_came_in_parts) {
    FOR_EACH_OPERATION() {
        OK(begin(op));
        OK(update(op, op->input, 1));
        EXPECT(at_once(op, op->input, out, ROOM), CKR_OPERATION_ACTIVE, CKR_OPERATION_NOT_INITIALIZED);
        OK(p11->C_CloseSession(session));
        session = test_session_open();
    }
}

TEST(an_operation_belongs_to_its_kind_and_its_session) {
    OK(p11->C_SignInit(session, MECHANISM(CKM_ECDSA), ec.private_key));
    EXPECT(p11->C_Sign(test_session_open(), message, 32, out, ROOM), CKR_OPERATION_NOT_INITIALIZED);
    EXPECT(p11->C_Verify(session, message, 32, out, 64), CKR_OPERATION_NOT_INITIALIZED);
    EXPECT(p11->C_Decrypt(session, message, 32, out, ROOM), CKR_OPERATION_NOT_INITIALIZED);
    EXPECT(p11->C_DigestFinal(session, out, ROOM), CKR_OPERATION_NOT_INITIALIZED);
    OK(p11->C_Sign(session, message, 32, out, ROOM));

    OK(p11->C_FindObjectsInit(session, NULL, 0));
    EXPECT(p11->C_FindObjectsInit(session, NULL, 0), CKR_OPERATION_ACTIVE);
    OK(p11->C_FindObjectsFinal(session));
    EXPECT(p11->C_FindObjectsFinal(session), CKR_OPERATION_NOT_INITIALIZED);
}

TEST(every_outcome_ends_a_verification) {
    FOR_EACH_OPERATION() {
        if (op->kind != SIGN)
            continue;
        CK_OBJECT_HANDLE key = op->key == &hmac ? hmac : op->key == &ec.private_key ? ec.public_key : rsa.public_key;
        CK_ULONG len = sizeof out;
        OK(begin(op));
        OK(at_once(op, message, out, &len));

#define VERIFY(call, code)                              \
    OK(p11->C_VerifyInit(session, op->mechanism, key)); \
    EXPECT(call, code)
        VERIFY(p11->C_VerifyInit(session, op->mechanism, key), CKR_OPERATION_ACTIVE);
        OK(p11->C_Verify(session, message, 32, out, len));
        VERIFY(p11->C_Verify(session, message, 31, out, len), CKR_SIGNATURE_INVALID);
        VERIFY(p11->C_Verify(session, message, 32, out, len - 1), CKR_SIGNATURE_LEN_RANGE);
        VERIFY(p11->C_Verify(session, message, 32, out, len + 1), CKR_SIGNATURE_LEN_RANGE);
        VERIFY(p11->C_Verify(session, NULL, 32, out, len), CKR_ARGUMENTS_BAD);
        VERIFY(p11->C_Verify(session, message, 32, NULL, len), CKR_ARGUMENTS_BAD);
        VERIFY(p11->C_VerifyUpdate(session, NULL, 1), CKR_ARGUMENTS_BAD);
        VERIFY(p11->C_VerifyFinal(session, NULL, len), CKR_ARGUMENTS_BAD);
        memset(out, 0, len);
        VERIFY(p11->C_Verify(session, message, 32, out, len), CKR_SIGNATURE_INVALID);
        memset(out, 0xFF, len);
        VERIFY(p11->C_Verify(session, message, 32, out, len), CKR_SIGNATURE_INVALID);
        EXPECT(p11->C_VerifyFinal(session, out, len), CKR_OPERATION_NOT_INITIALIZED);
    }
}

TEST(a_mechanism_must_suit_the_function_and_the_key) {
    CK_MECHANISM *rsa_oaep = MECHANISM_WITH(CKM_RSA_PKCS_OAEP, oaep);
    CK_OBJECT_HANDLE made = 0;
    EXPECT(p11->C_SignInit(session, MECHANISM(UNKNOWN_TYPE), ec.private_key), CKR_MECHANISM_INVALID);
    EXPECT(p11->C_SignInit(session, MECHANISM(CKM_SHA256), ec.private_key), CKR_MECHANISM_INVALID);
    EXPECT(p11->C_SignInit(session, MECHANISM(CKM_RSA_X_509), rsa.private_key), CKR_MECHANISM_INVALID);
    EXPECT(p11->C_VerifyInit(session, rsa_oaep, rsa.public_key), CKR_MECHANISM_INVALID);
    EXPECT(p11->C_DigestInit(session, MECHANISM(CKM_ECDSA)), CKR_MECHANISM_INVALID);
    EXPECT(p11->C_EncryptInit(session, MECHANISM(CKM_AES_ECB), aes), CKR_MECHANISM_INVALID);
    EXPECT(p11->C_DecryptInit(session, MECHANISM(CKM_RSA_PKCS), rsa.private_key), CKR_MECHANISM_INVALID);
    EXPECT(p11->C_DeriveKey(session, MECHANISM(CKM_ECDSA), ec.private_key, NULL, 0, &made), CKR_MECHANISM_INVALID);

    EXPECT(p11->C_SignInit(session, MECHANISM(CKM_ECDSA), rsa.private_key), CKR_KEY_TYPE_INCONSISTENT);
    EXPECT(p11->C_SignInit(session, MECHANISM(CKM_EDDSA), ec.private_key), CKR_KEY_TYPE_INCONSISTENT);
    EXPECT(p11->C_SignInit(session, MECHANISM(CKM_RSA_PKCS), hmac), CKR_KEY_TYPE_INCONSISTENT);
    EXPECT(p11->C_VerifyInit(session, MECHANISM(CKM_SHA256_HMAC), ec.public_key), CKR_KEY_TYPE_INCONSISTENT);
    EXPECT(p11->C_DecryptInit(session, rsa_oaep, aes), CKR_KEY_TYPE_INCONSISTENT);

#define WRONG_HALF(call) EXPECT(call, CKR_KEY_FUNCTION_NOT_PERMITTED, CKR_KEY_TYPE_INCONSISTENT)
    WRONG_HALF(p11->C_SignInit(session, MECHANISM(CKM_ECDSA), ec.public_key));
    WRONG_HALF(p11->C_VerifyInit(session, MECHANISM(CKM_ECDSA), ec.private_key));
    WRONG_HALF(p11->C_EncryptInit(session, rsa_oaep, rsa.private_key));
    WRONG_HALF(p11->C_DecryptInit(session, rsa_oaep, rsa.public_key));
    OK(test_sign(session, ec.private_key, ec.public_key));
}

TEST(wrong_parameters_are_refused) {
#define REFUSED(function, key, type, kind, ...) \
    EXPECT(p11->function(session, MECHANISM_WITH(type, ((kind){__VA_ARGS__})), key), CKR_MECHANISM_PARAM_INVALID)
#define REFUSED_PSS(type, ...) REFUSED(C_SignInit, rsa.private_key, type, CK_RSA_PKCS_PSS_PARAMS, __VA_ARGS__)
#define REFUSED_OAEP(...) \
    REFUSED(C_DecryptInit, rsa.private_key, CKM_RSA_PKCS_OAEP, CK_RSA_PKCS_OAEP_PARAMS, __VA_ARGS__)
#define REFUSED_GCM(...) REFUSED(C_DecryptInit, aes, CKM_AES_GCM, CK_GCM_PARAMS, __VA_ARGS__)
    REFUSED_PSS(CKM_RSA_PKCS_PSS, CKM_SHA256, CKG_MGF1_SHA384, 32);
    REFUSED_PSS(CKM_RSA_PKCS_PSS, UNKNOWN_TYPE, CKG_MGF1_SHA256, 32);
    REFUSED_PSS(CKM_RSA_PKCS_PSS, CKM_SHA256, CKG_MGF1_SHA256, (1UL << 32) + 32);
    REFUSED_PSS(CKM_SHA384_RSA_PKCS_PSS, CKM_SHA256, CKG_MGF1_SHA256, 32);
    REFUSED_OAEP(CKM_MD5, CKG_MGF1_SHA256, CKZ_DATA_SPECIFIED, NULL, 0);
    REFUSED_OAEP(CKM_SHA256, UNKNOWN_TYPE, CKZ_DATA_SPECIFIED, NULL, 0);
    REFUSED_OAEP(CKM_SHA256, CKG_MGF1_SHA256, CKZ_DATA_SPECIFIED, NULL, 4);
    REFUSED_GCM(NULL, 12, 96, NULL, 0, 128);
    REFUSED_GCM(message, 16, 128, NULL, 0, 128);
    REFUSED_GCM(used_iv, 12, 96, NULL, 4, 128);
    REFUSED_GCM(used_iv, 12, 96, NULL, 0, 96);

    // Parameters that are missing, or shorter than their structure.
    FOR_EACH_OPERATION() {
        CK_MECHANISM_TYPE type = op->mechanism->mechanism;
        CK_MECHANISM wrong[] = {{type, NULL, 0}, {type, NULL, op->mechanism->ulParameterLen}, {type, used_iv, 12}};
        for (size_t i = 0; op->mechanism->pParameter && i < KM_COUNT(wrong); i++)
            EXPECT(begin(&(operation){.kind = op->kind, .mechanism = &wrong[i], .key = op->key}),
                   CKR_MECHANISM_PARAM_INVALID);
    }
}

TEST(input_of_the_wrong_length_or_content_ends_the_operation) {
    CK_MECHANISM *rsa_oaep = MECHANISM_WITH(CKM_RSA_PKCS_OAEP, oaep), *gcm = MECHANISM_WITH(CKM_AES_GCM, opening);
    static CK_BYTE zeros[300];
#define ENDS(name, mechanism, key, input, len, code)  \
    OK(p11->C_##name##Init(session, mechanism, key)); \
    EXPECT(p11->C_##name(session, input, len, out, ROOM), code)
    ENDS(Sign, MECHANISM(CKM_RSA_PKCS), rsa.private_key, zeros, 84, CKR_DATA_LEN_RANGE);
    ENDS(Sign, MECHANISM_WITH(CKM_RSA_PKCS_PSS, pss), rsa.private_key, zeros, 31, CKR_DATA_LEN_RANGE);
    ENDS(Encrypt, rsa_oaep, rsa.public_key, zeros, 191, CKR_DATA_LEN_RANGE);
    ENDS(Encrypt, rsa_oaep, rsa.public_key, zeros, 190, CKR_OK);
    ENDS(Decrypt, rsa_oaep, rsa.private_key, rsa_ciphertext, 255, CKR_ENCRYPTED_DATA_LEN_RANGE);
    ENDS(Decrypt, rsa_oaep, rsa.private_key, zeros, 256, CKR_ENCRYPTED_DATA_INVALID);
    ENDS(Decrypt, gcm, aes, gcm_ciphertext, 15, CKR_ENCRYPTED_DATA_LEN_RANGE);
    ENDS(Decrypt, gcm, aes, gcm_ciphertext, 47, CKR_ENCRYPTED_DATA_INVALID);
    ENDS(Decrypt, gcm, aes, gcm_ciphertext, 48, CKR_OK);
}

// The tests share these keys, because an RSA key takes long to make.
static int make_keys(void **state) {
    (void)state;
    session = test_module_start();
    ec = test_pair_generate(session);
    OK(p11->C_GenerateKeyPair(session, MECHANISM(CKM_RSA_PKCS_KEY_PAIR_GEN),
                              TEMPLATE(NUMBER(CKA_MODULUS_BITS, 2048), YES(CKA_VERIFY), YES(CKA_ENCRYPT)),
                              TEMPLATE(YES(CKA_SIGN), YES(CKA_DECRYPT)), &rsa.public_key, &rsa.private_key));
    OK(p11->C_GenerateKey(session, MECHANISM(CKM_AES_KEY_GEN),
                          TEMPLATE(NUMBER(CKA_VALUE_LEN, 32), YES(CKA_ENCRYPT), YES(CKA_DECRYPT)), &aes));
    OK(p11->C_GenerateKey(session, MECHANISM(CKM_GENERIC_SECRET_KEY_GEN),
                          TEMPLATE(NUMBER(CKA_VALUE_LEN, 64), YES(CKA_SIGN), YES(CKA_VERIFY)), &hmac));

    OK(p11->C_EncryptInit(session, MECHANISM_WITH(CKM_RSA_PKCS_OAEP, oaep), rsa.public_key));
    OK(p11->C_Encrypt(session, message, 32, rsa_ciphertext, &(CK_ULONG){sizeof rsa_ciphertext}));
    OK(p11->C_EncryptInit(session, MECHANISM_WITH(CKM_AES_GCM, opening), aes));
    OK(p11->C_Encrypt(session, message, 32, gcm_ciphertext, &(CK_ULONG){sizeof gcm_ciphertext}));
    return (int)test_take_failures();
}

static int open_session(void **state) {
    (void)state;
    session = test_session_open();
    return 0;
}

static int close_session(void **state) {
    (void)state;
    test_case("");
    OK(p11->C_CloseSession(session));
    return (int)test_take_failures();
}

#define SESSION_TEST(name) cmocka_unit_test_setup_teardown(name, open_session, close_session)

int main(void) {
    test_module_load();
    const struct CMUnitTest tests[] = {
        SESSION_TEST(a_length_query_and_a_short_buffer_leave_the_operation_active),
        SESSION_TEST(input_that_came_with_a_length_query_is_not_counted),
        SESSION_TEST(input_and_output_may_share_a_buffer),
        SESSION_TEST(a_null_argument_ends_the_operation),
        SESSION_TEST(a_call_for_all_at_once_cannot_finish_what_came_in_parts),
        SESSION_TEST(an_operation_belongs_to_its_kind_and_its_session),
        SESSION_TEST(every_outcome_ends_a_verification),
        SESSION_TEST(a_mechanism_must_suit_the_function_and_the_key),
        SESSION_TEST(wrong_parameters_are_refused),
        SESSION_TEST(input_of_the_wrong_length_or_content_ends_the_operation),
    };
    return cmocka_run_group_tests(tests, make_keys, test_module_teardown);
}
