// What links need of the process as a whole. Keymill's programs get nng_workarounds.c. The shared libkeymill is a guest
// in another's process, and links client/shared/no_nng_workarounds.c in its place.
#pragma once

// Runs once, before the first socket is opened.
void km_link_prepare_process(void);
// For a program whose events only hand messages to another thread; call it before the first socket is opened. nng's
// task thread then waits for the thread that woke it to finish, where it would interrupt it and block on its lock.
void km_link_prefer_throughput(void);
