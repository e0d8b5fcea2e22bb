// The file in which `kmsctl audit list` keeps how far it has listed: {"version":1,"cursor":N}.
#pragma once

#include "common/base/status.h"

// Leaves *cursor alone if there is no such file.
KM_RESULT km_cursor_file_read(const char *path, uint64_t *cursor);
// The file is always whole: the old one or the new one.
KM_RESULT km_cursor_file_write(const char *path, uint64_t cursor);
