#include "client/kmsctl/offline/usage_files.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <zstd.h>

#include "common/formats/json.h"

enum { CHUNK_BYTES = 64 * 1024 };
// A line's event follows its sequence number, and ends within this many bytes.
enum { EVENT_END_BYTES = 64 };
#define SEGMENT_EVENT "\"event\":\"segment\""

static int is_segment(const struct dirent *entry) {
    size_t len = strlen(entry->d_name), suffix = strlen(KM_USAGE_SUFFIX);
    return len > suffix && strcmp(entry->d_name + len - suffix, KM_USAGE_SUFFIX) == 0;
}

km_status km_usage_list_segments(const char *folder, km_arena *arena, const char ***names, size_t *count) {
    struct dirent **entries = NULL;
    int found = scandir(folder, &entries, is_segment, alphasort);
    if (found < 0)
        return km_fail(KM_NOT_FOUND, "cannot read the folder %.160s: %m", folder);
    *names = KM_ARENA_NEW(arena, const char *, (size_t)found);
    for (*count = 0; *count < (size_t)found; ++*count) {
        (*names)[*count] = km_arena_text(arena, km_span_of(entries[*count]->d_name));
        free(entries[*count]);
    }
    free(entries);
    return found ? KM_SUCCESS : km_fail(KM_NOT_FOUND, "%.160s holds no file that ends in " KM_USAGE_SUFFIX, folder);
}

// Leaves the start of an unfinished line in *text.
static KM_RESULT handle_lines(km_buffer *text, km_usage_line_handler *handle, void *context) {
    km_span rest = km_buffer_span(text);
    while (rest.len > 0 && memchr(rest.data, '\n', rest.len))
        KM_TRY(handle(context, km_span_split(&rest, '\n')));
    if (rest.len > KM_USAGE_MAX_LINE_BYTES)
        return km_fail(KM_DATA_LOSS, "a line is longer than %d bytes", KM_USAGE_MAX_LINE_BYTES);
    km_buffer_consume(text, text->len - rest.len);
    return KM_SUCCESS;
}

static KM_RESULT decompress(FILE *file, ZSTD_DCtx *decompressor, km_usage_line_handler *handle, void *context,
                            bool *torn) {
    KM_AUTO(km_secret) chunk = km_secret_new(CHUNK_BYTES);
    KM_AUTO(km_buffer) text = {0};
    size_t missing = 0;
    for (;;) {
        size_t got = fread(chunk.data, 1, chunk.len, file);
        if (got == 0)
            break;
        ZSTD_inBuffer in = {chunk.data, got, 0};
        for (bool more = true; more;) {
            ZSTD_outBuffer out = {km_buffer_reserve(&text, CHUNK_BYTES), CHUNK_BYTES, 0};
            missing = ZSTD_decompressStream(decompressor, &out, &in);
            if (ZSTD_isError(missing))
                return km_fail(KM_DATA_LOSS, "the file is damaged: %s", ZSTD_getErrorName(missing));
            text.len += out.pos;
            KM_TRY(handle_lines(&text, handle, context));
            more = in.pos < in.size || (out.pos == out.size && missing > 0);
        }
    }

    if (ferror(file))
        return km_fail(KM_UNAVAILABLE, "cannot read it: %m");
    *torn = missing > 0;
    return text.len > 0 && !*torn ? handle(context, km_buffer_span(&text)) : KM_SUCCESS;
}

km_status km_usage_read_segment(const char *folder, const char *name, km_usage_line_handler *handle, void *context,
                                bool *torn) {
    KM_AUTO(km_buffer) path = {0};
    km_buffer_printf(&path, "%s/%s", folder, name);
    FILE *file = fopen(km_buffer_text(&path), "rbe");
    if (!file)
        return km_fail(KM_UNAVAILABLE, "cannot read %.160s: %m", km_buffer_text(&path));
    ZSTD_DCtx *decompressor = ZSTD_createDCtx();
    km_status status = decompressor ? decompress(file, decompressor, handle, context, torn)
                                    : km_fail(KM_INTERNAL, "cannot set up Zstandard");
    ZSTD_freeDCtx(decompressor);
    fclose(file);
    return status.code == KM_OK ? status : km_fail(status.code, "%.80s: %s", name, status.message);
}

// Each file's first line names the key of that file, and is itself under that key.
static KM_RESULT choose_key(km_usage_stream *stream, const km_json *header) {
    int64_t format = 1, generation = 1;
    if (km_json_to_i64(km_json_get(header, "format"), &format) && (format < 1 || format > KM_USAGE_FORMAT))
        return km_fail(KM_UNSUPPORTED, "it has format %lld; use a newer kmsctl", (long long)format);
    if (format > 1 && !km_json_to_i64(km_json_get(header, "key_generation"), &generation))
        return km_fail(KM_DATA_LOSS, "its first record was edited");
    if (generation < 1 || generation > stream->keys->generation)
        return km_fail(KM_DATA_LOSS, "it names generation %lld of the audit key, which this database does not have",
                       (long long)generation);
    if (generation < stream->key_generation)
        return km_fail(KM_DATA_LOSS, "it is under an audit key that an earlier file had already replaced");

    stream->key_generation = (uint32_t)generation;
    if (stream->key_generation == stream->keys->generation)
        return km_usage_chain_set_key(&stream->chain, KM_SPAN(stream->keys->audit));
    const km_retired_keys *retired = km_key_history_find(stream->history, stream->key_generation);
    return retired ? km_usage_chain_set_key(&stream->chain, KM_SPAN(retired->keys.audit)) : stream->history->fault;
}

