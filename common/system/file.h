// Reading and writing whole files.
#pragma once

#include <sys/types.h>

#include "common/base/buffer.h"

// Appends the file, or standard input for "-". One over max_bytes is refused.
KM_RESULT km_file_read(const char *path, size_t max_bytes, km_buffer *out);
// Likewise for text as editors save it: drops a byte-order mark, turns UTF-16 into UTF-8 and CRLF into LF.
KM_RESULT km_file_read_text(const char *path, size_t max_bytes, km_buffer *out);
// Does to text in memory what km_file_read_text does. `what` names it in an error.
KM_RESULT km_text_normalize(km_span text, const char *what, km_buffer *out);
// Reads a token, PIN or passphrase: the text without the white space around it.
KM_RESULT km_file_read_secret(const char *path, km_secret *out);
// Writes a temporary file beside the path, syncs it and moves it into place, so that the file is whole or absent.
// Without `replace`, a path that is taken gives KM_EXISTS.
KM_RESULT km_file_write(const char *path, km_span bytes, mode_t mode, bool replace);
// Syncs the folder, so that a new file's name survives a crash.
KM_RESULT km_file_sync_folder_of(const char *path);
// Writes all of the bytes, even if signals interrupt it.
KM_RESULT km_write_all(int fd, km_span bytes, const char *what);
