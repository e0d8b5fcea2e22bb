#include "tests/support/forked_child.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "common/base/span.h"

// ThreadSanitizer would otherwise end a child that starts a thread.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the sanitizer looks for this name.
__attribute__((visibility("default"), used)) const char *__tsan_default_options(void) {
    return "die_after_fork=0";
}

// A new thread would get the stack, and so the id, of one of the parent's, which ThreadSanitizer takes to be alive.
static void avoid_the_parents_stacks(void) {
    pthread_attr_t options;
    size_t bytes = 0;
    pthread_getattr_default_np(&options);
    pthread_attr_getstacksize(&options, &bytes);
    pthread_attr_setstacksize(&options, bytes + KM_MIB(1));
    pthread_setattr_default_np(&options);
    pthread_attr_destroy(&options);
}

void test_prepare_child(void) {
    signal(SIGSEGV, SIG_DFL);
    alarm(60);
    avoid_the_parents_stacks();
}