// The first line that is read says where the chain stands. Its MAC, checked next, covers that claim.
static KM_RESULT begin(km_usage_stream *stream, km_span line) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) previous = {0};
    const km_json *header = NULL;
    int64_t format = 0, segment = 0, sequence = 0;
    if (km_json_parse(line, "record", &arena, &header).code != KM_OK ||
        !km_json_to_i64(km_json_get(header, "format"), &format) ||
        !km_json_to_i64(km_json_get(header, "segment"), &segment) ||
        !km_json_to_i64(km_json_get(header, "sequence"), &sequence) || sequence < 1 ||
        km_hex_decode(km_json_string(km_json_get(header, "previous")), "MAC", &previous).code != KM_OK ||
        previous.len != KM_USAGE_MAC_BYTES ||
        !km_span_to_text(km_json_string(km_json_get(header, "stream")), stream->name, sizeof stream->name))
        return km_fail(KM_DATA_LOSS, "its first record was edited, dropped or reordered");

    KM_TRY(choose_key(stream, header));
    if (segment != 1 && !stream->may_be_pruned)
        return km_fail(KM_DATA_LOSS, "the segments before it were dropped; if that was on purpose, add --pruned");
    stream->first_segment = (uint64_t)segment;
    stream->chain.sequence = (uint64_t)sequence - 1;
    memcpy(stream->chain.mac, previous.data, KM_USAGE_MAC_BYTES);
    return KM_SUCCESS;
}

// A file that was deleted while a coordinator wrote it leaves a gap before the next. Other faults are left to the
// chain.
static KM_RESULT begin_next_file(km_usage_stream *stream, km_span header_line) {
    KM_AUTO(km_arena) arena = {0};
    const km_json *header = NULL;
    int64_t sequence = 0;
    if (km_json_parse(header_line, "record", &arena, &header).code != KM_OK ||
        !km_json_to_i64(km_json_get(header, "sequence"), &sequence))
        return KM_SUCCESS;

    int64_t expected = (int64_t)stream->chain.sequence + 1;
    if (sequence == expected)
        return choose_key(stream, header);
    if (sequence < expected)
        return KM_SUCCESS;
    return km_fail(KM_DATA_LOSS,
                   "records %llu to %lld, before this file, were dropped or reordered; to check the rest, copy the "
                   "files from here on to another folder and use --pruned",
                   (unsigned long long)stream->chain.sequence + 1, (long long)sequence - 1);
}

static void look_for_heads(km_usage_stream *stream) {
    for (const char *const *head = stream->heads; head && *head; head++) {
        km_span rest = km_span_of(*head);
        uint64_t sequence = 0;
        if (!km_span_is(km_span_split(&rest, ':'), stream->name) ||
            !km_span_to_u64(km_span_split(&rest, ':'), &sequence) || sequence != stream->chain.sequence)
            continue;
        char mac[2 * KM_USAGE_MAC_BYTES + 1];
        km_hex_format(KM_SPAN(stream->chain.mac), mac);
        if (km_span_is(rest, mac))
            stream->heads_found++;
    }
}

// The line is authentic by now, so its members stand in the order in which they were written.
static void count_event(km_usage_stream *stream, km_span line) {
    km_span_split(&line, ',');
    km_span event = km_span_split(&line, ',');
    if (km_span_is(event, "\"event\":\"call\""))
        stream->records++;
    stream->ended = km_span_is(event, "\"event\":\"end\"");
    if (km_span_is(event, "\"event\":\"lost\"")) {
        uint64_t lost = 0;
        km_span_split(&line, ',');
        km_span_split(&line, ':');
        if (km_span_to_u64(km_span_split(&line, ','), &lost))
            stream->lost_records += lost;
    }
}

km_status km_usage_stream_check(void *context, km_span line) {
    km_usage_stream *stream = context;
    if (!stream->chain.hmac)
        KM_TRY(begin(stream, line));
    else if (memmem(line.data, KM_MIN(line.len, EVENT_END_BYTES), SEGMENT_EVENT, strlen(SEGMENT_EVENT)))
        KM_TRY(begin_next_file(stream, line));
    KM_TRY(km_usage_chain_check(&stream->chain, line));
    count_event(stream, line);
    look_for_heads(stream);
    return KM_SUCCESS;
}

const char *km_usage_stream_head(const km_usage_stream *stream, km_arena *arena) {
    char mac[2 * KM_USAGE_MAC_BYTES + 1];
    km_hex_format(KM_SPAN(stream->chain.mac), mac);
    return km_arena_printf(arena, "%s:%llu:%s", stream->name, (unsigned long long)stream->chain.sequence, mac);
}

void km_usage_stream_free(km_usage_stream *stream) {
    km_usage_chain_free(&stream->chain);
}
