// Ending a process whose other threads may be stuck.
#pragma once

#include "common/base/status.h"

// Flushes the log and, in a sanitized build, checks for leaks. It runs no exit handler, since those of libpq and
// OpenSSL free what other threads may still be using.
_Noreturn void km_exit_now(int status);

enum { KM_CLOSING_SECONDS = 5 };
// Call it before closing sockets, files, the database or an HSM, any of which may hang. If the process is still there
// after KM_CLOSING_SECONDS, it says so in the log and ends with a failure.
void km_exit_set_deadline(void);
