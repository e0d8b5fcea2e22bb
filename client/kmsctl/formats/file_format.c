#include "client/kmsctl/formats/file_format.h"

#include "common/base/name.h"

#define MAGIC "KEYMILLF"
enum { FORMAT = 1, MAX_HEADER_BYTES = 4096 };

void km_file_header_write(const char *key, km_span data_key, km_buffer *out) {
    KM_AUTO(km_buffer) rest = {0};
    km_buffer_append_sized(&rest, km_span_of(key));
    km_buffer_append(&rest, data_key);
    km_buffer_append_text(out, MAGIC);
    km_buffer_append_byte(out, FORMAT);
    km_buffer_append_sized(out, km_buffer_span(&rest));
}

km_status km_file_header_rest(km_span prefix, size_t *out) {
    if (km_span_starts_with(prefix, "vault:"))
        return km_fail(KM_INVALID, "the input is a ciphertext as text, which 'kmsctl decrypt' reads");
    if (!km_span_starts_with(prefix, MAGIC))
        return km_fail(KM_INVALID, "the input was not written by 'kmsctl file encrypt'");
    km_span format, in = km_span_from(prefix, strlen(MAGIC));
    uint32_t len;
    KM_TRY(km_span_take(&in, 1, "header", &format));
    if (format.data[0] != FORMAT)
        return km_fail(KM_UNSUPPORTED, "the file has format %u, and this kmsctl reads format %d", format.data[0],
                       FORMAT);
    KM_TRY(km_span_take_u32(&in, "header", &len));
    if (len > MAX_HEADER_BYTES)
        return km_fail(KM_INVALID, "the file's header is damaged");
    *out = len;
    return KM_SUCCESS;
}

km_status km_file_header_parse(km_span bytes, km_file_header *out) {
    size_t len;
    KM_TRY(km_file_header_rest(bytes, &len));
    km_span in = km_span_from(bytes, KM_FILE_PREFIX_BYTES), rest, key;
    uint32_t key_len;
    KM_TRY(km_span_take(&in, len, "header", &rest));
    KM_TRY(km_span_take_u32(&rest, "header", &key_len));
    KM_TRY(km_span_take(&rest, key_len, "key's name", &key));
    if (!km_name_valid(key) || !km_span_to_text(key, out->key, sizeof out->key))
        return km_fail(KM_INVALID, "the file's header is damaged");
    out->data_key = rest;
    return KM_SUCCESS;
}

km_status km_file_cipher_start(km_file_cipher *cipher, km_span data_key, km_span header, km_span associated_data) {
    if (data_key.len != KM_AEAD_KEY_BYTES)
        return km_fail(KM_INVALID, "the file's header holds no data key");
    KM_AUTO(km_buffer) bound = {0};
    km_buffer_append_sized(&bound, header);
    km_buffer_append_sized(&bound, associated_data);
    cipher->context = EVP_CIPHER_CTX_new();
    if (!cipher->context || !EVP_EncryptInit_ex2(cipher->context, EVP_aes_256_gcm(), data_key.data, NULL, NULL) ||
        !EVP_Q_digest(NULL, "SHA2-256", NULL, bound.data, bound.len, cipher->binding, NULL))
        return km_fail_openssl("start the file's cipher");
    return KM_SUCCESS;
}

// The STREAM construction: a count, then a flag for the last chunk. Each file has a key of its own, so no nonce
// repeats.
static void next_nonce(km_file_cipher *cipher, bool last, uint8_t nonce[KM_AEAD_NONCE_BYTES]) {
    if (cipher->ended)
        km_panic("a chunk came after the last");
    memset(nonce, 0, KM_AEAD_NONCE_BYTES);
    for (size_t i = 0; i < sizeof cipher->index; i++)
        nonce[KM_AEAD_NONCE_BYTES - 2 - i] = (uint8_t)(cipher->index >> 8 * i);
    nonce[KM_AEAD_NONCE_BYTES - 1] = last;
    cipher->ended = last;
    cipher->index++;
    km_buffer_truncate(&cipher->scratch, 0);
}

km_status km_file_cipher_seal(km_file_cipher *cipher, km_span plaintext, km_span *out) {
    uint8_t nonce[KM_AEAD_NONCE_BYTES];
    next_nonce(cipher, plaintext.len < KM_FILE_CHUNK_BYTES, nonce);
    KM_TRY(km_aead_seal_with(cipher->context, nonce, KM_SPAN(cipher->binding), plaintext, &cipher->scratch));
    *out = km_span_from(km_buffer_span(&cipher->scratch), sizeof nonce);
    return KM_SUCCESS;
}

km_status km_file_cipher_open(km_file_cipher *cipher, km_span sealed, km_span *out) {
    if (sealed.len < KM_AEAD_TAG_BYTES)
        return km_fail(KM_INVALID, "the file is cut short: its last chunk is missing");
    uint8_t nonce[KM_AEAD_NONCE_BYTES];
    next_nonce(cipher, sealed.len < KM_FILE_SEALED_CHUNK_BYTES, nonce);
    // The plaintext follows the input in the same buffer, so there must be room for both before either is borrowed.
    km_buffer *scratch = &cipher->scratch;
    km_buffer_reserve(scratch, 2 * (sizeof nonce + sealed.len));
    km_buffer_append(scratch, KM_SPAN(nonce));
    km_buffer_append(scratch, sealed);
    km_span whole = km_buffer_span(scratch);
    if (km_aead_open_with(cipher->context, KM_SPAN(cipher->binding), whole, scratch).code != KM_OK)
        return km_fail(KM_INVALID, "chunk %llu fails authentication: the file was changed, cut short or reordered%s",
                       (unsigned long long)cipher->index,
                       cipher->index == 1 ? ", or the associated data is wrong" : "");
    *out = km_span_from(km_buffer_span(scratch), whole.len);
    return KM_SUCCESS;
}

void km_file_cipher_free(km_file_cipher *cipher) {
    EVP_CIPHER_CTX_free(cipher->context);
    km_buffer_free(&cipher->scratch);
    *cipher = (km_file_cipher){0};
}
