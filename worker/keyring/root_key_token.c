// A root key in a PKCS#11 token: an AES-256 key that never leaves it.
#include <stdlib.h>

#include "common/crypto/aead.h"
#include "common/system/process.h"
#include "worker/drivers/pkcs11/aes_gcm.h"
#include "worker/keyring/root_key_holder.h"

typedef struct {
    km_p11_token token;
    pthread_mutex_t lock; // For the session. The key is used only when the wrapping keys change.
    km_p11_session session;
    uint8_t id[KM_ID_BYTES];
} token_key;

typedef struct {
    token_key *root;
    bool sealing;
    size_t nonce_bytes; // For unsealing.
    km_span associated_data, input;
    km_buffer *out;
} cipher_request;

static void token_key_free(token_key **root) {
    if (*root) {
        km_p11_session_free(&(*root)->session);
        km_p11_token_free(&(*root)->token);
        pthread_mutex_destroy(&(*root)->lock);
    }
    free(*root);
    *root = NULL;
}

static KM_RESULT load(const char *uri, token_key **out) {
    *out = KM_NEW(token_key);
    pthread_mutex_init(&(*out)->lock, NULL);
    (*out)->session.token = &(*out)->token;
    return km_p11_token_open(uri, &(*out)->token);
}

static KM_RESULT create_step(km_p11_session *session, void *argument) {
    token_key *root = argument;
    const CK_ATTRIBUTE *label = p11_kit_uri_get_attribute(root->token.uri, CKA_LABEL);
    CK_OBJECT_HANDLE key = 0;
    km_status found = km_p11_find_named(session, CKO_SECRET_KEY, root->token.uri, &key);
    if (found.code != KM_NOT_FOUND)
        return found.code == KM_OK ? km_fail(KM_EXISTS, "the token already has a key of that name") : found;
    if (!label || p11_kit_uri_get_attribute(root->token.uri, CKA_ID))
        return km_fail(KM_INVALID, "the URI of a new root key needs object=LABEL, and no id=, which Keymill chooses");

    // A key that could seal nothing would only stay behind, and take the label.
    size_t nonce_bytes = 0;
    km_status probed = km_p11_gcm_probe(session, &nonce_bytes);
    if (probed.code == KM_UNSUPPORTED)
        return km_fail(KM_UNSUPPORTED, "the token cannot hold a root key: %s", probed.message);
    KM_TRY(probed);

    km_span mark = km_span_of(KM_P11_ROOT_KEY_MARK);
    km_random(root->id, KM_ID_BYTES);
    memcpy(root->id + KM_ID_BYTES - mark.len, mark.data, mark.len);
    const km_p11_aes_key wanted = {.key_bytes = KM_AEAD_KEY_BYTES,
                                   .id = KM_SPAN(root->id),
                                   .label = {label->pValue, label->ulValueLen},
                                   .stored = true};
    return km_p11_aes_generate(session, &wanted, &key);
}

static KM_RESULT create(const char *uri) {
    KM_AUTO_PTR(token_key) root = NULL;
    KM_TRY(load(uri, &root));
    return km_p11_run(&root->session, create_step, root);
}

static KM_RESULT open_step(km_p11_session *session, void *argument) {
    token_key *root = argument;
    CK_OBJECT_HANDLE key = 0;
    KM_TRY(km_p11_find_named(session, CKO_SECRET_KEY, root->token.uri, &key));
    KM_AUTO(km_buffer) id = {0};
    KM_TRY(km_p11_read(session, key, CKA_ID, &id));
    if (!km_p11_is_root_key_id(km_buffer_span(&id)))
        return km_fail(KM_INVALID, "that key in the token is no root key: a root key's id has 16 bytes and ends in "
                                   "'" KM_P11_ROOT_KEY_MARK "'; give kmsctl an unused label, and it makes one");
    memcpy(root->id, id.data, KM_ID_BYTES);
    return km_p11_aes_check(session, key, KM_AEAD_KEY_BYTES);
}

static KM_RESULT open_key(const char *uri, uint8_t id[KM_ID_BYTES], void **out) {
    KM_AUTO_PTR(token_key) root = NULL;
    KM_TRY(load(uri, &root));
    KM_TRY(km_p11_run(&root->session, open_step, root));
    memcpy(id, root->id, KM_ID_BYTES);
    *out = root;
    root = NULL;
    return KM_SUCCESS;
}

static void close_key(void *held) {
    token_key *root = held;
    token_key_free(&root);
}

static KM_RESULT cipher_step(km_p11_session *session, void *argument) {
    const cipher_request *request = argument;
    km_span id = KM_SPAN(request->root->id);
    CK_OBJECT_HANDLE key = 0;
    KM_TRY(km_p11_find_one(session, CKO_SECRET_KEY, &id, NULL, &key));
    if (request->sealing)
        return km_p11_gcm_seal(session, key, request->associated_data, request->input, request->out);
    return km_p11_gcm_open(session, key, request->nonce_bytes, request->associated_data, request->input, request->out);
}

static KM_RESULT run(token_key *root, KM_RESULT (*step)(km_p11_session *session, void *argument), void *argument) {
    pthread_mutex_lock(&root->lock);
    km_status status = km_p11_run(&root->session, step, argument);
    pthread_mutex_unlock(&root->lock);
    return status;
}

static KM_RESULT probe_step(km_p11_session *session, void *nonce_bytes) {
    return km_p11_gcm_probe(session, nonce_bytes);
}

static KM_RESULT find_nonce_bytes(void *held, size_t *out) {
    return run(held, probe_step, out);
}

static KM_RESULT seal(void *held, km_span associated_data, km_span plaintext, km_buffer *out) {
    cipher_request request = {
        .root = held, .sealing = true, .associated_data = associated_data, .input = plaintext, .out = out};
    return run(held, cipher_step, &request);
}

static KM_RESULT unseal(void *held, size_t nonce_bytes, km_span associated_data, km_span sealed, km_buffer *out) {
    cipher_request request = {
        .root = held, .nonce_bytes = nonce_bytes, .associated_data = associated_data, .input = sealed, .out = out};
    return run(held, cipher_step, &request);
}

const km_root_key_holder km_root_key_token = {.create = create,
                                              .open = open_key,
                                              .close = close_key,
                                              .nonce_bytes = find_nonce_bytes,
                                              .seal = seal,
                                              .unseal = unseal};
