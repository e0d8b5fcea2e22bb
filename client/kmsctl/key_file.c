#include "client/kmsctl/key_file.h"

#include <openssl/core_names.h>

#include "client/kmsctl/key_file/private_key.h"
#include "client/kmsctl/key_file/vault_export.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/key_der.h"
#include "common/limits.h"
#include "common/pkcs8_import.h"
#include "common/utf8.h"

// An Ed25519 key is a seed. Vault, Go and libsodium put the public key after it.
enum { SEED_BYTES = 32, SEED_AND_PUBLIC_BYTES = 64 };

const char *const km_key_format_names[] = {"auto", "raw", "text", "hex", "base64", NULL};

void km_key_file_free(km_key_file *key) {
    km_buffer_free(&key->material);
    km_buffer_free(&key->notes);
}

static bool fits(const km_key_type *type, size_t len) {
    if (type->family == KM_FAMILY_HMAC)
        return len >= KM_MIN_HMAC_KEY_BYTES && len <= KM_MAX_HMAC_KEY_BYTES;
    return len == type->bits / 8 || (type->family == KM_FAMILY_EDDSA && len == SEED_AND_PUBLIC_BYTES);
}

static km_status wrong_size(const km_key_type *type, km_key_format format, size_t len) {
    if (type->family == KM_FAMILY_HMAC)
        return km_fail(KM_INVALID, "holds %zu bytes (read as %s), but a key of type hmac has %d to %d", len,
                       km_key_format_names[format], KM_MIN_HMAC_KEY_BYTES, KM_MAX_HMAC_KEY_BYTES);
    return km_fail(KM_INVALID, "holds %zu bytes (read as %s), but a key of type %s has %u%s", len,
                   km_key_format_names[format], type->name, type->bits / 8,
                   type->family == KM_FAMILY_EDDSA ? ", or 64 with its public key" : "");
}

// Hex may be wrapped, grouped by spaces or colons, or begin with 0x.
static bool decode_hex(km_span text, km_buffer *out) {
    KM_AUTO(km_buffer) digits = {0};
    for (size_t i = km_span_starts_with(text, "0x") || km_span_starts_with(text, "0X") ? 2 : 0; i < text.len; i++)
        if (!text.data[i] || !strchr(" \t\n:", text.data[i]))
            km_buffer_append_byte(&digits, text.data[i]);
    return km_hex_decode(km_buffer_span(&digits), "key", out).code == KM_OK;
}

// Either alphabet, padded or not.
static bool decode_base64(km_span text, km_buffer *out) {
    KM_AUTO(km_buffer) digits = {0};
    for (size_t i = 0; i < text.len; i++) {
        uint8_t digit = text.data[i];
        if (digit != '\n')
            km_buffer_append_byte(&digits, digit == '-' ? '+' : digit == '_' ? '/' : digit);
    }
    while (digits.len % 4 > 1)
        km_buffer_append_byte(&digits, '=');
    return km_base64_decode(km_buffer_span(&digits), KM_BASE64, "key", out).code == KM_OK;
}

static bool decode(km_span bytes, km_key_format format, km_buffer *out) {
    KM_AUTO(km_buffer) normal = {0};
    km_buffer_truncate(out, 0);
    if (format == KM_KEY_RAW) {
        km_buffer_append(out, bytes);
        return true;
    }
    if (km_text_normalize(bytes, "key", &normal).code != KM_OK)
        return false;
    km_span text = km_span_trim(km_buffer_span(&normal));
    if (format != KM_KEY_TEXT)
        return text.len > 0 && (format == KM_KEY_HEX ? decode_hex(text, out) : decode_base64(text, out));
    km_buffer_append(out, text);
    return text.len > 0 && km_utf8_valid(text) && !memchr(text.data, '\n', text.len);
}

// Whether an editor's hand shows: a line's end, spaces or a byte-order mark around printable text.
static bool is_saved_line(km_span bytes, km_buffer *line) {
    if (!decode(bytes, KM_KEY_TEXT, line) || line->len == bytes.len)
        return false;
    bool ascii = true;
    for (size_t i = 0; i < line->len; i++) {
        if (line->data[i] < ' ')
            return false;
        ascii = ascii && line->data[i] <= '~';
    }
    return ascii || km_utf8_valid(bytes); // Random bytes after a byte-order mark are good UTF-16 as often as not.
}

static km_status guess_format(km_span bytes, const km_key_type *type, km_key_file *out, km_key_format *format) {
    km_buffer *scratch = &out->material;
    // Hex digits are base64 digits too, but base64 of a key is next to never all hex.
    *format = decode(bytes, KM_KEY_HEX, scratch) ? KM_KEY_HEX : KM_KEY_BASE64;
    bool encoded = decode(bytes, *format, scratch);
    if (encoded && fits(type, scratch->len)) {
        out->read_as = fits(type, bytes.len) ? km_key_format_names[*format] : NULL;
        return KM_SUCCESS;
    }
    bool is_line = is_saved_line(bytes, scratch) && fits(type, scratch->len);
    if (is_line && !encoded)
        return km_fail(KM_INVALID, "holds a line of text that is neither hex nor base64; if its characters are the "
                                   "key, add --format text, or --format raw to count the line's end too");
    if (!encoded || (!is_line && fits(type, bytes.len))) {
        *format = KM_KEY_RAW;
        out->read_as = encoded || km_utf8_valid(bytes) ? "raw characters (--format says otherwise)" : NULL;
    }
    return KM_SUCCESS;
}

