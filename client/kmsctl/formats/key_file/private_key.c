#include "client/kmsctl/formats/key_file/private_key.h"

#include <ctype.h>

#include <openssl/decoder.h>
#include <openssl/err.h>

#include "client/kmsctl/formats/key_file/decryption.h"
#include "client/kmsctl/formats/key_file/pem.h"
#include "client/kmsctl/formats/key_file/pkcs12.h"
#include "common/base/search.h"
#include "common/crypto/der.h"
#include "common/crypto/key_der.h"
#include "common/crypto/pkcs8_import.h"
#include "common/crypto/seed_key.h"
#include "common/formats/encoding.h"
#include "common/system/file.h"

KM_OPENSSL_TYPE(OSSL_DECODER_CTX, OSSL_DECODER_CTX_free)
KM_OPENSSL_TYPE(X509_REQ, X509_REQ_free)
KM_OPENSSL_TYPE(X509_SIG, X509_SIG_free)

// How many elements after the first are searched for another key. A chain of certificates is far shorter.
enum { MAX_FURTHER_ELEMENTS = 32 };

// Other things that people give in place of a private key, each with a string that identifies it.
static const struct {
    const char *mark, *what;
} other_texts[] = {
    {.mark = "OPENSSH PRIVATE KEY-----", .what = "an OpenSSH private key; convert it to PKCS#8 first"},
    {.mark = "PRIVATE KEY-----", .what = "a private key whose BEGIN line is missing, damaged or commented out"},
    {.mark = "BEGIN SSH2 ENCRYPTED PRIVATE KEY", .what = "an SSH.com private key; convert it to PKCS#8 first"},
    {.mark = "BEGIN SSH2 PUBLIC KEY", .what = "an SSH public key; an import needs the private key"},
    {.mark = "BEGIN PGP ", .what = "an OpenPGP block, not a PKCS#8, PKCS#1 or SEC1 private key"},
    {.mark = "PuTTY-User-Key-File", .what = "a PuTTY private key; convert it to PKCS#8 first"},
    {.mark = "CERTIFICATE REQUEST-----", .what = "a certificate request, which has no private key"},
    {.mark = "CERTIFICATE-----", .what = "a certificate, which has no private key"},
    {.mark = "BEGIN PKCS7-----", .what = "PKCS#7 certificates, which have no private key"},
    {.mark = "PUBLIC KEY-----", .what = "only a public key; import the private key, or give --public"},
    {.mark = "EC PARAMETERS-----", .what = "only EC parameters, and no private key"},
    {.mark = "ssh-rsa AAAA", .what = "an SSH public key; an import needs the private key"},
    {.mark = "ssh-ed25519 AAAA", .what = "an SSH public key; an import needs the private key"},
    {.mark = "ecdsa-sha2-nistp", .what = "an SSH public key; an import needs the private key"},
    {.mark = "\"kty\"", .what = "a JSON Web Key; convert it to PKCS#8, or to bytes, first"},
    {.mark = "<RSAKeyValue>", .what = "an RSA key in .NET's XML; convert it to PKCS#8 first"},
    {.mark = "\"archived_keys\"", .what = "Vault's backup of a key; send it to the Vault API's route 'restore'"},
    {.mark = "\"keys\"", .what = "JSON that is not valid, or is not what Vault's export route answers"},
    {.mark = "-----BEGIN ", .what = "PEM, but no private key"},
};

static KM_RESULT nothing_known(void) {
    return km_fail(KM_NOT_FOUND, "holds no private key");
}

// NULL if OpenSSL's decoders find no such thing.
static EVP_PKEY *decode(km_span der, int selection) {
    EVP_PKEY *key = NULL;
    KM_OPENSSL(OSSL_DECODER_CTX)
    decoder = OSSL_DECODER_CTX_new_for_pkey(&key, "DER", NULL, NULL, selection, NULL, NULL);
    return decoder && OSSL_DECODER_from_data(decoder, &der.data, &der.len) ? key : NULL;
}

static KM_RESULT read_unencrypted(km_span der, km_buffer *out) {
    km_der_element element;
    if (km_pkcs8_recognize(der) && km_der_take(&der, KM_DER_SEQUENCE, &element)) {
        km_buffer_append(out, element.whole);
        return KM_SUCCESS;
    }
    // OpenSSL 3.0 also answers a request for a key pair with a public key or with bare parameters, which do not encode.
    KM_OPENSSL(EVP_PKEY) key = decode(der, EVP_PKEY_KEYPAIR);
    return key && km_private_key_to_der(key, out).code == KM_OK ? KM_SUCCESS : nothing_known();
}

