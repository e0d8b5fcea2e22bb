// templates: CMocka tests of how PKCS#11 2.40 has attributes read (section 5.7) and bad templates refused (4.1).
// The token must be empty at first.
#include "tests/programs/pkcs11/host.h"

static CK_SESSION_HANDLE session;
static CK_OBJECT_HANDLE made, other;

#define SECRET(type) YES(CKA_TOKEN), NUMBER(CKA_CLASS, CKO_SECRET_KEY), NUMBER(CKA_KEY_TYPE, type)
#define AES SECRET(CKK_AES), BYTES(CKA_VALUE, SECRET_32)
#define EC(class) YES(CKA_TOKEN), NUMBER(CKA_CLASS, class), NUMBER(CKA_KEY_TYPE, CKK_EC), BYTES(CKA_EC_PARAMS, P256)
#define CERTIFICATE YES(CKA_TOKEN), NUMBER(CKA_CLASS, CKO_CERTIFICATE), NUMBER(CKA_CERTIFICATE_TYPE, CKC_X_509)
#define SECP256K1 "\x06\x05\x2b\x81\x04\x00\x0a"

static int start(void **state) {
    (void)state;
    session = test_module_start();
    return 0;
}

static CK_ULONG count_objects(CK_ATTRIBUTE *template, CK_ULONG attributes) {
    CK_OBJECT_HANDLE handles[64];
    CK_ULONG found = 0;
    OK(p11->C_FindObjectsInit(session, template, attributes));
    OK(p11->C_FindObjects(session, handles, KM_COUNT(handles), &found));
    OK(p11->C_FindObjectsFinal(session));
    return found;
}

TEST(a_bad_template_creates_nothing) {
#define CREATE(...) p11->C_CreateObject(session, TEMPLATE(__VA_ARGS__), &made)
    static CK_BYTE large[(32 << 10) + 1];
    EXPECT(p11->C_CreateObject(session, NULL, 0, &made), CKR_TEMPLATE_INCOMPLETE, CKR_ARGUMENTS_BAD);
    EXPECT(CREATE(NUMBER(CKA_KEY_TYPE, CKK_AES), BYTES(CKA_VALUE, SECRET_32)), CKR_TEMPLATE_INCOMPLETE);
    EXPECT(CREATE(NUMBER(CKA_CLASS, CKO_SECRET_KEY), BYTES(CKA_VALUE, SECRET_32)), CKR_TEMPLATE_INCOMPLETE);
    EXPECT(CREATE(SECRET(CKK_AES)), CKR_TEMPLATE_INCOMPLETE);
    EXPECT(CREATE(EC(CKO_PRIVATE_KEY)), CKR_TEMPLATE_INCOMPLETE);
    EXPECT(CREATE(EC(CKO_PUBLIC_KEY)), CKR_TEMPLATE_INCOMPLETE);
    EXPECT(CREATE(CERTIFICATE), CKR_TEMPLATE_INCOMPLETE);

    EXPECT(CREATE(AES, NUMBER(UNKNOWN_TYPE, 1)), CKR_ATTRIBUTE_TYPE_INVALID);
    EXPECT(CREATE(AES, YES(CKA_LOCAL)), CKR_ATTRIBUTE_READ_ONLY);
    EXPECT(CREATE(AES, YES(CKA_NEVER_EXTRACTABLE)), CKR_ATTRIBUTE_READ_ONLY);
    EXPECT(CREATE(AES, BYTES(CKA_MODULUS, SECRET_32)), CKR_TEMPLATE_INCONSISTENT, CKR_ATTRIBUTE_TYPE_INVALID);
    EXPECT(CREATE(AES, BYTES(CKA_LABEL, "one"), BYTES(CKA_LABEL, "two")), CKR_TEMPLATE_INCONSISTENT);

#define INVALID(...) EXPECT(CREATE(__VA_ARGS__), CKR_ATTRIBUTE_VALUE_INVALID)
    INVALID(NUMBER(CKA_CLASS, UNKNOWN_TYPE));
    INVALID(BYTES(CKA_CLASS, "\4"), NUMBER(CKA_KEY_TYPE, CKK_AES), BYTES(CKA_VALUE, SECRET_32));
    INVALID(SECRET(CKK_DES3), BYTES(CKA_VALUE, "twenty-four bytes of key"));
    INVALID(SECRET(CKK_AES), BYTES(CKA_VALUE, "short"));
    INVALID(AES, NUMBER(CKA_ENCRYPT, 1));
    INVALID(AES, {CKA_ENCRYPT, NULL, 0});
    INVALID(AES, {CKA_ID, large, 256});
    INVALID(AES, BYTES(CKA_LABEL, "not UTF-8: \xff"));
    INVALID(EC(CKO_PRIVATE_KEY), {CKA_VALUE, large, 32});
    INVALID(EC(CKO_PUBLIC_KEY), BYTES(CKA_EC_POINT, "\x04\x41\x04" SECRET_32 SECRET_32));
    INVALID(CERTIFICATE, BYTES(CKA_SUBJECT, "\x30\x00"), BYTES(CKA_VALUE, "not DER"));
    INVALID(CERTIFICATE, BYTES(CKA_SUBJECT, "\x30\x00"), {CKA_VALUE, large, sizeof large});
    EXPECT(CREATE(AES, {CKA_LABEL, NULL, 4}), CKR_ATTRIBUTE_VALUE_INVALID, CKR_ARGUMENTS_BAD);
    CHECK(count_objects(NULL, 0) == 0);
}

