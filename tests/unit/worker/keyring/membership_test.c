// Root key files, the keyring, and what a worker makes of a Welcome.
#include "worker/keyring/membership.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/system/file.h"
#include "tests/support/unit.h"
#include "tests/support/worker_rig.h"
#include "worker/keyring/cluster_key.h"

// Made from docs/formats/wrap.md with Python's cryptography package.
#define GOLDEN_ID "fdc809288cd29828c08fe4fe600d4579"
#define GOLDEN_KEY "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
#define GOLDEN_FILE "keymill-root-key:v1:" GOLDEN_ID ":" GOLDEN_KEY
#define GOLDEN_SEAL                                                                                                  \
    "017477656c7665206279746573ddf7828e1433d4cc3fdf162bf7809d3182b5784adbf496fb1c7391e8ea36b63b5375aed2b5fd00340ae2" \
    "ba2402104013"

typedef struct {
    char folder[32];
    const char *path, *other_path;
    worker_rig rig;
    km_root_key *root;
    uint8_t wrapping_id[KM_ID_BYTES];
    km_membership *member;
} fixture;

static int set_up(void **state) {
    fixture *f = *state = KM_NEW(fixture);
    worker_rig_open(&f->rig, &km_software_backend, KM_MIB(1));
    snprintf(f->folder, sizeof f->folder, "/tmp/keymill-XXXXXX");
    assert_non_null(mkdtemp(f->folder));
    f->path = km_arena_printf(&f->rig.arena, "%s/root.key", f->folder);
    f->other_path = km_arena_printf(&f->rig.arena, "%s/other.key", f->folder);
    assert_ok(km_root_key_create(f->path, &f->root));
    assert_ok(km_keyring_add_new(f->rig.keyring, f->wrapping_id));
    assert_ok(km_membership_open((const char *const[]){f->path, NULL}, &f->member));
    return 0;
}

static int tear_down(void **state) {
    fixture *f = *state;
    unlink(f->path);
    unlink(f->other_path);
    assert_int_equal(rmdir(f->folder), 0);
    km_membership_free(&f->member);
    km_root_key_free(&f->root);
    worker_rig_free(&f->rig);
    free(f);
    return 0;
}

static KM_RESULT open_text(fixture *f, const char *text, km_root_key **out) {
    assert_ok(km_file_write(f->other_path, km_span_of(text), 0600, true));
    km_root_key_free(out);
    return km_root_key_open(f->other_path, out);
}

static Pb__Welcome *make_welcome(fixture *f, km_root_key *root) {
    km_arena *arena = &f->rig.arena;
    KM_AUTO(km_buffer) sealed = {0};
    assert_ok(km_keyring_seal(f->rig.keyring, root, KM_SPAN(f->wrapping_id), &sealed));
    Pb__SealedWrappingKey *row = km_pb_new(arena, &pb__sealed_wrapping_key__descriptor);
    row->id = km_pb_bytes(KM_SPAN(f->wrapping_id));
    row->root_key_id = km_pb_bytes(km_root_key_id(root));
    row->sealed = km_pb_bytes(km_arena_copy(arena, km_buffer_span(&sealed)));
    Pb__Welcome *welcome = km_pb_new(arena, &pb__welcome__descriptor);
    welcome->cluster_id = km_pb_bytes(km_span_of(RIG_CLUSTER_ID));
    welcome->n_wrapping_keys = 1;
    welcome->wrapping_keys = KM_ARENA_NEW(arena, Pb__SealedWrappingKey *, 1);
    welcome->wrapping_keys[0] = row;
    welcome->current_wrapping_key_id = row->id;
    assert_ok(km_cluster_key_create(f->rig.keyring, KM_ROW_MAC_KEY, arena, &welcome->row_mac_key, NULL));
    assert_ok(km_cluster_key_create(f->rig.keyring, KM_AUDIT_KEY, arena, &welcome->audit_key, NULL));
    return welcome;
}

static KM_RESULT accept_welcome(fixture *f, const Pb__Welcome *welcome) {
    Pb__Ready ready = PB__READY__INIT;
    return km_membership_accept(f->member, welcome, &f->rig.arena, &ready);
}

static void the_golden_file_unseals_the_golden_seal_however_it_was_saved(void **state) {
    fixture *f = *state;
    const char *const texts[] = {GOLDEN_FILE, GOLDEN_FILE "\n", "\xEF\xBB\xBF" GOLDEN_FILE " \r\n\r\n"};
    for (size_t i = 0; i < KM_COUNT(texts); i++) {
        KM_AUTO_PTR(km_root_key) root = NULL;
        KM_AUTO(km_buffer) key = {0};
        assert_ok(open_text(f, texts[i], &root));
        assert_span_equal(km_root_key_id(root), rig_hex(&f->rig.arena, GOLDEN_ID));
        km_span sealed = rig_hex(&f->rig.arena, GOLDEN_SEAL), cluster = km_span_of("cluster-id-00001");
        km_span id = km_span_of("wrapping-id-0001");
        assert_fails(km_root_key_unseal(root, id, id, sealed, &key), KM_DATA_LOSS, "wrong root key");
        assert_fails(km_root_key_unseal(root, cluster, cluster, sealed, &key), KM_DATA_LOSS, "wrong root key");
        assert_ok(km_root_key_unseal(root, cluster, id, sealed, &key));
        assert_true(km_span_is(km_buffer_span(&key), "wrapping key of thirty-two bytes"));
    }
}

