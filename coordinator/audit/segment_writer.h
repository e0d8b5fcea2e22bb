// Writes the per-operation audit log's files. It blocks, and belongs to one thread at a time.
#pragma once

#include "common/crypto/usage_chain.h"
#include "store/store.h"

typedef struct km_segment_writer km_segment_writer;

// The JSON object that opens a segment. It has what it takes to check the segment once older ones have been pruned.
void km_segment_header(const char *stream, unsigned segment, const km_usage_chain *chain, uint32_t key_generation,
                       km_buffer *out);

// Checks that the folder can be written to. `stream` names this process's chain.
KM_RESULT km_segment_writer_open(const char *folder, const char *stream, size_t segment_bytes, km_segment_writer **out);
// Chains, compresses, writes and syncs JSON objects, one a line. On success they are in a file that the folder holds
// under its name: if the open one was deleted, moved or cut, another is begun. After a failure none of them is in the
// file or the chain, and it may be tried again. Each file is under one generation of the audit key.
KM_RESULT km_segment_writer_write(km_segment_writer *writer, const km_store_keys *keys, km_span objects);
// Closes the open file, if any; the next write begins another. It logs the chain's head: kept elsewhere, that shows a
// log that was cut short.
void km_segment_writer_end_segment(km_segment_writer *writer);
