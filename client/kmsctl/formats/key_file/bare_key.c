#include "client/kmsctl/formats/key_file/bare_key.h"

#include "common/base/limits.h"
#include "common/base/utf8.h"
#include "common/crypto/key_der.h"
#include "common/formats/encoding.h"
#include "common/system/file.h"

// An Ed25519 key is a seed. Vault, Go and libsodium put the public key after it.
enum { SEED_BYTES = 32, SEED_AND_PUBLIC_BYTES = 64 };

static bool fits(const km_key_type *type, size_t len) {
    if (type->family == KM_FAMILY_HMAC)
        return len >= KM_MIN_HMAC_KEY_BYTES && len <= KM_MAX_HMAC_KEY_BYTES;
    return len == type->bits / 8 || (type->family == KM_FAMILY_EDDSA && len == SEED_AND_PUBLIC_BYTES);
}

static KM_RESULT wrong_size(const km_key_type *type, km_key_format format, size_t len) {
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

static KM_RESULT guess_format(km_span bytes, const km_key_type *type, km_key_file *out, km_key_format *format) {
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

km_status km_bare_key_parse_bytes(km_span bytes, const km_key_file_hints *hints, km_key_file *out) {
    km_key_format format = hints->format;
    if (format == KM_KEY_AUTO)
        KM_TRY(guess_format(bytes, hints->type, out, &format));
    if (!decode(bytes, format, &out->material))
        return km_fail(KM_INVALID, "does not hold a key written as %s", km_key_format_names[format]);
    out->type = hints->type;
    return fits(hints->type, out->material.len) ? KM_SUCCESS : wrong_size(hints->type, format, out->material.len);
}

km_status km_bare_key_parse_ed25519(km_span bytes, const km_key_file_hints *hints, km_key_file *out) {
    KM_AUTO(km_key_file) bare = {0};
    KM_TRY(km_bare_key_parse_bytes(bytes, hints, &bare));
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

bool km_bare_key_is_ed25519_pair(km_span bytes, km_key_file_hints *hints) {
    km_key_file_hints guess = {0};
    KM_AUTO(km_key_file) bare = {0};
    KM_AUTO(km_key_file) pair = {0};
    if (km_key_type_find(km_span_of("ed25519"), &guess.type).code != KM_OK ||
        km_bare_key_parse_bytes(bytes, &guess, &bare).code != KM_OK || bare.material.len != SEED_AND_PUBLIC_BYTES ||
        km_bare_key_parse_ed25519(bytes, &guess, &pair).code != KM_OK)
        return false;
    hints->type = guess.type;
    return true;
}

bool km_bare_key_is_seed_sized(km_span base64) {
    KM_AUTO(km_buffer) bytes = {0};
    return decode(base64, KM_KEY_BASE64, &bytes) && bytes.len == SEED_BYTES;
}
