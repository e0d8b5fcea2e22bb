// What links need of the process as a whole. Keymill's programs get link_process.c. The shared libkeymill is a guest in
// another's process, and links client/shared/guest.c in its place.
#pragma once

// Runs once, before the first socket is opened.
void km_link_prepare_process(void);
