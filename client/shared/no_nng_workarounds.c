// The shared library runs in someone else's process, so it leaves malloc, libc and nng's threads as they are.
#include "common/net/nng/nng_workarounds.h"

void km_nng_prepare_process(void) {}
