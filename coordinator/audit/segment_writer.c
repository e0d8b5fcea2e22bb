#include "coordinator/audit/segment_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "common/base/log.h"
#include "common/formats/json.h"
#include "common/system/file.h"

struct km_segment_writer {
    char *folder, *stream;
    size_t segment_bytes;
    unsigned segment;     // The number of the open file, or else of the next one.
    km_buffer path;       // Of that file.
    int fd;               // -1 between files.
    size_t written_bytes; // Of the open file.
    km_usage_chain chain;
    uint32_t key_generation; // Of the chain's key.
    ZSTD_CCtx *compressor;
    km_buffer lines, compressed;
};

static KM_RESULT make_folder(const char *folder) {
    if ((mkdir(folder, 0700) != 0 && errno != EEXIST) || access(folder, R_OK | W_OK | X_OK) != 0)
        return km_fail(KM_PRECONDITION, "cannot write to the audit folder %.120s: %m", folder);
    return KM_SUCCESS;
}

// A record repeats those just before it, and its MAC repeats nothing. So a small table of earlier matches is faster
// than the level's own, and finds as much.
static KM_RESULT set_up_compressor(ZSTD_CCtx *compressor) {
    if (!compressor || ZSTD_isError(ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, 1)) ||
        ZSTD_isError(ZSTD_CCtx_setParameter(compressor, ZSTD_c_hashLog, 10)))
        return km_fail(KM_INTERNAL, "cannot set up Zstandard");
    return KM_SUCCESS;
}

km_status km_segment_writer_open(const char *folder, const char *stream, size_t segment_bytes,
                                 km_segment_writer **out) {
    KM_TRY(make_folder(folder));
    km_segment_writer *writer = KM_NEW(km_segment_writer);
    *writer = (km_segment_writer){.folder = km_text_copy(km_span_of(folder)),
                                  .stream = km_text_copy(km_span_of(stream)),
                                  .segment_bytes = segment_bytes,
                                  .segment = 1,
                                  .fd = -1,
                                  .compressor = ZSTD_createCCtx()};
    *out = writer;
    return set_up_compressor(writer->compressor);
}

void km_segment_writer_end_segment(km_segment_writer *writer) {
    if (writer->fd < 0)
        return;
    close(writer->fd);
    writer->fd = -1;
    if (writer->written_bytes == 0)
        return;

    writer->written_bytes = 0;
    writer->segment++;
    char mac[2 * KM_USAGE_MAC_BYTES + 1], head[160];
    km_hex_format(KM_SPAN(writer->chain.mac), mac);
    snprintf(head, sizeof head, "%s:%llu:%s", writer->stream, (unsigned long long)writer->chain.sequence, mac);
    km_log(KM_LOG_INFO, "audit segment closed", "head", head);
}

