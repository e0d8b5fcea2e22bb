#include "client/kmsctl/formats/key_file/decryption.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/provider.h>

#include "common/crypto/der.h"

KM_OPENSSL_TYPE(PBEPARAM, PBEPARAM_free)
KM_OPENSSL_TYPE(PBE2PARAM, PBE2PARAM_free)
KM_OPENSSL_TYPE(PBKDF2PARAM, PBKDF2PARAM_free)
KM_OPENSSL_TYPE(SCRYPT_PARAMS, SCRYPT_PARAMS_free)

enum { MAX_PASSPHRASES = 4, MAX_ROUNDS = 10000000 };

// OpenSSL before 1.1.0 took each byte of a passphrase for a character, as if it were Latin-1.
static void spell_bytewise(const char *passphrase, km_buffer *out) {
    for (const uint8_t *c = (const uint8_t *)passphrase; c && *c; c++) {
        uint8_t utf8[2];
        km_buffer_append(out, (km_span){utf8, (size_t)UTF8_putc(utf8, sizeof utf8, *c)});
    }
    if (out->len == km_span_of(passphrase).len)
        km_buffer_truncate(out, 0);
}

km_status km_decryption_start(km_decryption *decryption, const char *passphrase) {
    *decryption = (km_decryption){.library = OSSL_LIB_CTX_new(), .passphrase = passphrase};
    if (decryption->library)
        decryption->standard = OSSL_PROVIDER_load(decryption->library, "default");
    if (!decryption->standard)
        return km_fail_openssl("load its default provider");
    decryption->legacy = OSSL_PROVIDER_load(decryption->library, "legacy");
    ERR_clear_error();
    // OpenSSL's PEM and PKCS#12 code takes no library context for some of its steps, and uses the thread's default.
    decryption->previous = OSSL_LIB_CTX_set0_default(decryption->library);
    spell_bytewise(passphrase, &decryption->spelled_bytewise);
    return KM_SUCCESS;
}

void km_decryption_free(km_decryption *decryption) {
    if (decryption->previous)
        OSSL_LIB_CTX_set0_default(decryption->previous);
    if (decryption->legacy)
        OSSL_PROVIDER_unload(decryption->legacy);
    if (decryption->standard)
        OSSL_PROVIDER_unload(decryption->standard);
    OSSL_LIB_CTX_free(decryption->library);
    km_buffer_free(&decryption->spelled_bytewise);
}

// What to try, in order. To PKCS#12 an empty passphrase and none at all are two things, and programs write both.
static size_t list_passphrases(km_decryption *decryption, const char *out[MAX_PASSPHRASES]) {
    size_t count = 0;
    if (decryption->passphrase)
        out[count++] = decryption->passphrase;
    if (decryption->spelled_bytewise.len > 0)
        out[count++] = km_buffer_text(&decryption->spelled_bytewise);
    out[count++] = "";
    out[count++] = NULL;
    return count;
}

static KM_RESULT passphrase_needed(const km_decryption *decryption) {
    if (decryption->passphrase)
        return km_fail(KM_UNAUTHENTICATED, "is encrypted, and the passphrase is wrong");
    return km_fail(KM_UNAUTHENTICATED, "is encrypted; give its passphrase with --passphrase-file");
}

// Explains by OpenSSL's queue of errors why it could not even begin to decrypt.
static KM_RESULT cannot_use(const km_decryption *decryption, const char *scheme) {
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    bool no_provider_has_it = false;
    for (unsigned long error = ERR_get_error(); error != 0; error = ERR_get_error())
        if (ERR_GET_REASON(error) == ERR_R_UNSUPPORTED)
            no_provider_has_it = true;

    if (no_provider_has_it && !decryption->legacy)
        return km_fail(KM_INVALID,
                       "is encrypted with %.48s, which needs OpenSSL's legacy provider; install that, or set "
                       "OPENSSL_MODULES to the folder that has legacy.so",
                       scheme);
    return km_fail(KM_INVALID, "is protected with %.48s in a way that OpenSSL cannot open: %s", scheme,
                   reason ? reason : "no reason given");
}

