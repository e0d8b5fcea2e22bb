#include "client/kmsctl/formats/key_file/pem.h"

#include <ctype.h>

#include "common/base/search.h"
#include "common/formats/encoding.h"

#define BEGIN "-----BEGIN "
#define DASHES "-----"

void km_pem_block_free(km_pem_block *block) {
    km_buffer_free(&block->body);
    km_buffer_free(&block->dek_info);
}

// Drops lines that are commented out, and undoes the escapes of a JSON string or an environment file. PEM has no
// backslash of its own, and text that was quoted twice has two for one.
static void unescape(km_span text, km_buffer *out) {
    while (text.len > 0) {
        km_span line = km_span_trim(km_span_split(&text, '\n'));
        if (km_span_starts_with(line, "#"))
            continue;
        for (km_span plain; km_span_take_until(&line, "\\", &plain);) {
            km_buffer_append(out, plain);
            if (km_span_starts_with(line, "n") || km_span_starts_with(line, "r")) {
                km_buffer_append_byte(out, '\n');
                line = km_span_from(line, 1);
            }
        }
        km_buffer_append(out, line);
        km_buffer_append_byte(out, '\n');
    }
}

static km_span take_word(km_span *in) {
    *in = km_span_trim(*in);
    km_span word = {in->data, 0};
    while (word.len < in->len && !isspace(in->data[word.len]))
        word.len++;
    *in = km_span_from(*in, word.len);
    return word;
}

// It reads words and not lines, since a shell turns line breaks into spaces.
static KM_RESULT read_contents(km_span contents, const char *what, km_pem_block *out) {
    KM_AUTO(km_buffer) digits = {0};
    for (km_span word = take_word(&contents); word.len > 0; word = take_word(&contents)) {
        if (word.data[word.len - 1] != ':') {
            km_buffer_append(&digits, word);
            continue;
        }
        km_span value = take_word(&contents);
        if (value.len > 0 && memchr(value.data, ':', value.len))
            return km_fail(KM_INVALID, "holds an encrypted private key whose header lines have lost their line breaks");
        if (km_span_is(word, "DEK-Info:"))
            km_buffer_append(&out->dek_info, value);
    }
    if (km_base64_decode(km_buffer_span(&digits), KM_BASE64, "key", &out->body).code != KM_OK)
        return km_fail(KM_INVALID, "holds a %s in PEM that is damaged: its lines are not whole base64", what);
    return KM_SUCCESS;
}

// `rest` is what follows a block's BEGIN line.
static KM_RESULT read_block(km_span rest, const char *what, km_pem_block *out) {
    // The next dashes have to be this block's end, and not a later block's beginning.
    km_span contents;
    if (!km_span_take_until(&rest, DASHES, &contents) || !km_span_starts_with(rest, "END "))
        return km_fail(KM_INVALID, "ends inside its %s; check that it was copied whole", what);
    return read_contents(contents, what, out);
}

static bool take_label(km_span *in, km_span *label) {
    km_span skipped;
    return km_span_take_until(in, BEGIN, &skipped) && km_span_take_until(in, DASHES, label);
}

static bool ends_with(km_span label, const char *ending) {
    km_span kind;
    return km_span_take_until(&label, ending, &kind) && label.len == 0;
}

km_status km_pem_find_private_key(km_span text, km_pem_block *out) {
    KM_AUTO(km_buffer) unescaped = {0};
    unescape(text, &unescaped);
    size_t count = 0;
    km_span rest = km_buffer_span(&unescaped), label, found = {0};
    while (take_label(&rest, &label)) {
        if (!ends_with(label, "PRIVATE KEY"))
            continue;
        if (++count > 1)
            return km_fail(KM_INVALID, "holds more than one private key; import them one at a time");
        found = km_span_starts_with(label, "OPENSSH") ? (km_span){0} : rest;
    }
    if (found.len == 0)
        return km_fail(KM_NOT_FOUND, "holds no private key in PEM");
    return read_block(found, "private key", out);
}

km_status km_pem_find_public_key(km_span text, km_pem_block *out) {
    KM_AUTO(km_buffer) unescaped = {0};
    unescape(text, &unescaped);
    km_span rest = km_buffer_span(&unescaped), label, key = {0}, certificate = {0};
    while (take_label(&rest, &label)) {
        if (ends_with(label, "CERTIFICATE") && certificate.len == 0)
            certificate = rest;
        if (!ends_with(label, "PUBLIC KEY"))
            continue;
        if (key.len > 0)
            return km_fail(KM_INVALID, "holds more than one public key; import them one at a time");
        key = rest;
    }
    if (key.len > 0)
        return read_block(key, "public key", out);
    if (certificate.len > 0)
        return read_block(certificate, "certificate", out);
    return km_fail(KM_NOT_FOUND, "holds no public key in PEM");
}
