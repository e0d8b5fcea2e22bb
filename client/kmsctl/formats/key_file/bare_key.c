#include "client/kmsctl/formats/key_file/bare_key.h"

#include "common/base/utf8.h"
#include "common/crypto/key_der.h"
#include "common/crypto/key_family.h"
#include "common/crypto/seed_key.h"
#include "common/formats/encoding.h"
#include "common/system/file.h"

// Vault, Go and libsodium put a pair's public key after its seed.
static bool may_have_public_key(const km_key_type *type) {
    return type->family->pair_from_seed != NULL;
}

static bool is_seed_and_public_key(const km_key_type *type, size_t len) {
    return may_have_public_key(type) && len == type->key_bytes + type->raw_public_key_bytes;
}

static bool fits(const km_key_type *type, size_t len) {
    if (type->max_key_bytes)
        return len >= type->key_bytes && len <= type->max_key_bytes;
    return len == type->key_bytes || is_seed_and_public_key(type, len);
}

static KM_RESULT wrong_size(const km_key_type *type, km_key_format format, size_t len) {
    KM_AUTO(km_buffer) sizes = {0};
    km_buffer_printf(&sizes, "%zu", type->key_bytes);
    if (type->max_key_bytes)
        km_buffer_printf(&sizes, " to %zu", type->max_key_bytes);
    if (may_have_public_key(type))
        km_buffer_printf(&sizes, ", or %zu with its public key", type->key_bytes + type->raw_public_key_bytes);
    return km_fail(KM_INVALID, "holds %zu bytes (read as %s), but a key of type %s has %s", len,
                   km_key_format_names[format], type->name, km_buffer_text(&sizes));
}

// Hex may be wrapped, grouped by spaces or colons, or begin with 0x.
static bool decode_hex(km_span text, km_buffer *out) {
    KM_AUTO(km_buffer) digits = {0};
    if (km_span_starts_with(text, "0x") || km_span_starts_with(text, "0X"))
        text = km_span_from(text, 2);
    for (size_t i = 0; i < text.len; i++)
        if (!text.data[i] || !strchr(" \t\n:", text.data[i]))
            km_buffer_append_byte(&digits, text.data[i]);
    return km_hex_decode(km_buffer_span(&digits), "key", out).code == KM_OK;
}

// It takes either alphabet, with or without padding.
static bool decode_base64(km_span text, km_buffer *out) {
    KM_AUTO(km_buffer) digits = {0};
    for (size_t i = 0; i < text.len; i++) {
        uint8_t digit = text.data[i];
        if (digit == '-')
            digit = '+';
        else if (digit == '_')
            digit = '/';
        if (digit != '\n')
            km_buffer_append_byte(&digits, digit);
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

// Whether the bytes look like one line that an editor saved: printable text with a line's end, spaces or a byte-order
// mark around it.
static bool is_saved_line(km_span bytes, km_buffer *line) {
    if (!decode(bytes, KM_KEY_TEXT, line) || line->len == bytes.len)
        return false;
    bool ascii = true;
    for (size_t i = 0; i < line->len; i++) {
        if (line->data[i] < ' ')
            return false;
        ascii = ascii && line->data[i] <= '~';
    }
    // Random bytes after a byte-order mark often happen to be valid UTF-16, so UTF-16 counts only if it is all ASCII.
    return ascii || km_utf8_valid(bytes);
}

static KM_RESULT guess_format(km_span bytes, const km_key_type *type, km_key_file *out, km_key_format *format) {
    km_buffer *scratch = &out->material;
    // Hex digits are base64 digits too, but base64 of a key is almost never all hex.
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

km_status km_bare_key_parse_seed(km_span bytes, const km_key_file_hints *hints, km_key_file *out) {
    const km_key_type *type = hints->type;
    KM_AUTO(km_key_file) bare = {0};
    KM_TRY(km_bare_key_parse_bytes(bytes, hints, &bare));
    out->type = type;
    if (type->algorithm_id.len > 0) {
        km_seed_key_write(type, bare.material.data, &out->material);
        return KM_SUCCESS;
    }

    KM_OPENSSL(EVP_PKEY) key = type->family->pair_from_seed(type, bare.material.data);
    if (!key)
        return km_fail_openssl("read the seed");
    KM_AUTO(km_buffer) public_key = {0};
    KM_TRY(km_raw_public_key(type, key, &public_key));

    km_span stated = km_span_from(km_buffer_span(&bare.material), type->key_bytes);
    if (stated.len > 0 && !km_span_equal(stated, km_buffer_span(&public_key)))
        return km_fail(KM_INVALID, "holds %zu bytes, but the last %zu are not the %s public key of the first %zu",
                       bare.material.len, stated.len, type->algorithm, type->key_bytes);
    if (stated.len == 0) {
        km_buffer_printf(&out->notes,
                         "Took the %zu bytes for a private seed, though a public key looks the same. "
                         "The seed's public key is ",
                         type->key_bytes);
        km_base64_encode(km_buffer_span(&public_key), KM_BASE64, &out->notes);
        km_buffer_append_byte(&out->notes, '\n');
    }
    return km_private_key_to_der(key, &out->material);
}

static bool is_pair_of_type(km_span bytes, const km_key_type *type) {
    const km_key_file_hints guess = {.type = type};
    KM_AUTO(km_key_file) bare = {0};
    KM_AUTO(km_key_file) pair = {0};
    return km_bare_key_parse_bytes(bytes, &guess, &bare).code == KM_OK &&
           is_seed_and_public_key(type, bare.material.len) &&
           km_bare_key_parse_seed(bytes, &guess, &pair).code == KM_OK;
}

const km_key_type *km_bare_key_pair_type(km_span bytes) {
    for (const km_key_type *type = km_key_types; type < km_key_types + km_key_type_count; type++)
        if (may_have_public_key(type) && is_pair_of_type(bytes, type))
            return type;
    return NULL;
}

bool km_bare_key_is_seed_sized(const km_key_type *type, km_span base64) {
    KM_AUTO(km_buffer) bytes = {0};
    return may_have_public_key(type) && decode(base64, KM_KEY_BASE64, &bytes) && bytes.len == type->key_bytes;
}