static km_status parse_bytes(km_span bytes, const km_key_file_hints *hints, km_key_file *out) {
    km_key_format format = hints->format;
    if (format == KM_KEY_AUTO)
        KM_TRY(guess_format(bytes, hints->type, out, &format));
    if (!decode(bytes, format, &out->material))
        return km_fail(KM_INVALID, "does not hold a key written as %s", km_key_format_names[format]);
    out->type = hints->type;
    return fits(hints->type, out->material.len) ? KM_SUCCESS : wrong_size(hints->type, format, out->material.len);
}

static KM_RESULT parse_ed25519(km_span bytes, const km_key_file_hints *hints, km_key_file *out) {
    KM_AUTO(km_key_file) bare = {0};
    KM_TRY(parse_bytes(bytes, hints, &bare));
    KM_OPENSSL(EVP_PKEY)
    key = EVP_PKEY_new_raw_private_key_ex(NULL, hints->type->algorithm, NULL, bare.material.data, SEED_BYTES);
    uint8_t public_key[SEED_AND_PUBLIC_BYTES - SEED_BYTES];
    if (!key || EVP_PKEY_get_raw_public_key(key, public_key, &(size_t){sizeof public_key}) != 1)
        return km_fail_openssl("reading the seed");

    km_span stated = km_span_from(km_buffer_span(&bare.material), SEED_BYTES);
    if (stated.len > 0 && !km_span_equal(stated, KM_SPAN(public_key)))
        return km_fail(KM_INVALID, "holds 64 bytes, but the last 32 are not the Ed25519 public key of the first 32");
    if (stated.len == 0) {
        km_buffer_append_text(&out->notes, "Took the 32 bytes for a private seed, though a public key looks the same. "
                                           "The seed's public key is ");
        km_base64_encode(KM_SPAN(public_key), KM_BASE64, &out->notes);
        km_buffer_append_byte(&out->notes, '\n');
    }
    out->type = hints->type;
    return km_private_key_to_der(key, &out->material);
}

// With its public key beside it, an Ed25519 key proves its own type.
static bool is_ed25519_pair(km_span bytes, km_key_file_hints *hints) {
    km_key_file_hints guess = {0};
    KM_AUTO(km_key_file) bare = {0};
    KM_AUTO(km_key_file) pair = {0};
    if (km_key_type_find(km_span_of("ed25519"), &guess.type).code != KM_OK ||
        parse_bytes(bytes, &guess, &bare).code != KM_OK || bare.material.len != SEED_AND_PUBLIC_BYTES ||
        parse_ed25519(bytes, &guess, &pair).code != KM_OK)
        return false;
    hints->type = guess.type;
    return true;
}

static KM_RESULT unsupported(const EVP_PKEY *key) {
    char curve[64] = "a curve without a name";
    const char *algorithm = EVP_PKEY_get0_type_name(key);
    if (EVP_PKEY_is_a(key, "EC")) {
        EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL);
        return km_fail(KM_INVALID, "holds an EC private key on %s; only P-256, P-384 and P-521 are supported", curve);
    }
    return km_fail(KM_INVALID, "holds a %d-bit %s private key; %s", EVP_PKEY_get_bits(key),
                   algorithm ? algorithm : "unknown",
                   EVP_PKEY_is_a(key, "RSA") ? "only 2048, 3072 and 4096 bits are supported"
                                             : "only RSA, ECDSA and Ed25519 are supported");
}

// A Keymill key has no place for these restrictions, but verifiers that have the key's certificate insist on them.
static void note_pss_restrictions(km_span pkcs8, km_buffer *notes) {
    KM_OPENSSL(EVP_PKEY) key = NULL;
    if (km_private_key_from_der(pkcs8, &key).code != KM_OK || !EVP_PKEY_is_a(key, "RSA-PSS"))
        return;
    km_buffer_append_text(notes, "The file marks the key for PSS signatures only. Keymill keeps it as a plain RSA key, "
                                 "so use a policy to allow only signing.\n");

    // OpenSSL leaves out a hash that is the default one.
    char hash[32] = "SHA1", mask_hash[32] = "SHA1";
    int salt_bytes = 0;
    if (EVP_PKEY_get_int_param(key, OSSL_PKEY_PARAM_RSA_PSS_SALTLEN, &salt_bytes) != 1)
        return;
    EVP_PKEY_get_utf8_string_param(key, OSSL_PKEY_PARAM_RSA_DIGEST, hash, sizeof hash, NULL);
    EVP_PKEY_get_utf8_string_param(key, OSSL_PKEY_PARAM_RSA_MGF1_DIGEST, mask_hash, sizeof mask_hash, NULL);
    const km_hash_type *known = NULL;
    if (strcmp(hash, mask_hash) == 0 && km_hash_type_find(km_span_of(hash), &known).code == KM_OK &&
        !known->import_only)
        km_buffer_printf(notes, "To keep to the file's PSS parameters, sign with --hash %s --salt %d.\n", known->name,
                         salt_bytes);
    else
        km_buffer_printf(notes,
                         "Keymill cannot sign with the file's PSS parameters (%s, and MGF1 with %s), so a verifier "
                         "that insists on them will refuse its signatures.\n",
                         hash, mask_hash);
}

