#include "client/kmsctl/formats/file_format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    km_span file = {data, size}, plaintext;
    km_file_header header;
    if (km_file_header_parse(file, &header).code != KM_OK)
        return 0;
    KM_AUTO(km_buffer) written = {0};
    km_file_header_write(header.key, header.data_key, &written);
    if (written.len > size || !km_span_equal(km_buffer_span(&written), (km_span){data, written.len}))
        km_panic("a header was not written back as it was read");
    static const uint8_t key[KM_AEAD_KEY_BYTES];
    KM_AUTO(km_file_cipher) cipher = {0};
    if (km_file_cipher_start(&cipher, KM_SPAN(key), km_buffer_span(&written), (km_span){0}).code != KM_OK ||
        km_file_cipher_open(&cipher, km_span_from(file, written.len), &plaintext).code == KM_OK)
        km_panic("a chunk that nobody sealed was opened");
    return 0;
}
