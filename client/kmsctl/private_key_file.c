#include "client/kmsctl/private_key_file.h"

#include <openssl/decoder.h>
#include <openssl/err.h>
#include <openssl/pkcs12.h>

#include "common/encoding.h"
#include "common/file.h"

KM_OPENSSL_TYPE(OSSL_DECODER_CTX, OSSL_DECODER_CTX_free)
KM_OPENSSL_TYPE(PKCS12, PKCS12_free)

enum { DER_SEQUENCE = 0x30 };

// What else people hand over, by a mark that its text holds.
static const struct {
    const char *mark, *what;
} other_texts[] = {
    {"BEGIN OPENSSH PRIVATE KEY", "an OpenSSH private key; convert it to PKCS#8 first"},
    {"BEGIN PGP ", "an OpenPGP block, not a PKCS#8, PKCS#1 or SEC1 private key"},
    {"PuTTY-User-Key-File", "a PuTTY private key; convert it to PKCS#8 first"},
    {"CERTIFICATE REQUEST-----", "a certificate request, which has no private key"},
    {"CERTIFICATE-----", "a certificate, which has no private key"},
    {"PUBLIC KEY-----", "only a public key; an import needs the private key"},
    {"EC PARAMETERS-----", "only EC parameters, and no private key"},
    {"ssh-rsa AAAA", "an SSH public key; an import needs the private key"},
    {"ssh-ed25519 AAAA", "an SSH public key; an import needs the private key"},
    {"ecdsa-sha2-nistp", "an SSH public key; an import needs the private key"},
    {"\"kty\"", "a JSON Web Key; convert it to PKCS#8, or to bytes, first"},
    {"-----BEGIN ", "PEM, but no private key"},
};

typedef struct {
    const char *text;
    bool asked;
} passphrase_source;

static int give_passphrase(char *out, size_t size, size_t *len, const OSSL_PARAM *details, void *context) {
    (void)details;
    passphrase_source *source = context;
    source->asked = true;
    if (!source->text || strlen(source->text) > size)
        return 0;
    *len = strlen(source->text);
    memcpy(out, source->text, *len);
    return 1;
}

static km_status locked(const char *passphrase) {
    if (passphrase)
        return km_fail(KM_UNAUTHENTICATED, "is encrypted, and the passphrase is wrong (or its cipher is obsolete)");
    return km_fail(KM_UNAUTHENTICATED, "is encrypted; give its passphrase with --passphrase-file");
}

static km_status nothing_known(void) {
    return km_fail(KM_NOT_FOUND, "holds no private key");
}

static km_status decode(km_span bytes, const char *form, int selection, const char *passphrase, EVP_PKEY **out) {
    passphrase_source source = {passphrase, false};
    KM_OPENSSL(OSSL_DECODER_CTX) decoder = OSSL_DECODER_CTX_new_for_pkey(out, form, NULL, NULL, selection, NULL, NULL);
    if (!decoder || !OSSL_DECODER_CTX_set_passphrase_cb(decoder, give_passphrase, &source))
        return km_fail_openssl("reading a key");
    if (OSSL_DECODER_from_data(decoder, &bytes.data, &bytes.len) && *out)
        return KM_SUCCESS;
    return source.asked ? locked(passphrase) : nothing_known();
}

// OpenSSL 3.0 also answers a request for a key pair with a public key or with bare parameters.
static km_status decode_private(km_span bytes, const char *form, const char *passphrase, EVP_PKEY **out) {
    KM_OPENSSL(EVP_PKEY) key = NULL;
    KM_TRY(decode(bytes, form, EVP_PKEY_KEYPAIR, passphrase, &key));
    KM_OPENSSL(PKCS8_PRIV_KEY_INFO) private_half = EVP_PKEY2PKCS8(key);
    if (!private_half)
        return nothing_known();
    *out = key;
    key = NULL;
    return KM_SUCCESS;
}

