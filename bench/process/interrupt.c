// The interrupt flag.
#include "bench/process/interrupt.h"

#include <signal.h>

#include "common/base/clock.h"

atomic_int km_interrupt_signal;

static void on_signal(int number) {
    km_interrupt_signal = number;
}

void km_interrupt_catch(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    // Under nohup, a hang-up stays ignored.
    struct sigaction hang_up;
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
}

km_status km_pause(int64_t us) {
    int64_t end_us = km_now_us() + us;
    for (int64_t left = us; left > 0 && !km_interrupted(); left = end_us - km_now_us()) {
        struct timespec pause = km_timespec(KM_MIN(left, 50 * KM_US_PER_MS));
        nanosleep(&pause, NULL);
    }
    return km_interrupt_check();
}