static KM_RESULT read_encrypted_pkcs8(km_span der, const char *passphrase, km_buffer *out) {
    const uint8_t *at = der.data;
    KM_OPENSSL(X509_SIG) encrypted = d2i_X509_SIG(NULL, &at, (long)der.len);
    if (!encrypted)
        return nothing_known();
    const X509_ALGOR *scheme = NULL;
    const ASN1_OCTET_STRING *sealed = NULL;
    X509_SIG_get0(encrypted, &scheme, &sealed);
    KM_AUTO(km_decryption) decryption = {0};
    KM_TRY(km_decryption_start(&decryption, passphrase));
    return km_decryption_open(&decryption, scheme, sealed, out);
}

// Reads the first element, and ignores what follows.
static KM_RESULT read_element(km_span der, const char *passphrase, km_buffer *out) {
    km_status status = km_pkcs12_private_key(der, passphrase, out);
    if (status.code == KM_NOT_FOUND)
        status = read_encrypted_pkcs8(der, passphrase, out);
    return status.code == KM_NOT_FOUND ? read_unencrypted(der, out) : status;
}

static KM_RESULT two_keys(void) {
    return km_fail(KM_INVALID, "holds more than one private key; import them one at a time");
}

// Files that were joined, with or without line breaks between them, may hold a key and then certificates, but not two
// keys.
static KM_RESULT check_no_further_key(km_span der) {
    static const char pem_mark[] = "PRIVATE KEY-----";
    km_der_element element;
    for (size_t count = 0; km_der_take(&der, KM_DER_SEQUENCE, &element); count++) {
        KM_AUTO(km_buffer) key = {0};
        if (count > MAX_FURTHER_ELEMENTS)
            return km_fail(KM_INVALID, "holds more than %d things after its private key", MAX_FURTHER_ELEMENTS);
        if (count > 0 && read_element(element.whole, NULL, &key).code != KM_NOT_FOUND)
            return two_keys();
        while (der.len > 0 && isspace(der.data[0]))
            der = km_span_from(der, 1);
    }
    return km_span_contains(der, pem_mark) ? two_keys() : KM_SUCCESS;
}

// Whether the bytes open like a private key or PKCS#12 (with a version number), or like an encrypted key (with one of
// RSA's password-based schemes). Random bytes do so once in a thousand million times.
static bool begins_like_key(km_span der) {
    static const uint8_t pkcs_arc[] = {0x2A, 0x86, 0x48, 0x86, 0xF7, 0x0D, 0x01};
    enum { LONG_LENGTH = 0x80, LAST_VERSION = 3, SCHEME_WITHIN_BYTES = 16 };
    size_t length_bytes = der.len > 1 && der.data[1] > LONG_LENGTH ? der.data[1] - (size_t)LONG_LENGTH : 0;
    km_span contents = km_span_from(der, 2 + length_bytes);
    if (contents.len < 3)
        return false;
    if (km_span_starts_with(contents, "\x02\x01"))
        return contents.data[2] <= LAST_VERSION;
    return memmem(contents.data, KM_MIN(contents.len, SCHEME_WITHIN_BYTES), pkcs_arc, sizeof pkcs_arc);
}

static KM_RESULT name_other_der(km_span der) {
    const uint8_t *at = der.data;
    KM_OPENSSL(X509) certificate = d2i_X509(NULL, &at, (long)der.len);
    if (certificate)
        return km_fail(KM_INVALID, "holds a certificate, which has no private key");
    at = der.data;
    KM_OPENSSL(X509_REQ) request = d2i_X509_REQ(NULL, &at, (long)der.len);
    if (request)
        return km_fail(KM_INVALID, "holds a certificate request, which has no private key");
    KM_OPENSSL(EVP_PKEY) public_key = decode(der, EVP_PKEY_PUBLIC_KEY);
    if (public_key || km_seed_key_public_type(der))
        return km_fail(KM_INVALID, "holds only a public key; import the private key, or give --public");

    if (!begins_like_key(der))
        return nothing_known();
    km_der_element element;
    if (!km_der_take(&der, KM_DER_SEQUENCE, &element))
        return km_fail(KM_INVALID, "holds a key that is cut short or damaged; check that it was copied whole");
    return km_fail(KM_INVALID, "holds DER that is damaged, or is no kind of private key that OpenSSL knows");
}

