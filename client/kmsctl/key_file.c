#include "client/kmsctl/key_file.h"

#include <openssl/core_names.h>

#include "client/kmsctl/private_key_file.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/key_der.h"
#include "common/limits.h"
#include "common/utf8.h"

const char *const km_key_format_names[] = {"auto", "raw", "text", "hex", "base64", NULL};

void km_key_file_free(km_key_file *key) {
    km_buffer_free(&key->material);
}

static bool fits(const km_key_type *type, size_t len) {
    if (type->family == KM_FAMILY_HMAC)
        return len >= KM_MIN_HMAC_KEY_BYTES && len <= KM_MAX_HMAC_KEY_BYTES;
    return len == type->bits / 8;
}

static km_status wrong_size(const km_key_type *type, km_key_format format, size_t len) {
    if (type->family == KM_FAMILY_HMAC)
        return km_fail(KM_INVALID, "holds %zu bytes (read as %s), but a key of type hmac has %d to %d", len,
                       km_key_format_names[format], KM_MIN_HMAC_KEY_BYTES, KM_MAX_HMAC_KEY_BYTES);
    return km_fail(KM_INVALID, "holds %zu bytes (read as %s), but a key of type %s has %u", len,
                   km_key_format_names[format], type->name, type->bits / 8);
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
        out->read_as = encoded ? "raw characters (--format says otherwise)" : NULL;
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

static km_status parse_seed(km_span bytes, const km_key_file_hints *hints, km_key_file *out) {
    KM_AUTO(km_key_file) seed = {0};
    KM_TRY(parse_bytes(bytes, hints, &seed));
    KM_OPENSSL(EVP_PKEY)
    key = EVP_PKEY_new_raw_private_key_ex(NULL, hints->type->algorithm, NULL, seed.material.data, seed.material.len);
    if (!key)
        return km_fail_openssl("reading the seed");
    out->type = hints->type;
    return km_private_key_to_der(key, &out->material);
}

static km_status unsupported(const EVP_PKEY *key) {
    char curve[64] = "";
    const char *algorithm = EVP_PKEY_get0_type_name(key);
    EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL);
    return km_fail(KM_INVALID, "holds a %d-bit %s private key%s%s, which is not a supported type",
                   EVP_PKEY_get_bits(key), algorithm ? algorithm : "unknown", *curve ? " on " : "", curve);
}

static km_status accept_private_key(EVP_PKEY *key, const km_key_type *wanted, km_key_file *out) {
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
    out->type = type;
    return km_private_key_to_der(key, &out->material);
}

km_status km_key_file_parse(km_span bytes, const km_key_file_hints *hints, km_key_file *out) {
    const km_key_type *type = hints->type;
    bool symmetric = type && !km_key_type_is_asymmetric(type), seeded = type && type->family == KM_FAMILY_EDDSA;
    if (bytes.len == 0)
        return km_fail(KM_INVALID, "is empty");
    if (hints->format != KM_KEY_AUTO && !symmetric && !seeded)
        return km_fail(KM_INVALID, "needs no --format unless --type is symmetric or ed25519");
    if (hints->format == KM_KEY_AUTO) {
        KM_OPENSSL(EVP_PKEY) key = NULL;
        km_status status = km_private_key_file_parse(bytes, hints->passphrase, &key);
        if (status.code == KM_OK)
            return accept_private_key(key, type, out);
        if (status.code == KM_UNAUTHENTICATED && symmetric)
            return km_fail(KM_INVALID, "holds an encrypted private key, not a key of type %s", type->name);
        if (status.code != KM_NOT_FOUND)
            return status;
    }
    if (symmetric)
        return parse_bytes(bytes, hints, out);
    if (seeded)
        return parse_seed(bytes, hints, out);
    return km_fail(KM_INVALID,
                   "holds %zu bytes that are no private key in PEM, DER or PKCS#12; for a symmetric key, "
                   "name its --type",
                   bytes.len);
}
