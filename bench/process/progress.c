// The progress bar. Only the main thread draws it.
#include "bench/process/progress.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "common/base/clock.h"

enum { BAR_WIDTH = 20, LINE_EVERY_SECONDS = 10 };

static struct { int64_t start_us, planned_us, done_us, last_line_us; } bar;

void km_progress_clear(void) {
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

void km_progress_start(int64_t planned_us) {
    bar.start_us = km_now_us();
    bar.planned_us = KM_MAX(planned_us, 1);
    bar.done_us = 0;
}

void km_progress_step(const char *what, int64_t planned_us) {
    int64_t now_us = km_now_us();
    double share = KM_MIN((double)bar.done_us / (double)bar.planned_us, 1);
    double left_us = share > 0.03 ? (double)(now_us - bar.start_us) * (1 - share) / share : (double)bar.planned_us;
    bar.done_us += planned_us;

    bool terminal = isatty(STDERR_FILENO);
    if (!terminal && now_us - bar.last_line_us < LINE_EVERY_SECONDS * KM_US_PER_SECOND)
        return;
    bar.last_line_us = now_us;

    int seconds = (int)(left_us / 1e6) + 1, filled = (int)(share * BAR_WIDTH);
    km_progress_clear();
    fprintf(stderr, "[%.*s%*s] %3.0f%%  %d:%02d left  %.*s%s", filled, "====================", BAR_WIDTH - filled, "",
            share * 100, seconds / 60, seconds % 60, terminal ? 38 : 100, what, terminal ? "" : "\n");
}

void km_progress_say(const char *what) {
    km_progress_clear();
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "%.76s...", what);
}

void km_progress_warn(const char *format, ...) {
    km_progress_clear();
    va_list arguments;
    va_start(arguments, format);
    fputs("keymill-bench: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}
