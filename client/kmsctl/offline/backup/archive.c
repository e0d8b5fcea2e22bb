#include "client/kmsctl/offline/backup/archive.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "common/base/limits.h"

#define MAGIC "KEYMILLB"
#define MAX_RECORD_BYTES KM_MIB(8)
#define BLOCK_BYTES KM_KIB(128)
enum { OLDEST_FORMAT = 1, FORMAT = 2, MAX_WINDOW_LOG = 24 };

static KM_RESULT extend_chain(km_archive_chain *chain, km_span record) {
    KM_AUTO(km_buffer) message = {0};
    km_buffer_append_sized(&message, km_span_of("keymill backup v1"));
    km_buffer_append_sized(&message, KM_SPAN(chain->mac));
    km_buffer_append_sized(&message, record);
    if (!EVP_Q_mac(NULL, "HMAC", NULL, "SHA2-256", NULL, chain->key.data, chain->key.len, message.data, message.len,
                   chain->mac, sizeof chain->mac, NULL))
        return km_fail_openssl("authenticate a record");
    return KM_SUCCESS;
}

static KM_RESULT compress(km_archive_writer *writer, km_span bytes, ZSTD_EndDirective mode) {
    ZSTD_inBuffer in = {bytes.data, bytes.len, 0};
    // At the end, Zstandard must also have written out all that it holds.
    size_t pending = 1;
    while (mode == ZSTD_e_end ? pending > 0 : in.pos < in.size) {
        ZSTD_outBuffer out = {km_buffer_reserve(&writer->packed, BLOCK_BYTES), BLOCK_BYTES, 0};
        pending = ZSTD_compressStream2(writer->zstd, &out, &in, mode);
        if (ZSTD_isError(pending))
            return km_fail(KM_INTERNAL, "cannot compress the backup: %s", ZSTD_getErrorName(pending));
        KM_TRY(km_output_write(writer->output, (km_span){out.dst, out.pos}));
    }
    return KM_SUCCESS;
}

km_status km_archive_writer_start(km_archive_writer *writer, km_span key, km_output *output) {
    *writer = (km_archive_writer){.output = output, .zstd = ZSTD_createCCtx(), .chain.key = km_secret_copy(key)};
    if (!writer->zstd || ZSTD_isError(ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_checksumFlag, 1)))
        return km_fail(KM_INTERNAL, "cannot start Zstandard");
    KM_TRY(compress(writer, km_span_of(MAGIC), ZSTD_e_continue));
    return compress(writer, (km_span){&(uint8_t){FORMAT}, 1}, ZSTD_e_continue);
}

km_status km_archive_write(km_archive_writer *writer, const Pb__BackupRecord *record) {
    KM_AUTO(km_buffer) encoded = {0};
    KM_AUTO(km_buffer) framed = {0};
    km_pack(record, &encoded);
    if (encoded.len > MAX_RECORD_BYTES)
        return km_fail(KM_DATA_LOSS, "the database holds a row of %zu bytes, which no Keymill wrote", encoded.len);
    KM_TRY(extend_chain(&writer->chain, km_buffer_span(&encoded)));
    km_buffer_append_sized(&framed, km_buffer_span(&encoded));
    km_buffer_append(&framed, KM_SPAN(writer->chain.mac));
    bool last = record->body_case == PB__BACKUP_RECORD__BODY_END;
    return compress(writer, km_buffer_span(&framed), last ? ZSTD_e_end : ZSTD_e_continue);
}

void km_archive_writer_free(km_archive_writer *writer) {
    ZSTD_freeCCtx(writer->zstd);
    km_secret_free(&writer->chain.key);
    km_buffer_free(&writer->packed);
}

static KM_RESULT damaged(const km_archive_reader *reader, const char *how) {
    return km_fail(KM_DATA_LOSS, "%.120s is damaged: %s", reader->input->name, how);
}

// Replaces reader->record with the next `len` bytes, or fewer at the end of the file.
static KM_RESULT expand(km_archive_reader *reader, size_t len) {
    km_buffer_truncate(&reader->record, 0);
    ZSTD_outBuffer out = {km_buffer_reserve(&reader->record, len), len, 0};
    while (out.pos < out.size) {
        if (reader->packed_used == reader->packed.len) {
            km_buffer_truncate(&reader->packed, 0);
            reader->packed_used = 0;
            KM_TRY(km_input_read(reader->input, BLOCK_BYTES, &reader->packed));
        }
        ZSTD_inBuffer in = {reader->packed.data, reader->packed.len, reader->packed_used};
        size_t before = out.pos;
        size_t result = ZSTD_decompressStream(reader->zstd, &out, &in);
        if (ZSTD_isError(result))
            return damaged(reader, ZSTD_getErrorName(result));
        if (in.size == 0 && out.pos == before)
            break;
        reader->packed_used = in.pos;
        reader->between_frames = result == 0;
    }
    reader->record.len = out.pos;
    return KM_SUCCESS;
}

