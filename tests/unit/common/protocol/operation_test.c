#include "common/protocol/operation.h"

#include "common/crypto/key_type.h"
#include "common/formats/protobuf.h"
#include "common/protocol/method.h"
#include "tests/support/unit.h"

// The pipeline and the worker rely on these without checking them. Without the first, an operation could use a key
// that no policy has granted.
static void check_row(const km_method *method) {
    const km_operation *row = &method->operation;
    bool takes_key = row->key_use != 0;
    assert_int_equal(method->scope == KM_SCOPE_KEY, takes_key);
    assert_int_equal((row->fields & KM_FIELD(KEY)) != 0, takes_key);
    assert_int_equal(row->verb != NULL, takes_key);
    assert_int_equal(row->produces || row->consumes.field, takes_key);

    bool names_version = row->consumes.field == KM_REQUEST_KEY_VERSION || row->fields & KM_FIELD(RAW);
    assert_int_equal((row->fields & KM_FIELD(KEY_VERSION)) != 0,
                     names_version || (row->produces && !km_operation_is_on_objects(row)));
    // Without it, the operation would be a way round an object's usage mask.
    assert_int_equal(row->usage_mask != 0, takes_key);
    // An operation that encrypted without counting could take a version past the limit of random nonces.
    assert_int_equal(row->counts_nonce, row->produces && (row->key_use & (KM_USE_ENCRYPT | KM_USE_OBJECT_ENCRYPT)));
    if (row->consumes.field && row->consumes.field != KM_REQUEST_KEY_VERSION) {
        assert_true(row->consumes.field == KM_REQUEST_INPUT || row->consumes.field == KM_REQUEST_SIGNATURE);
        assert_true(row->fields & 1U << row->consumes.field);
        assert_non_null(row->consumes.name);
    }

    // Without a capability a new operation would be sent to older workers during an upgrade. Every worker has these
    // two.
    bool is_universal = method->id == KM_METHOD_GENERATE_RANDOM || method->id == KM_METHOD_HASH;
    assert_int_equal(row->capability == NULL, is_universal);
}

TEST(every_row_is_consistent) {
    for (uint32_t id = 0; id < KM_METHOD_ID_LIMIT; id++)
        if (km_operation_by_id(id))
            check_row(km_method_by_id(id));
}

// Workers of release 1.0.0 announce these names.
TEST(released_capabilities_keep_their_names) {
    static const char *const released[] = {
        [PB__TASK__TASK_GENERATE] = "generate",
        [PB__TASK__TASK_IMPORT] = "import",
        [PB__TASK__TASK_EXPORT] = "export",
        [KM_METHOD_ENCRYPT] = "encrypt",
        [KM_METHOD_DECRYPT] = "decrypt",
        [KM_METHOD_REWRAP] = "rewrap",
        [KM_METHOD_GENERATE_DATA_KEY] = "datakey",
        [KM_METHOD_SIGN] = "sign",
        [KM_METHOD_VERIFY] = "verify",
        [KM_METHOD_HMAC] = "hmac",
        [KM_METHOD_VERIFY_HMAC] = "hmac.verify",
    };
    for (uint32_t id = 0; id < KM_COUNT(released); id++)
        if (released[id])
            assert_string_equal(km_job_capability(id), released[id]);
}

TEST(other_ids_have_no_capability) {
    static const uint32_t ids[] = {
        0, PB__TASK__TASK_DESTROY, KM_METHOD_HASH, KM_METHOD_CREATE_KEY, KM_METHOD_ID_LIMIT, UINT32_MAX};
    for (size_t i = 0; i < KM_COUNT(ids); i++)
        assert_null(km_job_capability(ids[i]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_row_is_consistent),
        cmocka_unit_test(released_capabilities_keep_their_names),
        cmocka_unit_test(other_ids_have_no_capability),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