TEST(a_bad_template_generates_nothing) {
#define KEY(type, ...) p11->C_GenerateKey(session, MECHANISM(type), TEMPLATE(YES(CKA_TOKEN), __VA_ARGS__), &made)
#define PAIR(type, ...)                                                                                               \
    p11->C_GenerateKeyPair(session, MECHANISM(type), TEMPLATE(YES(CKA_TOKEN), __VA_ARGS__), TEMPLATE(YES(CKA_TOKEN)), \
                           &made, &other)
#define WRONG_SIZE(call) EXPECT(call, CKR_ATTRIBUTE_VALUE_INVALID, CKR_KEY_SIZE_RANGE)
    EXPECT(KEY(CKM_EC_KEY_PAIR_GEN, NUMBER(CKA_VALUE_LEN, 32)), CKR_MECHANISM_INVALID);
    EXPECT(KEY(CKM_AES_KEY_GEN, YES(CKA_ENCRYPT)), CKR_TEMPLATE_INCOMPLETE);
    EXPECT(KEY(CKM_AES_KEY_GEN, NUMBER(CKA_VALUE_LEN, 32), NUMBER(CKA_KEY_TYPE, CKK_RSA)), CKR_TEMPLATE_INCONSISTENT);
    EXPECT(KEY(CKM_AES_KEY_GEN, NUMBER(CKA_VALUE_LEN, 32), NUMBER(CKA_CLASS, CKO_DATA)), CKR_TEMPLATE_INCONSISTENT);
    EXPECT(KEY(CKM_AES_KEY_GEN, NUMBER(CKA_VALUE_LEN, 32), BYTES(CKA_VALUE, SECRET_32)), CKR_TEMPLATE_INCONSISTENT,
           CKR_ATTRIBUTE_READ_ONLY);
    WRONG_SIZE(KEY(CKM_AES_KEY_GEN, NUMBER(CKA_VALUE_LEN, 17)));
    WRONG_SIZE(KEY(CKM_AES_KEY_GEN, NUMBER(CKA_VALUE_LEN, (1UL << 32) + 32)));
    WRONG_SIZE(KEY(CKM_AES_KEY_GEN, NUMBER(CKA_VALUE_LEN, (1UL << 61) + 32)));
    WRONG_SIZE(KEY(CKM_GENERIC_SECRET_KEY_GEN, NUMBER(CKA_VALUE_LEN, 31)));
    WRONG_SIZE(KEY(CKM_GENERIC_SECRET_KEY_GEN, NUMBER(CKA_VALUE_LEN, 513)));

    EXPECT(PAIR(CKM_AES_KEY_GEN, BYTES(CKA_EC_PARAMS, P256)), CKR_MECHANISM_INVALID);
    EXPECT(PAIR(CKM_EC_KEY_PAIR_GEN, YES(CKA_VERIFY)), CKR_TEMPLATE_INCOMPLETE);
    EXPECT(PAIR(CKM_RSA_PKCS_KEY_PAIR_GEN, YES(CKA_VERIFY)), CKR_TEMPLATE_INCOMPLETE);
    EXPECT(PAIR(CKM_EC_KEY_PAIR_GEN, BYTES(CKA_EC_PARAMS, P256), NUMBER(CKA_KEY_TYPE, CKK_RSA)),
           CKR_TEMPLATE_INCONSISTENT);
    EXPECT(PAIR(CKM_EC_KEY_PAIR_GEN, BYTES(CKA_EC_PARAMS, P256), NUMBER(CKA_CLASS, CKO_PRIVATE_KEY)),
           CKR_TEMPLATE_INCONSISTENT);
    EXPECT(PAIR(CKM_EC_KEY_PAIR_GEN, BYTES(CKA_EC_PARAMS, SECP256K1)), CKR_CURVE_NOT_SUPPORTED);
    EXPECT(PAIR(CKM_EC_KEY_PAIR_GEN, BYTES(CKA_EC_PARAMS, "\x06\x7f")), CKR_CURVE_NOT_SUPPORTED,
           CKR_DOMAIN_PARAMS_INVALID, CKR_ATTRIBUTE_VALUE_INVALID);
    WRONG_SIZE(PAIR(CKM_RSA_PKCS_KEY_PAIR_GEN, NUMBER(CKA_MODULUS_BITS, 1024)));
    WRONG_SIZE(PAIR(CKM_RSA_PKCS_KEY_PAIR_GEN, NUMBER(CKA_MODULUS_BITS, (1UL << 32) + 2048)));
    EXPECT(PAIR(CKM_RSA_PKCS_KEY_PAIR_GEN, NUMBER(CKA_MODULUS_BITS, 2048), BYTES(CKA_PUBLIC_EXPONENT, "\3")),
           CKR_ATTRIBUTE_VALUE_INVALID);
    CHECK(count_objects(NULL, 0) == 0);
}