static km_status parse_der(km_span der, const char *passphrase, EVP_PKEY **out) {
    if (der.len == 0 || der.data[0] != DER_SEQUENCE)
        return nothing_known();
    const uint8_t *at = der.data;
    KM_OPENSSL(PKCS12) bundle = d2i_PKCS12(NULL, &at, (long)der.len);
    if (bundle) {
        KM_OPENSSL(X509) certificate = NULL;
        if (!PKCS12_parse(bundle, passphrase, out, &certificate, NULL))
            return locked(passphrase);
        return *out ? KM_SUCCESS : km_fail(KM_INVALID, "is a PKCS#12 file with no private key");
    }
    km_status status = decode_private(der, "DER", passphrase, out);
    if (status.code != KM_NOT_FOUND)
        return status;
    at = der.data;
    KM_OPENSSL(X509) certificate = d2i_X509(NULL, &at, (long)der.len);
    if (certificate)
        return km_fail(KM_INVALID, "holds a certificate, which has no private key");
    KM_OPENSSL(EVP_PKEY) public_key = NULL;
    if (decode(der, "DER", EVP_PKEY_PUBLIC_KEY, NULL, &public_key).code == KM_OK)
        return km_fail(KM_INVALID, "holds only a public key; an import needs the private key");
    return nothing_known();
}

static bool holds(km_span text, const char *mark) {
    return text.len > 0 && memmem(text.data, text.len, mark, strlen(mark));
}

// Copies the private key's block without what editors, mail and YAML put around and between its lines.
static km_status isolate_block(km_span text, km_buffer *block) {
    bool inside = false, in_headers = false;
    while (text.len > 0) {
        km_span line = km_span_trim(km_span_split(&text, '\n'));
        if (km_span_starts_with(line, "\xEF\xBB\xBF")) // Files that were joined keep their byte-order marks.
            line = km_span_from(line, 3);
        if (km_span_starts_with(line, "-----BEGIN ") && holds(line, "PRIVATE KEY-----") && !holds(line, "OPENSSH")) {
            if (block->len > 0)
                return km_fail(KM_INVALID, "holds more than one private key; import them one at a time");
            inside = true;
        }
        if (!inside || line.len == 0)
            continue;
        if (in_headers && !holds(line, ":"))
            km_buffer_append_byte(block, '\n');
        in_headers = holds(line, ":");
        km_buffer_append(block, line);
        km_buffer_append_byte(block, '\n');
        inside = !km_span_starts_with(line, "-----END ");
    }
    return inside ? km_fail(KM_INVALID, "ends inside its private key; check that it was copied whole") : KM_SUCCESS;
}

static km_status parse_text(km_span text, const char *passphrase, EVP_PKEY **out) {
    KM_AUTO(km_buffer) block = {0};
    KM_TRY(isolate_block(text, &block));
    if (block.len > 0) {
        km_status status = decode_private(km_buffer_span(&block), "PEM", passphrase, out);
        return status.code == KM_NOT_FOUND ? km_fail(KM_INVALID, "holds a private key in PEM that is damaged") : status;
    }
    if (holds(text, "PRIVATE KEY-----") && !holds(text, "OPENSSH"))
        return km_fail(KM_INVALID, "holds a private key whose BEGIN line is missing, or not on a line of its own");
    for (size_t i = 0; i < KM_COUNT(other_texts); i++)
        if (holds(text, other_texts[i].mark))
            return km_fail(KM_INVALID, "holds %s", other_texts[i].what);
    if (km_base64_decode(km_span_trim(text), KM_BASE64, "key", &block).code != KM_OK)
        return nothing_known();
    return parse_der(km_buffer_span(&block), passphrase, out);
}

km_status km_private_key_file_parse(km_span bytes, const char *passphrase, EVP_PKEY **out) {
    KM_AUTO(km_buffer) text = {0};
    km_status status = parse_der(bytes, passphrase, out);
    if (status.code == KM_NOT_FOUND && km_text_normalize(bytes, "key", &text).code == KM_OK)
        status = parse_text(km_buffer_span(&text), passphrase, out);
    ERR_clear_error();
    return status;
}
