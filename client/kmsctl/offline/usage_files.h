// Reads and checks the files of the per-operation audit log (docs/formats/usage-log.md).
#pragma once

#include "common/base/arena.h"
#include "common/crypto/usage_chain.h"
#include "store/retired_keys.h"

// Gets each line without its newline.
typedef KM_RESULT km_usage_line_handler(void *context, km_span line);

// The names of the folder's segments, in order. KM_NOT_FOUND if it has none.
KM_RESULT km_usage_list_segments(const char *folder, km_arena *arena, const char ***names, size_t *count);
// A last Zstandard frame that is incomplete, as while it is written, only sets *torn.
KM_RESULT km_usage_read_segment(const char *folder, const char *name, km_usage_line_handler *handle, void *context,
                                bool *torn);

// Follows one stream through its segments. Start with {0}, and set the first group of fields.
typedef struct {
    const km_store_keys *keys;
    const km_key_history *history; // The keys before those.
    bool may_be_pruned;
    const char *const *heads; // That must be in it, if they name it. Ends with NULL.

    km_usage_chain chain;
    char name[80];
    uint64_t first_segment, records, lost_records;
    uint32_t key_generation; // Of the last file that was read.
    size_t heads_found;
    bool ended;
} km_usage_stream;

// A km_usage_line_handler whose context is a km_usage_stream. KM_DATA_LOSS says what is wrong with the line.
KM_RESULT km_usage_stream_check(void *stream, km_span line);
const char *km_usage_stream_head(const km_usage_stream *stream, km_arena *arena);
void km_usage_stream_free(km_usage_stream *stream);
