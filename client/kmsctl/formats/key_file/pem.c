#include "client/kmsctl/formats/key_file/pem.h"

#include <ctype.h>

#include "common/formats/encoding.h"

#define BEGIN "-----BEGIN "
#define DASHES "-----"

void km_pem_block_free(km_pem_block *block) {
    km_buffer_free(&block->body);
    km_buffer_free(&block->dek_info);
}

// Takes what comes before the mark, and drops the mark. False, with nothing taken, if there is none.
static bool take_until(km_span *in, const char *mark, km_span *before) {
    const uint8_t *found = in->len > 0 ? memmem(in->data, in->len, mark, strlen(mark)) : NULL;
    if (!found)
        return false;
    *before = (km_span){in->data, (size_t)(found - in->data)};
    *in = km_span_from(*in, before->len + strlen(mark));
    return true;
}

// Drops lines that are commented out, and undoes the escapes of a JSON string or an environment file. PEM has no
// backslash of its own, and text that was quoted twice has two for one.
static void unescape(km_span text, km_buffer *out) {
    while (text.len > 0) {
        km_span line = km_span_trim(km_span_split(&text, '\n'));
        if (km_span_starts_with(line, "#"))
            continue;
        for (km_span plain; take_until(&line, "\\", &plain);) {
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
static KM_RESULT read_contents(km_span contents, km_pem_block *out) {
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
        return km_fail(KM_INVALID, "holds a private key in PEM that is damaged: its lines are not whole base64");
    return KM_SUCCESS;
}

static bool names_private_key(km_span label) {
    km_span kind;
    return take_until(&label, "PRIVATE KEY", &kind) && label.len == 0;
}

km_status km_pem_find_private_key(km_span text, km_pem_block *out) {
    KM_AUTO(km_buffer) unescaped = {0};
    unescape(text, &unescaped);
    size_t count = 0;
    km_span rest = km_buffer_span(&unescaped), skipped, label, found = {0}, contents;
    while (take_until(&rest, BEGIN, &skipped) && take_until(&rest, DASHES, &label)) {
        if (!names_private_key(label))
            continue;
        if (++count > 1)
            return km_fail(KM_INVALID, "holds more than one private key; import them one at a time");
        found = km_span_starts_with(label, "OPENSSH") ? (km_span){0} : rest;
    }
    if (found.len == 0)
        return km_fail(KM_NOT_FOUND, "holds no private key in PEM");
    // The next dashes have to be this block's end, and not a later block's beginning.
    if (!take_until(&found, DASHES, &contents) || !km_span_starts_with(found, "END "))
        return km_fail(KM_INVALID, "ends inside its private key; check that it was copied whole");
    return read_contents(contents, out);
}
