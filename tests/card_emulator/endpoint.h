// Where the emulated card is reached. Descriptors do not block. What a dead emulator left at the path is replaced.
#pragma once

#include "common/base/status.h"

// A Unix socket that only its owner can use.
KM_RESULT km_emu_listen(const char *path, int *out_fd);
// A pseudo-terminal, with a symbolic link to it at the path. Its other side stays open, so that clients come and go as
// on a serial line. It starts in cooked mode, as a serial line does.
KM_RESULT km_emu_open_terminal(const char *link_path, int *out_fd);
