// A root key in a file: the one line "keymill-root-key:v1:<id>:<key>", in hex. The id is a MAC under the key, so it
// also catches a slip in a copy that was typed from paper. It may be empty, for a key from a generator that
// cannot compute it, such as Helm or a secret manager.
#include "worker/keyring/root_key_file.h"

#include <openssl/rand.h>
#include <sys/stat.h>

#include "common/crypto/aead.h"
#include "common/crypto/wrap.h"
#include "common/formats/encoding.h"
#include "common/system/file.h"
#include "worker/keyring/root_key.h"
#include "worker/keyring/root_key_holder.h"
#include "worker/process/locked_memory.h"

#define FORMAT "v1"

km_status km_root_key_file_id(km_span key, uint8_t id[KM_ID_BYTES]) {
    km_span label = km_span_of("keymill root key id");
    uint8_t mac[EVP_MAX_MD_SIZE];
    if (!EVP_Q_mac(NULL, "HMAC", NULL, "SHA2-256", NULL, key.data, key.len, label.data, label.len, mac, sizeof mac,
                   NULL))
        return km_fail_openssl("name the root key");
    memcpy(id, mac, KM_ID_BYTES);
    return KM_SUCCESS;
}

// A variable that is filled from a secret holds the key and not its path. This check comes first, because every other
// error repeats the path, and so would print the key.
static KM_RESULT check_is_path(const char *path) {
    if (strstr(path, KM_ROOT_KEY_MAGIC ":" FORMAT ":"))
        return km_fail(KM_INVALID, "a root key was given in place of its path; put it in a file, and name the file");
    if (strcasestr(path, KM_SHARE_MAGIC ":"))
        return km_fail(KM_INVALID, "a share was given in place of its path; put it in a file, and name the file");
    return KM_SUCCESS;
}

static KM_RESULT create(const char *path) {
    KM_TRY(check_is_path(path));
    KM_AUTO(km_secret) key = km_secret_new(KM_AEAD_KEY_BYTES);
    if (RAND_priv_bytes(key.data, KM_AEAD_KEY_BYTES) <= 0)
        return km_fail_openssl("make a root key");
    uint8_t id[KM_ID_BYTES];
    KM_TRY(km_root_key_file_id(km_secret_span(&key), id));

    KM_AUTO(km_buffer) line = {0};
    km_buffer_append_text(&line, KM_ROOT_KEY_MAGIC ":" FORMAT ":");
    km_hex_encode(KM_SPAN(id), &line);
    km_buffer_append_byte(&line, ':');
    km_hex_encode(km_secret_span(&key), &line);
    km_buffer_append_byte(&line, '\n');
    return km_file_write(path, km_buffer_span(&line), S_IRUSR | S_IWUSR, false);
}

km_status km_root_key_file_read(const char *path, km_secret *text) {
    KM_TRY(check_is_path(path));
    return km_file_read_secret(path, text);
}

km_status km_root_key_file_parse(km_span text, const char *path, km_buffer *key) {
    km_span magic = km_span_split(&text, ':');
    if (km_span_is(magic, KM_SHARE_MAGIC))
        return km_fail(KM_INVALID, "%.120s is one share of a recovery key; only kmsctl takes shares", path);
    if (!km_span_is(magic, KM_ROOT_KEY_MAGIC))
        return km_fail(KM_INVALID,
                       "%.120s is not a root key file: those start with '" KM_ROOT_KEY_MAGIC
                       "'. A cluster opens only with the root key that it has; for a new one, 'kmsctl init' makes it",
                       path);
    if (!km_span_is(km_span_split(&text, ':'), FORMAT))
        return km_fail(KM_INVALID, "the root key in %.120s is damaged, or from a newer Keymill", path);

    KM_AUTO(km_buffer) stated_id = {0};
    uint8_t id[KM_ID_BYTES];
    bool whole = km_hex_decode(km_span_split(&text, ':'), "id", &stated_id).code == KM_OK &&
                 km_hex_decode(text, "key", key).code == KM_OK && key->len == KM_AEAD_KEY_BYTES;
    if (whole)
        KM_TRY(km_root_key_file_id(km_buffer_span(key), id));
    if (!whole || (stated_id.len > 0 && !km_span_equal(km_buffer_span(&stated_id), KM_SPAN(id))))
        return km_fail(KM_INVALID, "the root key in %.120s is damaged: it does not match its own id; use another copy",
                       path);
    return KM_SUCCESS;
}

km_status km_root_key_file_hold(km_span key, uint8_t id[KM_ID_BYTES], void **out) {
    if (key.len != KM_AEAD_KEY_BYTES)
        km_panic("a root key has the wrong size");
    KM_TRY(km_root_key_file_id(key, id));
    *out = km_locked_alloc(KM_AEAD_KEY_BYTES);
    memcpy(*out, key.data, KM_AEAD_KEY_BYTES);
    return KM_SUCCESS;
}

static KM_RESULT open_file(const char *path, uint8_t id[KM_ID_BYTES], void **out) {
    KM_AUTO(km_secret) text = {0};
    KM_AUTO(km_buffer) key = {0};
    KM_TRY(km_root_key_file_read(path, &text));
    KM_TRY(km_root_key_file_parse(km_secret_span(&text), path, &key));
    return km_root_key_file_hold(km_buffer_span(&key), id, out);
}

static void close_file(void *key) {
    km_locked_free(key, KM_AEAD_KEY_BYTES);
}

static KM_RESULT seal(void *key, km_span associated_data, km_span plaintext, km_buffer *out) {
    return km_aead_seal((km_span){key, KM_AEAD_KEY_BYTES}, associated_data, plaintext, out);
}

static KM_RESULT unseal(void *key, size_t nonce_bytes, km_span associated_data, km_span sealed, km_buffer *out) {
    if (nonce_bytes != KM_AEAD_NONCE_BYTES)
        return km_decryption_failed();
    return km_aead_open((km_span){key, KM_AEAD_KEY_BYTES}, associated_data, sealed, out);
}

const km_root_key_holder km_root_key_file = {
    .create = create, .open = open_file, .close = close_file, .seal = seal, .unseal = unseal};