static KM_RESULT expand_exactly(km_archive_reader *reader, size_t len) {
    KM_TRY(expand(reader, len));
    return reader->record.len == len ? KM_SUCCESS : damaged(reader, "it is cut short");
}

static KM_RESULT read_record(km_archive_reader *reader) {
    KM_TRY(expand_exactly(reader, sizeof(uint32_t)));
    km_span prefix = km_buffer_span(&reader->record);
    uint32_t len;
    KM_TRY(km_span_take_u32(&prefix, "record", &len));
    if (len > MAX_RECORD_BYTES)
        return damaged(reader, "a record is too long");
    return expand_exactly(reader, len + KM_ARCHIVE_MAC_BYTES);
}

static km_span record_body(const km_archive_reader *reader) {
    return (km_span){reader->record.data, reader->record.len - KM_ARCHIVE_MAC_BYTES};
}

static KM_RESULT check_record(km_archive_reader *reader) {
    km_span body = record_body(reader);
    KM_TRY(extend_chain(&reader->chain, body));
    if (CRYPTO_memcmp(body.data + body.len, reader->chain.mac, KM_ARCHIVE_MAC_BYTES) != 0)
        return damaged(reader, "a record fails authentication");
    return KM_SUCCESS;
}

km_status km_archive_reader_start(km_archive_reader *reader, km_input *input, km_arena *arena, Pb__BackupHeader **out) {
    *reader = (km_archive_reader){.input = input, .zstd = ZSTD_createDCtx()};
    if (!reader->zstd || ZSTD_isError(ZSTD_DCtx_setParameter(reader->zstd, ZSTD_d_windowLogMax, MAX_WINDOW_LOG)))
        return km_fail(KM_INTERNAL, "cannot start Zstandard");

    km_status status = expand(reader, strlen(MAGIC) + 1);
    if (status.code != KM_OK && status.code != KM_DATA_LOSS)
        return status;
    if (reader->record.len <= strlen(MAGIC) || !km_span_starts_with(km_buffer_span(&reader->record), MAGIC))
        return km_fail(KM_INVALID, "%.120s is not a Keymill backup, or is damaged or cut short", input->name);
    uint8_t format = reader->record.data[strlen(MAGIC)];
    if (format < OLDEST_FORMAT || format > FORMAT)
        return km_fail(KM_UNSUPPORTED, "the backup has format %u, and this kmsctl reads formats %d to %d", format,
                       OLDEST_FORMAT, FORMAT);
    KM_TRY(read_record(reader));
    Pb__BackupRecord *first = NULL;
    if (km_unpack(&pb__backup_record__descriptor, record_body(reader), arena, &first).code != KM_OK ||
        first->body_case != PB__BACKUP_RECORD__BODY_HEADER)
        return damaged(reader, "it has no header");
    Pb__BackupHeader *header = first->header;
    if (header->cluster_id.len != KM_ID_BYTES || header->current_wrapping_key_id.len != KM_ID_BYTES ||
        !header->row_mac_key || !header->audit_key || !header->backup_key || !header->import_key)
        return damaged(reader, "its header is incomplete");
    *out = header;
    return KM_SUCCESS;
}

km_status km_archive_authenticate(km_archive_reader *reader, km_span key) {
    reader->chain.key = km_secret_copy(key);
    return check_record(reader);
}

km_status km_archive_read(km_archive_reader *reader, km_arena *arena, Pb__BackupRecord **out) {
    if (!reader->chain.key.data)
        km_panic("a backup was read before its header was authenticated");
    KM_TRY(read_record(reader));
    KM_TRY(check_record(reader));
    // A field that we do not know would be lost by a restore.
    km_status status = km_unpack_strict(&pb__backup_record__descriptor, record_body(reader), arena, out);
    if (status.code != KM_OK)
        return km_fail(KM_UNSUPPORTED, "the backup needs a newer kmsctl: %s", status.message);
    if ((*out)->body_case != PB__BACKUP_RECORD__BODY_END)
        return KM_SUCCESS;

    KM_TRY(expand(reader, 1));
    if (reader->record.len > 0)
        return damaged(reader, "something follows its end");
    return reader->between_frames ? KM_SUCCESS : damaged(reader, "it is cut short, or something follows its end");
}

void km_archive_reader_free(km_archive_reader *reader) {
    ZSTD_freeDCtx(reader->zstd);
    km_secret_free(&reader->chain.key);
    km_buffer_free(&reader->packed);
    km_buffer_free(&reader->record);
}
