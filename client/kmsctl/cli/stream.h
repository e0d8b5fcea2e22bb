// Input and output that may be larger than memory: a file, or a pipe for "-" or NULL.
#pragma once

#include "common/base/buffer.h"

// Start with {0}.
typedef struct {
    const char *name;
    int fd;
    uint64_t size, done; // size is 0 if it is not known.
} km_input;

KM_RESULT km_input_open(const char *path, km_input *out);
// Appends `len` bytes, or fewer at the end of the input.
KM_RESULT km_input_read(km_input *input, size_t len, km_buffer *out);
// Appends what has come, up to `len` bytes. It appends nothing only at the end of the input.
KM_RESULT km_input_read_some(km_input *input, size_t len, km_buffer *out);
void km_input_free(km_input *input);

// A file has no name until it is committed, so a failure or a kill leaves none. Start with {0}.
typedef struct {
    const char *name;
    int fd;
    bool is_file, replace;
    km_buffer draft; // A temporary name, while it has one.
} km_output;

// Whether the path stands for something that is open already, as "-" and /dev/fd/3 do. That may be a regular file, but
// is not ours to replace.
bool km_output_is_descriptor(const char *path);
// Whether writing there would replace a file.
bool km_output_exists(const char *path);
// A new file is owner-only. Without `replace`, a file that exists gives KM_EXISTS, now or at the commit.
KM_RESULT km_output_open(const char *path, bool replace, km_output *out);
KM_RESULT km_output_write(km_output *output, km_span bytes);
// Syncs the file and names it.
KM_RESULT km_output_commit(km_output *output);
// KM_EXISTS if the file holds a root key.
KM_RESULT km_output_check_replaceable(const char *path);
void km_output_free(km_output *output);
