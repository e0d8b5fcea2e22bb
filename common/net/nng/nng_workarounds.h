// The workarounds for nng that affect the whole process (see docs/nng.md). The coordinator and the worker link them.
#pragma once

#include <stdbool.h>

// Tunes malloc and starts nng with few threads. It runs once, before the first socket is opened.
void km_nng_prepare_process(void);
// For a program whose events only hand messages to another thread; call it before the first socket is opened. nng's
// task thread then lets the thread that woke it finish, rather than preempt it and block on its lock.
void km_nng_prefer_throughput(void);
// For a process with that many more busy threads, which would otherwise wait for each other in malloc. Call it before
// the first link is opened.
void km_nng_add_malloc_arenas(unsigned count);
// Whether malloc keeps large blocks for the next frame, as it does at first, or maps each and unmaps it when it is
// freed.
void km_nng_keep_large_blocks(bool keep);