static KM_RESULT accept_private_key(km_span pkcs8, const km_key_type *wanted, km_key_file *out) {
    KM_OPENSSL(EVP_PKEY) key = NULL;
    km_status status = km_pkcs8_import(pkcs8, &key);
    if (status.code != KM_OK)
        return km_fail(status.code, "cannot be imported: %s", status.message);
    const km_key_type *type = km_key_type_of(key);
    if (!type)
        return unsupported(key);
    if (wanted && wanted != type)
        return km_fail(KM_INVALID, "holds a private key of type %s, not %s", type->name, wanted->name);

    // Many verifiers take neither spelled-out curves nor compressed points.
    if (type->family == KM_FAMILY_ECDSA &&
        (!EVP_PKEY_set_utf8_string_param(key, OSSL_PKEY_PARAM_EC_ENCODING, OSSL_PKEY_EC_ENCODING_GROUP) ||
         !EVP_PKEY_set_utf8_string_param(key, OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT, "uncompressed")))
        return km_fail_openssl("naming the key's curve");
    if (type->family == KM_FAMILY_RSA)
        note_pss_restrictions(pkcs8, &out->notes);
    out->type = type;
    return km_private_key_to_der(key, &out->material);
}

static KM_RESULT parse_key(km_span bytes, km_key_file_hints hints, km_key_file *out) {
    bool symmetric = hints.type && !km_key_type_is_asymmetric(hints.type);
    if (hints.format == KM_KEY_AUTO) {
        KM_AUTO(km_buffer) pkcs8 = {0};
        km_status status = km_private_key_find(bytes, hints.passphrase, &pkcs8);
        if (status.code == KM_OK)
            return accept_private_key(km_buffer_span(&pkcs8), hints.type, out);
        if (status.code == KM_UNAUTHENTICATED && symmetric)
            return km_fail(KM_INVALID, "holds an encrypted private key, not a key of type %s", hints.type->name);
        if (status.code != KM_NOT_FOUND)
            return status;
    }
    if (symmetric)
        return parse_bytes(bytes, &hints, out);
    if (hints.type ? hints.type->family == KM_FAMILY_EDDSA : is_ed25519_pair(bytes, &hints))
        return parse_ed25519(bytes, &hints, out);
    if (hints.format != KM_KEY_AUTO)
        return km_fail(KM_INVALID, "needs no --format unless --type is symmetric or ed25519");
    return km_fail(KM_INVALID,
                   "holds %zu bytes that are no private key in PEM, DER or PKCS#12; for a symmetric key or an Ed25519 "
                   "seed, name its --type",
                   bytes.len);
}

static KM_RESULT parse_vault_export(const km_vault_export *export, km_key_file_hints hints, km_key_file *out) {
    // Vault exports an Ed25519 key in 64 bytes. What it exports in 32 is the public key or the HMAC key.
    bool wants_ed25519 = hints.type ? hints.type->family == KM_FAMILY_EDDSA : km_span_is(export->type, "ed25519");
    KM_AUTO(km_buffer) decoded = {0};
    if (wants_ed25519 && decode(export->value, KM_KEY_BASE64, &decoded) && decoded.len == SEED_BYTES)
        return km_fail(KM_INVALID, "holds only a public key or a symmetric key from Vault; export the signing-key");
    if (hints.type && !km_key_type_is_asymmetric(hints.type) && !km_span_starts_with(export->value, "-----"))
        hints.format = KM_KEY_BASE64;
    KM_TRY(parse_key(export->value, hints, out));
    if (!km_span_is(export->version, "1"))
        km_buffer_printf(&out->notes,
                         "This is version %.*s in Vault, and its ciphertexts and signatures name that number. An "
                         "import takes the key's next number; 'kmsctl migrate vault' keeps Vault's.\n",
                         KM_SHOW(export->version));
    return KM_SUCCESS;
}

km_status km_key_file_parse(km_span bytes, const km_key_file_hints *hints, km_key_file *out) {
    if (bytes.len == 0)
        return km_fail(KM_INVALID, "is empty");
    if (hints->format != KM_KEY_AUTO)
        return parse_key(bytes, *hints, out);

    KM_AUTO(km_arena) arena = {0};
    km_vault_export export;
    km_status status = km_vault_export_parse(bytes, &arena, &export);
    if (status.code == KM_NOT_FOUND)
        return parse_key(bytes, *hints, out);
    KM_TRY(status);
    return parse_vault_export(&export, *hints, out);
}
