#include "client/kmsctl/offline/root_keys/share.h"

#include <ctype.h>

#include <openssl/evp.h>

#include "common/base/search.h"
#include "common/crypto/wrap.h"
#include "common/formats/encoding.h"

#define FORMAT "v1"
enum { CHECKSUM_BYTES = 4, SEPARATORS = 8 };

bool km_split_equal(const km_split *a, const km_split *b) {
    return memcmp(a->key_id, b->key_id, sizeof a->key_id) == 0 && memcmp(a->id, b->id, sizeof a->id) == 0 &&
           a->threshold == b->threshold && a->count == b->count;
}

km_status km_share_format(const km_share *share, km_buffer *out) {
    size_t start = out->len;
    km_buffer_append_text(out, KM_SHARE_MAGIC ":" FORMAT ":");
    km_hex_encode(KM_SPAN(share->split.key_id), out);
    km_buffer_append_byte(out, ':');
    km_hex_encode(KM_SPAN(share->split.id), out);
    km_buffer_printf(out, ":%u:%u:%u:", share->split.threshold, share->split.count, share->number);
    km_hex_encode(KM_SPAN(share->value), out);

    uint8_t digest[EVP_MAX_MD_SIZE];
    if (!EVP_Q_digest(NULL, "SHA2-256", NULL, out->data + start, out->len - start, digest, NULL))
        return km_fail_openssl("compute a share's checksum");
    km_buffer_append_byte(out, ':');
    km_hex_encode((km_span){digest, CHECKSUM_BYTES}, out);
    km_buffer_append_byte(out, '\n');
    return KM_SUCCESS;
}

static bool take_hex(km_span *fields, uint8_t *out, size_t len) {
    KM_AUTO(km_buffer) bytes = {0};
    if (km_hex_decode(km_span_split(fields, ':'), "share", &bytes).code != KM_OK || bytes.len != len)
        return false;
    memcpy(out, bytes.data, len);
    return true;
}

static bool take_number(km_span *fields, unsigned *out) {
    uint64_t number = 0;
    if (!km_span_to_u64(km_span_split(fields, ':'), &number) || number < 1 || number > KM_MAX_SHARES)
        return false;
    *out = (unsigned)number;
    return true;
}

static KM_RESULT damaged(const char *how) {
    return km_fail(KM_INVALID, "holds a share that is mistyped or damaged: %s; check it against another copy", how);
}

static KM_RESULT take_fields(km_span fields, km_share *out) {
    km_split *split = &out->split;
    if (!take_hex(&fields, split->key_id, sizeof split->key_id))
        return damaged("the key's id is not 32 hex digits");
    if (!take_hex(&fields, split->id, sizeof split->id))
        return damaged("the split's id is not 16 hex digits");
    if (!take_number(&fields, &split->threshold) || !take_number(&fields, &split->count) ||
        !take_number(&fields, &out->number) || split->threshold < KM_MIN_SHARE_THRESHOLD ||
        split->threshold > split->count || out->number > split->count)
        return damaged("its three small numbers do not fit together");
    return take_hex(&fields, out->value, sizeof out->value) ? KM_SUCCESS : damaged("its value is not 64 hex digits");
}

km_status km_share_parse(km_span text, km_share *out) {
    KM_AUTO(km_buffer) line = {0};
    size_t separators = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (!isspace(text.data[i]))
            km_buffer_append_byte(&line, (uint8_t)tolower(text.data[i]));
        if (text.data[i] == ':')
            separators++;
    }

    km_span fields = km_buffer_span(&line);
    if (!km_span_is(km_span_split(&fields, ':'), KM_SHARE_MAGIC))
        return km_fail(KM_NOT_FOUND, "holds no share");
    if (!km_span_is(km_span_split(&fields, ':'), FORMAT))
        return km_fail(KM_INVALID, "holds a share that is damaged, or from a newer Keymill");
    if (km_span_contains(fields, KM_SHARE_MAGIC))
        return km_fail(KM_INVALID, "holds more than one share; give each in a file of its own");
    if (separators != SEPARATORS)
        return damaged(separators < SEPARATORS ? "it is cut short, or lacks a colon" : "it has too many colons");
    KM_TRY(take_fields(fields, out));

    // Writing the share again gives the checksum that it ought to have.
    KM_AUTO(km_buffer) expected = {0};
    KM_TRY(km_share_format(out, &expected));
    km_buffer_append_byte(&line, '\n');
    if (line.len != expected.len || CRYPTO_memcmp(line.data, expected.data, line.len) != 0)
        return damaged("it does not match its checksum");
    return KM_SUCCESS;
}