static bool is_java_keystore(km_span bytes) {
    static const uint8_t jks[] = {0xFE, 0xED, 0xFE, 0xED, 0, 0, 0}, jceks[] = {0xCE, 0xCE, 0xCE, 0xCE, 0, 0, 0};
    km_span start = {bytes.data, KM_MIN(bytes.len, sizeof jks)};
    return km_span_equal(start, KM_SPAN(jks)) || km_span_equal(start, KM_SPAN(jceks));
}

static KM_RESULT read_binary(km_span bytes, const char *passphrase, km_buffer *out) {
    if (is_java_keystore(bytes))
        return km_fail(KM_INVALID, "is a Java keystore; 'keytool -importkeystore' copies a key from it to PKCS#12");
    if (bytes.len == 0 || bytes.data[0] != KM_DER_SEQUENCE)
        return nothing_known();
    km_status status = read_element(bytes, passphrase, out);
    if (status.code == KM_NOT_FOUND)
        return name_other_der(bytes);
    KM_TRY(status);
    return check_no_further_key(bytes);
}

static KM_RESULT decrypt_pem(const km_pem_block *block, const char *passphrase, km_buffer *out) {
    KM_AUTO(km_decryption) decryption = {0};
    KM_TRY(km_decryption_start(&decryption, passphrase));
    return km_decryption_open_pem(&decryption, km_buffer_span(&block->dek_info), km_buffer_span(&block->body), out);
}

// A block's label is not believed: programs put PKCS#8 under the label of PKCS#1, and the other way round.
static KM_RESULT read_pem(const km_pem_block *block, const char *passphrase, km_buffer *out) {
    KM_AUTO(km_buffer) decrypted = {0};
    bool encrypted = block->dek_info.len > 0;
    if (encrypted)
        KM_TRY(decrypt_pem(block, passphrase, &decrypted));
    km_status status = read_binary(km_buffer_span(encrypted ? &decrypted : &block->body), passphrase, out);
    return status.code == KM_NOT_FOUND ? km_fail(KM_INVALID, "holds a private key in PEM that is damaged") : status;
}

static KM_RESULT read_text(km_span text, const char *passphrase, km_buffer *out) {
    KM_AUTO(km_pem_block) block = {0};
    km_status status = km_pem_find_private_key(text, &block);
    if (status.code != KM_NOT_FOUND)
        return status.code == KM_OK ? read_pem(&block, passphrase, out) : status;
    for (size_t i = 0; text.len > 0 && i < KM_COUNT(other_texts); i++)
        if (km_span_contains(text, other_texts[i].mark))
            return km_fail(KM_INVALID, "holds %s", other_texts[i].what);
    return nothing_known();
}

// Also gives the bytes as text, where they can be.
static KM_RESULT read_binary_or_text(km_span bytes, const char *passphrase, km_buffer *text, km_buffer *out) {
    km_status status = read_binary(bytes, passphrase, out);
    if (status.code == KM_NOT_FOUND && km_text_normalize(bytes, "key", text).code == KM_OK)
        return read_text(km_buffer_span(text), passphrase, out);
    return status;
}

// Vault's import command takes base64 of DER, and a Kubernetes Secret holds base64 of a whole file.
static KM_RESULT read_base64(km_span text, const char *passphrase, km_buffer *out) {
    KM_AUTO(km_buffer) digits = {0};
    KM_AUTO(km_buffer) bytes = {0};
    KM_AUTO(km_buffer) inner_text = {0};
    for (size_t i = 0; i < text.len; i++)
        if (!isspace(text.data[i]))
            km_buffer_append_byte(&digits, text.data[i]);
    if (km_base64_decode(km_buffer_span(&digits), KM_BASE64, "key", &bytes).code != KM_OK)
        return nothing_known();
    return read_binary_or_text(km_buffer_span(&bytes), passphrase, &inner_text, out);
}

km_status km_private_key_find(km_span bytes, const char *passphrase, km_buffer *out) {
    KM_AUTO(km_buffer) text = {0};
    km_status status = read_binary_or_text(bytes, passphrase, &text, out);
    if (status.code == KM_NOT_FOUND)
        status = read_base64(km_buffer_span(&text), passphrase, out);
    ERR_clear_error();
    return status;
}