TEST(a_template_has_a_limit) {
    CK_ATTRIBUTE many[257], one = YES(CKA_TOKEN);
    for (size_t i = 0; i < KM_COUNT(many); i++)
        many[i] = one;
    CHECK(count_objects(many, 256) == 0);
    EXPECT(p11->C_FindObjectsInit(session, many, 257), CKR_ARGUMENTS_BAD);
    EXPECT(p11->C_CreateObject(session, many, 257, &made), CKR_ARGUMENTS_BAD);
}

TEST(one_attribute_that_cannot_be_read_does_not_stop_the_others) {
    OK(CREATE(AES, BYTES(CKA_LABEL, "label"), YES(CKA_SENSITIVE)));
    char label[5], too_short[4], secret[32] = {0};
    const struct {
        CK_ATTRIBUTE attribute;
        CK_RV code;
    } cases[] = {
        {{CKA_VALUE, secret, sizeof secret}, CKR_ATTRIBUTE_SENSITIVE},
        {{CKA_VALUE, NULL, 0}, CKR_ATTRIBUTE_SENSITIVE},
        {{UNKNOWN_TYPE, secret, sizeof secret}, CKR_ATTRIBUTE_TYPE_INVALID},
        {{CKA_MODULUS, NULL, 0}, CKR_ATTRIBUTE_TYPE_INVALID},
        {{CKA_LABEL, too_short, sizeof too_short}, CKR_BUFFER_TOO_SMALL},
        {{CKA_CLASS, too_short, sizeof too_short}, CKR_BUFFER_TOO_SMALL},
        {{CKA_TOKEN, too_short, 0}, CKR_BUFFER_TOO_SMALL},
    };
    for (size_t i = 0; i < KM_COUNT(cases); i++) {
        CK_ATTRIBUTE template[] = {{CKA_LABEL, NULL, 99}, cases[i].attribute, {CKA_LABEL, label, sizeof label}};
        memset(label, 0, sizeof label);
        EXPECT(p11->C_GetAttributeValue(session, made, template, 3), cases[i].code);
        CHECK(template[0].ulValueLen == 5 && template[1].ulValueLen == CK_UNAVAILABLE_INFORMATION);
        CHECK(template[2].ulValueLen == 5 && memcmp(label, "label", 5) == 0);
    }
    CHECK(secret[0] == 0);
}

