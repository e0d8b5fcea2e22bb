// What a caller may put into a certificate request: a template, or a line with a subject and lines with alternative
// names. Whatever it is, the bytes to sign must be one DER sequence that holds the key's own public half.
#include <stdlib.h>

#include "common/crypto/public_pem.h"
#include "coordinator/control/keys/csr.h"

// An Ed25519 SubjectPublicKeyInfo.
static const uint8_t public_key[44] = {0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00, 0x01};

static bool is_one_sequence(km_span der) {
    const uint8_t *at = der.data;
    long len = 0;
    int tag = 0, tag_class = 0;
    return ASN1_get_object(&at, &len, &tag, &tag_class, (long)der.len) == V_ASN1_CONSTRUCTED &&
           tag == V_ASN1_SEQUENCE && at + len == der.data + der.len;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    km_span text = {data, size};
    const char *names[KM_MAX_ALTERNATIVE_NAMES + 1];
    Pb__CreateCsrRequest asked = PB__CREATE_CSR_REQUEST__INIT;
    asked.alternative_names = names;
    if (km_span_starts_with(text, "-")) {
        asked.template_pem = km_arena_text(&arena, text);
    } else {
        asked.subject = km_arena_text(&arena, km_span_split(&text, '\n'));
        while (text.len > 0 && asked.n_alternative_names < KM_COUNT(names))
            names[asked.n_alternative_names++] = km_arena_text(&arena, km_span_split(&text, '\n'));
    }

    const km_key_type *type = NULL;
    KM_AUTO(km_csr) csr = {0};
    if (km_key_type_find(km_span_of("ed25519"), &type).code != KM_OK)
        abort();
    km_status status = km_csr_draft(&asked, type, km_public_pem(KM_SPAN(public_key), &arena), &arena, &csr);
    if (status.code == KM_INVALID)
        return 0;
    km_span input = km_pb_span(csr.to_sign.input);
    if (status.code != KM_OK || csr.to_sign.prehashed || !is_one_sequence(input) ||
        !memmem(input.data, input.len, public_key, sizeof public_key))
        abort();
    return 0;
}