// The folder is found by its path each time, since it may have been removed or replaced.
static KM_RESULT open_segment(km_segment_writer *writer) {
    KM_TRY(make_folder(writer->folder));
    writer->path.len = 0;
    km_buffer_printf(&writer->path, "%s/%s-%08u" KM_USAGE_SUFFIX, writer->folder, writer->stream, writer->segment);
    writer->fd = open(km_buffer_text(&writer->path), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (writer->fd < 0)
        return km_fail(KM_UNAVAILABLE, "cannot make an audit segment in %.120s: %m", writer->folder);

    // An empty file is left by an earlier try that failed. One with contents is never written to.
    if (lseek(writer->fd, 0, SEEK_END) == 0)
        return KM_SUCCESS;
    km_segment_writer_end_segment(writer);
    unsigned taken = writer->segment;
    writer->segment++;
    return km_fail(KM_UNAVAILABLE, "another program has made audit segment %u", taken);
}

// Whether the segment's path still leads to the open file, and that has this size.
static bool is_in_place(km_segment_writer *writer, size_t bytes) {
    struct stat held, named;
    return fstat(writer->fd, &held) == 0 && stat(km_buffer_text(&writer->path), &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino && (size_t)held.st_size == bytes;
}

void km_segment_header(const char *stream, unsigned segment, const km_usage_chain *chain, uint32_t key_generation,
                       km_buffer *out) {
    km_json_begin_object(out, NULL);
    km_json_put_text(out, "event", "segment");
    km_json_put_uint(out, "format", key_generation > 1 ? KM_USAGE_FORMAT : 1);
    km_json_put_text(out, "stream", stream);
    km_json_put_uint(out, "segment", segment);
    km_json_put_hex(out, "previous", KM_SPAN(chain->mac));
    if (key_generation > 1)
        km_json_put_uint(out, "key_generation", key_generation);
    km_json_end_object(out);
}

static KM_RESULT add_header(km_segment_writer *writer) {
    KM_AUTO(km_buffer) header = {0};
    km_segment_header(writer->stream, writer->segment, &writer->chain, writer->key_generation, &header);
    return km_usage_chain_append(&writer->chain, km_buffer_span(&header), &writer->lines);
}

// Each write is a whole Zstandard frame, so that a crash leaves a file that can be read to its end.
static KM_RESULT compress_batch(km_segment_writer *writer, km_span objects) {
    writer->lines.len = 0;
    writer->compressed.len = 0;
    if (writer->written_bytes == 0)
        KM_TRY(add_header(writer));
    while (objects.len > 0)
        KM_TRY(km_usage_chain_append(&writer->chain, km_span_split(&objects, '\n'), &writer->lines));

    size_t room = ZSTD_compressBound(writer->lines.len);
    size_t len = ZSTD_compress2(writer->compressor, km_buffer_reserve(&writer->compressed, room), room,
                                writer->lines.data, writer->lines.len);
    if (ZSTD_isError(len))
        return km_fail(KM_INTERNAL, "cannot compress audit records: %s", ZSTD_getErrorName(len));
    writer->compressed.len = len;
    return KM_SUCCESS;
}

// KM_ABORTED if the file was taken away meanwhile, and the batch with it.
static KM_RESULT write_compressed(km_segment_writer *writer) {
    KM_TRY(km_write_all(writer->fd, km_buffer_span(&writer->compressed), "the audit segment"));
    if (fdatasync(writer->fd) != 0)
        return km_fail(KM_UNAVAILABLE, "cannot sync the audit segment: %m");
    if (writer->written_bytes == 0)
        KM_TRY(km_file_sync_folder_of(km_buffer_text(&writer->path)));
    if (!is_in_place(writer, writer->written_bytes + writer->compressed.len))
        return km_fail(KM_ABORTED, "the audit segment was deleted, moved or cut while it was written");
    return KM_SUCCESS;
}

// Cuts off what a failed write has left, unless another program has cut the file shorter still.
static KM_RESULT undo_write(const km_segment_writer *writer) {
    off_t before = (off_t)writer->written_bytes;
    if (lseek(writer->fd, 0, SEEK_END) > before && ftruncate(writer->fd, before) != 0)
        return km_fail(KM_UNAVAILABLE, "cannot repair the audit segment: %m");
    return KM_SUCCESS;
}

static KM_RESULT try_to_write(km_segment_writer *writer, km_span objects) {
    if (writer->fd >= 0 && !is_in_place(writer, writer->written_bytes)) {
        km_log(KM_LOG_WARNING, "the audit segment was deleted, moved or changed; beginning another", "file",
               km_buffer_text(&writer->path));
        km_segment_writer_end_segment(writer);
    }
    if (writer->written_bytes >= writer->segment_bytes)
        km_segment_writer_end_segment(writer);
    if (writer->fd < 0)
        KM_TRY(open_segment(writer));

    km_usage_chain before = writer->chain;
    km_status status = compress_batch(writer, objects);
    if (status.code == KM_OK)
        status = write_compressed(writer);
    if (status.code == KM_OK) {
        writer->written_bytes += writer->compressed.len;
        return KM_SUCCESS;
    }

    writer->chain = before;
    KM_TRY(undo_write(writer));
    return status;
}

km_status km_segment_writer_write(km_segment_writer *writer, const km_store_keys *keys, km_span objects) {
    if (keys->generation != writer->key_generation) {
        km_segment_writer_end_segment(writer);
        KM_TRY(km_usage_chain_set_key(&writer->chain, KM_SPAN(keys->audit)));
        writer->key_generation = keys->generation;
    }

    km_status status = try_to_write(writer, objects);
    return status.code == KM_ABORTED ? try_to_write(writer, objects) : status;
}
