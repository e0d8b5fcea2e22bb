// The steps of opening a root key's file, for kmsctl, where the file may turn out to hold one share of a key instead.
#pragma once

#include "common/base/buffer.h"
#include "common/base/limits.h"

// KM_NOT_FOUND if there is no such file.
KM_RESULT km_root_key_file_read(const char *path, km_secret *text);
// Appends the key's bytes to the empty buffer `key`. `path` is for the errors.
KM_RESULT km_root_key_file_parse(km_span text, const char *path, km_buffer *key);
KM_RESULT km_root_key_file_id(km_span key, uint8_t id[KM_ID_BYTES]);
