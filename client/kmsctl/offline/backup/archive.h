// A backup as a file: a Zstandard stream of records, each with a MAC that also covers the one before it. So a record
// is authentic, and in its place, by the time that a caller sees it. docs/formats/backup.md has the bytes.
#pragma once

#include <keymill/backup/v1/backup.pb-c.h>
#include <zstd.h>

#include "client/kmsctl/cli/stream.h"
#include "common/formats/protobuf.h"

enum { KM_ARCHIVE_MAC_BYTES = 32 };

typedef struct {
    km_secret key;
    uint8_t mac[KM_ARCHIVE_MAC_BYTES]; // Of the last record.
} km_archive_chain;

// Start with {0}.
typedef struct {
    km_output *output;
    ZSTD_CCtx *zstd;
    km_archive_chain chain;
    km_buffer packed;
} km_archive_writer;

// Copies the cluster's backup key, and borrows the output.
KM_RESULT km_archive_writer_start(km_archive_writer *writer, km_span key, km_output *output);
// The record `end` also ends the stream.
KM_RESULT km_archive_write(km_archive_writer *writer, const Pb__BackupRecord *record);
void km_archive_writer_free(km_archive_writer *writer);

// Start with {0}.
typedef struct {
    km_input *input;
    ZSTD_DCtx *zstd;
    km_archive_chain chain;
    km_buffer packed, record; // `record` is the last one read, and its MAC.
    size_t packed_used;
    bool between_frames;
} km_archive_reader;

// Reads the header, which holds the wrapped key of its own MAC: believe it only after km_archive_authenticate.
KM_RESULT km_archive_reader_start(km_archive_reader *reader, km_input *input, km_arena *arena, Pb__BackupHeader **out);
KM_RESULT km_archive_authenticate(km_archive_reader *reader, km_span key);
// Gives the record `end` only if nothing follows it.
KM_RESULT km_archive_read(km_archive_reader *reader, km_arena *arena, Pb__BackupRecord **out);
void km_archive_reader_free(km_archive_reader *reader);