static KM_RESULT cannot_use_scheme(const km_decryption *decryption, const X509_ALGOR *scheme) {
    char name[64] = "";
    OBJ_obj2txt(name, sizeof name, scheme->algorithm, 0);
    return cannot_use(decryption, name);
}

// A number that does not fit counts as too many.
static double rounds_in(const ASN1_INTEGER *number) {
    uint64_t rounds = 0;
    if (!number) // A MAC leaves out a count of 1.
        return 1;
    return ASN1_INTEGER_get_uint64(&rounds, number) == 1 ? (double)rounds : MAX_ROUNDS + 1;
}

// 0 if the parameters do not parse, which OpenSSL then reports itself.
static double rounds_of_scheme(const X509_ALGOR *scheme) {
    if (OBJ_obj2nid(scheme->algorithm) != NID_pbes2) {
        KM_OPENSSL(PBEPARAM) older = ASN1_TYPE_unpack_sequence(ASN1_ITEM_rptr(PBEPARAM), scheme->parameter);
        return older ? rounds_in(older->iter) : 0;
    }
    KM_OPENSSL(PBE2PARAM) pbes2 = ASN1_TYPE_unpack_sequence(ASN1_ITEM_rptr(PBE2PARAM), scheme->parameter);
    const ASN1_TYPE *derivation = pbes2 ? pbes2->keyfunc->parameter : NULL;
    if (pbes2 && OBJ_obj2nid(pbes2->keyfunc->algorithm) == NID_id_scrypt) {
        KM_OPENSSL(SCRYPT_PARAMS) scrypt = ASN1_TYPE_unpack_sequence(ASN1_ITEM_rptr(SCRYPT_PARAMS), derivation);
        if (!scrypt)
            return 0;
        return rounds_in(scrypt->costParameter) * rounds_in(scrypt->blockSize) *
               rounds_in(scrypt->parallelizationParameter);
    }
    KM_OPENSSL(PBKDF2PARAM) pbkdf2 = ASN1_TYPE_unpack_sequence(ASN1_ITEM_rptr(PBKDF2PARAM), derivation);
    return pbkdf2 ? rounds_in(pbkdf2->iter) : 0;
}

// The file chooses how much work its passphrase takes, and one damaged byte can make that hours.
static KM_RESULT check_rounds(double rounds) {
    if (rounds > MAX_ROUNDS)
        return km_fail(KM_INVALID, "asks for more than %d rounds of key derivation; it may be damaged", MAX_ROUNDS);
    return KM_SUCCESS;
}

// A wrong passphrase passes the check of the padding once in 256 times, and a stream cipher has none.
static bool is_one_sequence(km_span plain) {
    km_der_element sequence;
    bool has_indefinite_length = km_span_starts_with(plain, "\x30\x80");
    return has_indefinite_length || (km_der_take(&plain, KM_DER_SEQUENCE, &sequence) && plain.len == 0);
}

// Leaves `out` empty if the context has the wrong key.
static KM_RESULT decrypt(EVP_CIPHER_CTX *cipher, km_span sealed, km_buffer *out) {
    if (sealed.len == 0 || sealed.len % (size_t)EVP_CIPHER_CTX_get_block_size(cipher) != 0)
        return km_fail(KM_INVALID, "holds an encrypted key of which a part is missing; check that it was copied whole");
    KM_AUTO(km_secret) plain = km_secret_new(sealed.len + EVP_MAX_BLOCK_LENGTH);
    int len = 0, last_len = 0;
    if (EVP_DecryptUpdate(cipher, plain.data, &len, sealed.data, (int)sealed.len) == 1 &&
        EVP_DecryptFinal_ex(cipher, plain.data + len, &last_len) == 1) {
        km_span result = {plain.data, (size_t)len + (size_t)last_len};
        if (is_one_sequence(result))
            km_buffer_append(out, result);
    }
    ERR_clear_error();
    return KM_SUCCESS;
}