static void a_file_that_is_no_sound_root_key_is_named_for_what_it_is(void **state) {
    fixture *f = *state;
    KM_AUTO_PTR(km_root_key) root = NULL;
    assert_fails(km_root_key_open(f->other_path, &root), KM_NOT_FOUND, "other.key");
    assert_fails(open_text(f, GOLDEN_KEY, &root), KM_INVALID, "not a root key file");
    assert_fails(open_text(f, "keymill-root-key:v2:00", &root), KM_INVALID, "newer Keymill");
    assert_fails(open_text(f, GOLDEN_FILE "00", &root), KM_INVALID, "damaged");
    char typed[] = GOLDEN_FILE;
    typed[sizeof typed - 2] = 'e';
    assert_fails(open_text(f, typed, &root), KM_INVALID, "does not match its own id");
}

static void a_root_key_given_as_its_own_path_is_not_repeated(void **state) {
    fixture *f = *state;
    KM_AUTO_PTR(km_root_key) root = NULL;
    const km_status refusals[] = {
        km_root_key_open(GOLDEN_FILE, &root),
        km_root_key_create(km_arena_printf(&f->rig.arena, "%s/" GOLDEN_FILE, f->folder), &root)};
    for (size_t i = 0; i < KM_COUNT(refusals); i++) {
        assert_fails(refusals[i], KM_INVALID, "in place of its path");
        assert_null(strstr(refusals[i].message, GOLDEN_KEY));
    }
}

static void a_root_key_is_owner_only_and_never_replaced(void **state) {
    fixture *f = *state;
    struct stat file;
    assert_int_equal(stat(f->path, &file), 0);
    assert_int_equal(file.st_mode & 0777, 0600);
    KM_AUTO_PTR(km_root_key) again = NULL;
    assert_fails(km_root_key_create(f->path, &again), KM_EXISTS, "root.key");
    assert_ok(km_root_key_open(f->path, &again));
    assert_span_equal(km_root_key_id(again), km_root_key_id(f->root));
}

static void a_rewrap_moves_a_version_to_the_current_wrapping_key(void **state) {
    fixture *f = *state;
    Pb__WrappedVersion *version = rig_new_key(&f->rig, "aes256-gcm96");
    KM_AUTO(km_material) before = {0};
    KM_AUTO(km_material) after = {0};
    KM_AUTO(km_buffer) moved = {0};
    assert_ok(km_keyring_unwrap(f->rig.keyring, version, &before));
    assert_ok(km_keyring_add_new(f->rig.keyring, f->wrapping_id));
    assert_ok(km_keyring_rewrap(f->rig.keyring, version, &moved));

    assert_ok(accept_welcome(f, make_welcome(f, f->root))); // With only the new wrapping key.
    km_keyring *keyring = km_membership_keyring(f->member);
    assert_fails(km_keyring_unwrap(keyring, version, &after), KM_UNAVAILABLE, "wrapping key");
    version->wrapped = km_pb_bytes(km_buffer_span(&moved));
    assert_ok(km_keyring_unwrap(keyring, version, &after));
    assert_span_equal(km_buffer_span(&after.key), km_buffer_span(&before.key));
}

static void only_the_row_mac_and_audit_keys_are_handed_over(void **state) {
    fixture *f = *state;
    Pb__Welcome *welcome = make_welcome(f, f->root);
    Pb__Ready ready = PB__READY__INIT;
    KM_AUTO(km_secret) audit = {0};
    assert_ok(km_membership_accept(f->member, welcome, &f->rig.arena, &ready));
    assert_ok(km_cluster_key_unwrap(f->rig.keyring, KM_AUDIT_KEY, welcome->audit_key, &audit));
    assert_span_equal(km_pb_span(ready.audit_key), km_secret_span(&audit));

    Pb__WrappedVersion *wanted[] = {rig_new_key(&f->rig, "aes256-gcm96"), NULL};
    assert_ok(km_cluster_key_create(f->rig.keyring, KM_BACKUP_KEY, &f->rig.arena, &wanted[1], NULL));
    for (size_t i = 0; i < KM_COUNT(wanted); i++) {
        welcome->audit_key = wanted[i];
        assert_fails(accept_welcome(f, welcome), KM_INVALID, "another key stands in its place");
        wanted[i]->type = KM_AUDIT_KEY;
        assert_fails(accept_welcome(f, welcome), KM_DATA_LOSS, "does not unwrap");
    }
}

static void a_worker_joins_one_cluster_and_only_with_its_root_key(void **state) {
    fixture *f = *state;
    KM_AUTO_PTR(km_root_key) other = NULL;
    assert_ok(km_root_key_create(f->other_path, &other));
    assert_fails(accept_welcome(f, make_welcome(f, other)), KM_DATA_LOSS, "wrong root key");
    assert_null(km_membership_keyring(f->member));
    Pb__Welcome *welcome = make_welcome(f, f->root);
    assert_ok(accept_welcome(f, welcome));
    welcome->cluster_id = km_pb_bytes(km_span_of("cluster-id-00002"));
    assert_fails(accept_welcome(f, welcome), KM_PRECONDITION, "another cluster");
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(the_golden_file_unseals_the_golden_seal_however_it_was_saved),
        WITH_FIXTURE(a_file_that_is_no_sound_root_key_is_named_for_what_it_is),
        WITH_FIXTURE(a_root_key_given_as_its_own_path_is_not_repeated),
        WITH_FIXTURE(a_root_key_is_owner_only_and_never_replaced),
        WITH_FIXTURE(a_rewrap_moves_a_version_to_the_current_wrapping_key),
        WITH_FIXTURE(only_the_row_mac_and_audit_keys_are_handed_over),
        WITH_FIXTURE(a_worker_joins_one_cluster_and_only_with_its_root_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
