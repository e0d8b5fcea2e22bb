// The check's dealings with the token as a whole: opening it, its root key, and leaving it as it was.
#include <stdlib.h>

#include "client/kmsctl/offline/hsm_check/hsm_check.h"
#include "worker/backends/pkcs11/versions.h"

// Far more than one check makes, even if every call fails and leaves its key.
enum { MAX_OWN_OBJECTS = 128 };

km_status km_hsm_check_open(km_hsm_check *check) {
    KM_TRY(km_local_worker_open(check->uri, &check->worker));
    check->label = km_p11_cluster_label(km_keyring_cluster_id(check->worker.keyring));
    return KM_SUCCESS;
}

void km_hsm_check_free(km_hsm_check *check) {
    km_local_worker_free(&check->worker);
    km_buffer_free(&check->label);
}

// The operator's URI may name the real root key, which the check must not touch.
static KM_RESULT name_root_key(km_hsm_check *check, km_buffer *out) {
    __attribute__((cleanup(km_p11_uri_free))) P11KitUri *uri = NULL;
    KM_TRY(km_p11_uri_parse(check->uri, &uri));
    p11_kit_uri_clear_attributes(uri);
    CK_ATTRIBUTE label = KM_P11_BYTES(CKA_LABEL, check->label);
    char *text = NULL;
    if (p11_kit_uri_set_attribute(uri, &label) != P11_KIT_URI_OK ||
        p11_kit_uri_format(uri, P11_KIT_URI_FOR_ANY, &text) != P11_KIT_URI_OK)
        return km_fail(KM_INTERNAL, "cannot write the URI of a root key");
    km_buffer_append_text(out, text);
    free(text);
    return KM_SUCCESS;
}

km_status km_hsm_check_root_key(km_hsm_check *check) {
    KM_AUTO(km_buffer) uri = {0};
    KM_TRY(name_root_key(check, &uri));
    KM_AUTO_PTR(km_root_key) root = NULL;
    KM_TRY(km_root_key_create(km_buffer_text(&uri), &root));

    static const uint8_t wrapping_key[KM_AEAD_KEY_BYTES];
    km_span id = km_keyring_cluster_id(check->worker.keyring);
    KM_AUTO(km_buffer) sealed = {0};
    KM_AUTO(km_buffer) opened = {0};
    KM_TRY(km_root_key_seal(root, id, id, KM_SPAN(wrapping_key), &sealed));
    return km_root_key_unseal(root, id, id, km_buffer_span(&sealed), &opened);
}

static KM_RESULT destroy_if_ours(km_p11_session *session, CK_OBJECT_HANDLE object, km_span label) {
    // A module that ignored the search's template would otherwise lose all its keys.
    KM_AUTO(km_buffer) found = {0};
    KM_TRY(km_p11_read(session, object, CKA_LABEL, &found));
    return km_span_equal(km_buffer_span(&found), label) ? KM_P11(session, C_DestroyObject, object) : KM_SUCCESS;
}

static KM_RESULT clean_up_step(km_p11_session *session, void *argument) {
    km_span label = km_buffer_span(&((const km_hsm_check *)argument)->label);
    CK_ATTRIBUTE ours = KM_P11_BYTES(CKA_LABEL, label);
    CK_OBJECT_HANDLE objects[MAX_OWN_OBJECTS];
    size_t count = KM_COUNT(objects);
    KM_TRY(km_p11_check_login(session));
    KM_TRY(km_p11_find(session, &ours, 1, objects, &count));

    km_status status = KM_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        km_status destroyed = destroy_if_ours(session, objects[i], label);
        if (destroyed.code != KM_OK)
            status = destroyed;
    }
    return status;
}

km_status km_hsm_check_clean_up(km_hsm_check *check) {
    KM_AUTO(km_p11_token) token = {0};
    KM_TRY(km_p11_token_open(check->uri, &token));
    KM_AUTO(km_p11_session) session = {.token = &token};
    return km_p11_run(&session, clean_up_step, check);
}