km_status km_decryption_open(km_decryption *decryption, const X509_ALGOR *scheme, const ASN1_OCTET_STRING *sealed,
                             km_buffer *out) {
    KM_TRY(check_rounds(rounds_of_scheme(scheme)));
    const char *passphrases[MAX_PASSPHRASES];
    size_t count = list_passphrases(decryption, passphrases);
    for (size_t i = 0; i < count && out->len == 0; i++) {
        KM_OPENSSL(EVP_CIPHER_CTX) cipher = EVP_CIPHER_CTX_new();
        ERR_clear_error();
        if (cipher && EVP_PBE_CipherInit_ex(scheme->algorithm, passphrases[i], (int)km_span_of(passphrases[i]).len,
                                            scheme->parameter, cipher, 0, decryption->library, NULL) == 1)
            KM_TRY(decrypt(cipher, (km_span){ASN1_STRING_get0_data(sealed), (size_t)ASN1_STRING_length(sealed)}, out));
        else if (i == 0) // A later failure only means that this scheme takes no empty passphrase.
            return cannot_use_scheme(decryption, scheme);
    }
    return out->len > 0 ? KM_SUCCESS : passphrase_needed(decryption);
}

km_status km_decryption_open_pem(km_decryption *decryption, km_span dek_info, km_span sealed, km_buffer *out) {
    KM_AUTO(km_buffer) headers = {0};
    KM_AUTO(km_buffer) name = {0};
    km_buffer_printf(&headers, "Proc-Type: 4,ENCRYPTED\nDEK-Info: %.*s\n", KM_SHOW(dek_info));
    km_buffer_append(&name, km_span_split(&dek_info, ','));
    EVP_CIPHER_INFO info = {0};
    ERR_clear_error();
    if (!PEM_get_EVP_CIPHER_INFO((char *)km_buffer_text(&headers), &info) || !info.cipher)
        return cannot_use(decryption, km_buffer_text(&name));

    // These are the steps of PEM_do_header, which does not say which of them failed. The IV is also the salt.
    KM_OPENSSL(EVP_CIPHER_CTX) cipher = EVP_CIPHER_CTX_new();
    KM_AUTO(km_secret) key = km_secret_new(EVP_MAX_KEY_LENGTH);
    const char *passphrase = decryption->passphrase ? decryption->passphrase : "";
    if (!cipher ||
        !EVP_BytesToKey(info.cipher, EVP_md5(), info.iv, (const uint8_t *)passphrase, (int)strlen(passphrase), 1,
                        key.data, NULL) ||
        EVP_DecryptInit_ex2(cipher, info.cipher, key.data, info.iv, NULL) != 1)
        return cannot_use(decryption, km_buffer_text(&name));
    KM_TRY(decrypt(cipher, sealed, out));
    return out->len > 0 ? KM_SUCCESS : passphrase_needed(decryption);
}

km_status km_decryption_check_mac(km_decryption *decryption, PKCS12 *file) {
    if (!PKCS12_mac_present(file))
        return KM_SUCCESS;
    const X509_ALGOR *scheme = NULL;
    const ASN1_INTEGER *rounds = NULL;
    PKCS12_get0_mac(NULL, &scheme, NULL, &rounds, file);
    KM_TRY(check_rounds(rounds_in(rounds)));

    const char *passphrases[MAX_PASSPHRASES];
    size_t count = list_passphrases(decryption, passphrases);
    for (size_t i = 0; i < count; i++) {
        ERR_clear_error();
        if (PKCS12_verify_mac(file, passphrases[i], (int)km_span_of(passphrases[i]).len))
            return KM_SUCCESS;
        // A MAC that merely differs leaves no error.
        if (i == 0 && ERR_peek_error() != 0)
            return cannot_use_scheme(decryption, scheme);
    }
    return passphrase_needed(decryption);
}
