// The shared library lives in another's process, and leaves its allocator, its libc and nng's threads as they are.
#include "common/net/nng/nng_workarounds.h"

void km_link_prepare_process(void) {}