TEST(a_change_that_is_refused_changes_nothing) {
#define SET(object, ...) p11->C_SetAttributeValue(session, object, TEMPLATE(BYTES(CKA_LABEL, "changed"), __VA_ARGS__))
    test_pair pair = test_pair_generate(session);
    OK(CREATE(AES, YES(CKA_SENSITIVE), NO(CKA_EXTRACTABLE)));
    EXPECT(SET(made, NUMBER(CKA_CLASS, CKO_DATA)), CKR_ATTRIBUTE_READ_ONLY);
    EXPECT(SET(made, NUMBER(CKA_KEY_TYPE, CKK_GENERIC_SECRET)), CKR_ATTRIBUTE_READ_ONLY);
    EXPECT(SET(made, BYTES(CKA_VALUE, SECRET_32)), CKR_ATTRIBUTE_READ_ONLY);
    EXPECT(SET(made, NO(CKA_SENSITIVE)), CKR_ATTRIBUTE_READ_ONLY);
    EXPECT(SET(made, YES(CKA_EXTRACTABLE)), CKR_ATTRIBUTE_READ_ONLY);
    EXPECT(SET(made, NO(CKA_TOKEN)), CKR_ATTRIBUTE_READ_ONLY);
    EXPECT(SET(pair.public_key, BYTES(CKA_EC_PARAMS, SECP256K1)), CKR_ATTRIBUTE_READ_ONLY);
    EXPECT(SET(pair.private_key, NUMBER(UNKNOWN_TYPE, 1)), CKR_ATTRIBUTE_TYPE_INVALID);
    EXPECT(SET(pair.private_key, NUMBER(CKA_SIGN, 0)), CKR_ATTRIBUTE_VALUE_INVALID);

    OK(CREATE(AES, NO(CKA_MODIFIABLE)));
    EXPECT(SET(made, NO(CKA_ENCRYPT)), CKR_ACTION_PROHIBITED);

    OK(p11->C_GenerateKey(session, MECHANISM(CKM_AES_KEY_GEN),
                          TEMPLATE(NUMBER(CKA_VALUE_LEN, 16), YES(CKA_SENSITIVE), NO(CKA_EXTRACTABLE)), &made));
#define COPY(...) \
    p11->C_CopyObject(session, made, TEMPLATE(YES(CKA_TOKEN), BYTES(CKA_LABEL, "changed"), __VA_ARGS__), &other)
    EXPECT(COPY(NO(CKA_SENSITIVE)), CKR_ATTRIBUTE_READ_ONLY, CKR_TEMPLATE_INCONSISTENT);
    EXPECT(COPY(YES(CKA_EXTRACTABLE)), CKR_ATTRIBUTE_READ_ONLY, CKR_TEMPLATE_INCONSISTENT);
    EXPECT(COPY(NUMBER(UNKNOWN_TYPE, 1)), CKR_ATTRIBUTE_TYPE_INVALID);
    CHECK(count_objects(TEMPLATE(BYTES(CKA_LABEL, "changed"))) == 0);
}

TEST(a_search_matches_whole_values_and_never_a_secret) {
    OK(CREATE(AES, BYTES(CKA_LABEL, "wanted"), YES(CKA_SENSITIVE)));
    CHECK(count_objects(TEMPLATE(BYTES(CKA_LABEL, "wanted"))) == 1);
    CHECK(count_objects(TEMPLATE(BYTES(CKA_LABEL, "want"))) == 0);
    CHECK(count_objects(TEMPLATE(BYTES(CKA_LABEL, "wanted\0"))) == 0);
    CHECK(count_objects(TEMPLATE(BYTES(CKA_LABEL, "\xff*"))) == 0);
    CHECK(count_objects(TEMPLATE(BYTES(CKA_LABEL, "wanted"), NUMBER(UNKNOWN_TYPE, 1))) == 0);
    CHECK(count_objects(TEMPLATE(BYTES(CKA_LABEL, "wanted"), NUMBER(CKA_CLASS, CKO_VENDOR_DEFINED + 1))) == 0);
    CHECK(count_objects(TEMPLATE(BYTES(CKA_LABEL, "wanted"), BYTES(CKA_VALUE, SECRET_32))) == 0);
    EXPECT(p11->C_FindObjectsInit(session, TEMPLATE({CKA_LABEL, NULL, 4})), CKR_ATTRIBUTE_VALUE_INVALID,
           CKR_ARGUMENTS_BAD);
}

TEST(a_search_gives_its_handles_in_portions_of_any_size) {
    test_pair_generate(session);
    CK_ULONG all = count_objects(NULL, 0), found = 99;
    OK(p11->C_FindObjectsInit(session, NULL, 0));
    OK(p11->C_FindObjects(session, &made, 0, &found));
    CHECK(all >= 2 && found == 0);
    for (CK_ULONG i = 0; i < all + 2; i++) {
        other = made;
        OK(p11->C_FindObjects(session, &made, 1, &found));
        CHECK(i < all ? found == 1 && (i == 0 || made != other) : found == 0);
    }
}

int main(void) {
    test_module_load();
    const struct CMUnitTest tests[] = {
        MODULE_TEST(a_bad_template_creates_nothing, start),
        MODULE_TEST(a_bad_template_generates_nothing, start),
        MODULE_TEST(a_template_has_a_limit, start),
        MODULE_TEST(one_attribute_that_cannot_be_read_does_not_stop_the_others, start),
        MODULE_TEST(a_change_that_is_refused_changes_nothing, start),
        MODULE_TEST(a_search_matches_whole_values_and_never_a_secret, start),
        MODULE_TEST(a_search_gives_its_handles_in_portions_of_any_size, start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
