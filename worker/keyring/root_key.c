#include "worker/keyring/root_key.h"

#include <openssl/crypto.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "common/crypto/aead.h"
#include "worker/keyring/root_key_holder.h"

// The second format is only for a token that makes no 12-byte nonces. Release 1.0.0 could not use such a token at all.
enum { SEAL_FORMAT = 1, LONG_NONCE_SEAL_FORMAT = 2, LONG_NONCE_BYTES = 16 };

struct km_root_key {
    const km_root_key_holder *holder;
    void *held;
    uint8_t id[KM_ID_BYTES];
    atomic_uint references; // Any thread may retain or free one. Whoever frees the last one closes the key.
};

static const km_root_key_holder *holder_of(const char *location) {
    return km_root_key_is_in_token(location) ? &km_root_key_token : &km_root_key_file;
}

km_status km_root_key_create(const char *location, km_root_key **out) {
    KM_TRY(holder_of(location)->create(location));
    // Reading it back proves that what will be used from now on is what was stored.
    return km_root_key_open(location, out);
}

km_status km_root_key_open(const char *location, km_root_key **out) {
    km_root_key root = {.holder = holder_of(location), .references = 1};
    KM_TRY(root.holder->open(location, root.id, &root.held));
    *out = KM_NEW(km_root_key);
    **out = root;
    return KM_SUCCESS;
}

km_status km_root_key_from_bytes(km_span key, km_root_key **out) {
    km_root_key root = {.holder = &km_root_key_file, .references = 1};
    KM_TRY(km_root_key_file_hold(key, root.id, &root.held));
    *out = KM_NEW(km_root_key);
    **out = root;
    return KM_SUCCESS;
}

km_root_key *km_root_key_retain(km_root_key *root) {
    atomic_fetch_add(&root->references, 1);
    return root;
}

void km_root_key_free(km_root_key **root) {
    if (*root && atomic_fetch_sub(&(*root)->references, 1) == 1) {
        (*root)->holder->close((*root)->held);
        free(*root);
    }
    *root = NULL;
}

const char *km_root_key_kind(const km_root_key *root) {
    return root->holder == &km_root_key_token ? "pkcs11" : "file";
}

km_status km_root_key_insecure_bytes(const km_root_key *root, km_span *out) {
    if (root->holder != &km_root_key_file)
        return km_fail(KM_INVALID, "a root key in a PKCS#11 token never leaves it; add a recovery key with --shares");
    *out = (km_span){root->held, KM_AEAD_KEY_BYTES};
    return KM_SUCCESS;
}

km_span km_root_key_id(const km_root_key *root) {
    return KM_SPAN(root->id);
}

static km_buffer binding_of(const km_root_key *root, uint8_t format, km_span cluster_id, km_span wrapping_key_id) {
    km_buffer binding = {0};
    km_buffer_append_sized(&binding, km_span_of("keymill wrapping key"));
    km_buffer_append_u32(&binding, format);
    km_buffer_append_sized(&binding, cluster_id);
    km_buffer_append_sized(&binding, wrapping_key_id);
    km_buffer_append_sized(&binding, KM_SPAN(root->id));
    return binding;
}

km_status km_root_key_seal(km_root_key *root, km_span cluster_id, km_span wrapping_key_id, km_span wrapping_key,
                           km_buffer *out) {
    size_t nonce_bytes = KM_AEAD_NONCE_BYTES;
    if (root->holder->nonce_bytes)
        KM_TRY(root->holder->nonce_bytes(root->held, &nonce_bytes));
    uint8_t format = nonce_bytes == LONG_NONCE_BYTES ? LONG_NONCE_SEAL_FORMAT : SEAL_FORMAT;
    KM_AUTO(km_buffer) binding = binding_of(root, format, cluster_id, wrapping_key_id);
    KM_AUTO(km_buffer) sealed = {0};
    KM_TRY(root->holder->seal(root->held, km_buffer_span(&binding), wrapping_key, &sealed));

    // A token may seal what it cannot unseal, and a rewrap is about to make this seal the only way to every key.
    KM_AUTO(km_buffer) opened = {0};
    km_status status =
        root->holder->unseal(root->held, nonce_bytes, km_buffer_span(&binding), km_buffer_span(&sealed), &opened);
    if (status.code != KM_INVALID)
        KM_TRY(status);
    if (status.code != KM_OK || opened.len != wrapping_key.len ||
        CRYPTO_memcmp(opened.data, wrapping_key.data, opened.len) != 0)
        return km_fail(KM_PRECONDITION, "the root key does not unseal what it has just sealed; use another root key");

    km_buffer_append_byte(out, format);
    km_buffer_append(out, km_buffer_span(&sealed));
    return KM_SUCCESS;
}

km_status km_root_key_unseal(km_root_key *root, km_span cluster_id, km_span wrapping_key_id, km_span sealed,
                             km_buffer *out) {
    uint8_t format = sealed.len > 0 ? sealed.data[0] : 0;
    if (format != SEAL_FORMAT && format != LONG_NONCE_SEAL_FORMAT)
        return km_fail(KM_DATA_LOSS, "a sealed wrapping key is damaged, or from a newer Keymill");
    size_t nonce_bytes = format == SEAL_FORMAT ? KM_AEAD_NONCE_BYTES : LONG_NONCE_BYTES;
    KM_AUTO(km_buffer) binding = binding_of(root, format, cluster_id, wrapping_key_id);
    km_status status =
        root->holder->unseal(root->held, nonce_bytes, km_buffer_span(&binding), km_span_from(sealed, 1), out);
    if (status.code == KM_INVALID)
        return km_fail(KM_DATA_LOSS, "the root key does not unseal a wrapping key: it is the wrong root key for this "
                                     "cluster, or the wrapping key's row was changed");
    return status;
}
