#include "common/crypto/der.h"

#include <openssl/asn1.h>
#include <openssl/err.h>

// Bits of what ASN1_get_object returns.
enum { MALFORMED = 0x80, INDEFINITE_LENGTH = 0x01 };

bool km_der_take(km_span *in, uint8_t first_byte, km_der_element *out) {
    if (in->len == 0 || in->data[0] != first_byte)
        return false;
    const uint8_t *contents = in->data;
    long len = 0;
    int tag = 0, tag_class = 0;
    if (ASN1_get_object(&contents, &len, &tag, &tag_class, (long)in->len) & (MALFORMED | INDEFINITE_LENGTH)) {
        ERR_clear_error();
        return false;
    }
    *out =
        (km_der_element){.whole = {in->data, (size_t)(contents + len - in->data)}, .contents = {contents, (size_t)len}};
    *in = km_span_from(*in, out->whole.len);
    return true;
}

void km_der_append(km_buffer *out, uint8_t first_byte, km_span contents) {
    uint8_t header[8], *end = header;
    ASN1_put_object(&end, first_byte & V_ASN1_CONSTRUCTED ? 1 : 0, (int)contents.len, first_byte & V_ASN1_PRIMITIVE_TAG,
                    V_ASN1_UNIVERSAL);
    km_buffer_append(out, (km_span){header, (size_t)(end - header)});
    km_buffer_append(out, contents);
}

km_status km_der_append_allocated(uint8_t *der, int len, km_buffer *out) {
    if (len <= 0)
        return km_fail_openssl("encode DER");
    km_buffer_append(out, (km_span){der, (size_t)len});
    OPENSSL_clear_free(der, (size_t)len);
    return KM_SUCCESS;
}
