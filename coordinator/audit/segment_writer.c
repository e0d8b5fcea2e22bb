#include "coordinator/audit/segment_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "common/file.h"
#include "common/json.h"
#include "common/log.h"
#include "common/usage_chain.h"

struct km_segment_writer {
    int folder_fd, fd;
    char *stream;
    size_t segment_bytes;
    unsigned segment;
    size_t written_bytes; // Of this segment.
    km_usage_chain chain;
    ZSTD_CCtx *compressor;
    km_buffer lines, compressed;
};

km_status km_segment_writer_open(const char *folder, const char *stream, size_t segment_bytes,
                                 km_segment_writer **out) {
    if ((mkdir(folder, 0700) != 0 && errno != EEXIST) || access(folder, W_OK | X_OK) != 0)
        return km_fail(KM_PRECONDITION, "cannot write to the audit folder %.160s: %m", folder);
    int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0)
        return km_fail(KM_PRECONDITION, "cannot open the audit folder %.160s: %m", folder);
    km_segment_writer *writer = *out = KM_NEW(km_segment_writer);
    *writer = (km_segment_writer){.folder_fd = folder_fd,
                                  .fd = -1,
                                  .stream = km_text_copy(km_span_of(stream)),
                                  .segment_bytes = segment_bytes,
                                  .compressor = ZSTD_createCCtx()};
    return writer->compressor ? KM_SUCCESS : km_fail(KM_INTERNAL, "cannot set up Zstandard");
}

void km_segment_writer_log_head(const km_segment_writer *writer) {
    char mac[2 * KM_USAGE_MAC_BYTES + 1], head[160];
    km_hex_format(KM_SPAN(writer->chain.mac), mac);
    snprintf(head, sizeof head, "%s:%llu:%s", writer->stream, (unsigned long long)writer->chain.sequence, mac);
    km_log(KM_LOG_INFO, "audit segment closed", "head", head);
}

// A segment opens with what it takes to check it once older ones have been pruned.
static km_status begin_segment(km_segment_writer *writer) {
    if (writer->fd >= 0) {
        close(writer->fd);
        km_segment_writer_log_head(writer);
    }
    writer->fd = -1;
    writer->written_bytes = 0;
    KM_AUTO(km_buffer) header = {0};
    km_json_begin_object(&header, NULL);
    km_json_put_text(&header, "event", "segment");
    km_json_put_uint(&header, "format", KM_USAGE_FORMAT);
    km_json_put_text(&header, "stream", writer->stream);
    km_json_put_uint(&header, "segment", ++writer->segment);
    km_json_put_hex(&header, "previous", KM_SPAN(writer->chain.mac));
    km_json_end_object(&header);
    return km_usage_chain_append(&writer->chain, km_buffer_span(&header), &writer->lines);
}

km_status km_segment_writer_take(km_segment_writer *writer, km_span audit_key, km_span objects) {
    if (!writer->chain.hmac)
        KM_TRY(km_usage_chain_open(audit_key, &writer->chain));
    writer->lines.len = 0;
    if (writer->segment == 0 || writer->written_bytes >= writer->segment_bytes)
        KM_TRY(begin_segment(writer));
    while (objects.len > 0)
        KM_TRY(km_usage_chain_append(&writer->chain, km_span_split(&objects, '\n'), &writer->lines));
    // A whole Zstandard frame each time, so that a crash leaves a file that reads to its end.
    size_t room = ZSTD_compressBound(writer->lines.len);
    size_t len = ZSTD_compressCCtx(writer->compressor, km_buffer_reserve(&writer->compressed, room), room,
                                   writer->lines.data, writer->lines.len, 1);
    if (ZSTD_isError(len))
        return km_fail(KM_INTERNAL, "cannot compress audit records: %s", ZSTD_getErrorName(len));
    writer->compressed.len = len;
    return KM_SUCCESS;
}

static km_status open_segment(km_segment_writer *writer) {
    char name[128];
    snprintf(name, sizeof name, "%s-%08u" KM_USAGE_SUFFIX, writer->stream, writer->segment);
    writer->fd = openat(writer->folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    if (writer->fd < 0 || fsync(writer->folder_fd) != 0)
        return km_fail(KM_UNAVAILABLE, "cannot make the audit segment %s: %m", name);
    return KM_SUCCESS;
}

km_status km_segment_writer_flush(km_segment_writer *writer) {
    if (writer->compressed.len == 0)
        return KM_SUCCESS;
    if (writer->fd < 0)
        KM_TRY(open_segment(writer));
    km_status status = km_write_all(writer->fd, km_buffer_span(&writer->compressed), "the audit segment");
    if (status.code == KM_OK && fdatasync(writer->fd) != 0)
        status = km_fail(KM_UNAVAILABLE, "cannot sync the audit segment: %m");
    if (status.code != KM_OK)
        return ftruncate(writer->fd, (off_t)writer->written_bytes) == 0
                   ? status
                   : km_fail(KM_UNAVAILABLE, "cannot repair the audit segment: %m");
    writer->written_bytes += writer->compressed.len;
    writer->compressed.len = 0;
    return KM_SUCCESS;
}
