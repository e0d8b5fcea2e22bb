// Reading /proc/PID/task, which needs no right to trace the process.
#include "bench/testbed/thread_usage.h"

#include <dirent.h>
#include <math.h>
#include <unistd.h>

#include "common/base/arena.h"
#include "common/system/file.h"

static km_thread_kind kind_of(pid_t process, pid_t thread, km_span name) {
    if (process == getpid())
        return KM_THREAD_GENERATOR;
    if (thread == process)
        return KM_THREAD_LOOP;
    if (km_span_starts_with(name, "km-front-"))
        return KM_THREAD_FRONT;
    return km_span_starts_with(name, "nng") ? KM_THREAD_LINK : KM_THREAD_BACKGROUND;
}

// Empty if the thread has ended.
static km_span read_first_word(km_arena *arena, const char *tasks, const char *thread, const char *file) {
    KM_AUTO(km_buffer) text = {0};
    if (km_file_read(km_arena_printf(arena, "%s/%s/%s", tasks, thread, file), KM_KIB(4), &text).code != KM_OK)
        return (km_span){0};
    km_span words = km_buffer_span(&text);
    return km_arena_copy(arena, km_span_split(&words, ' '));
}

void km_thread_usage_add(km_thread_usage *usage, pid_t process) {
    KM_AUTO(km_arena) arena = {0};
    const char *tasks = km_arena_printf(&arena, "/proc/%d/task", (int)process);
    DIR *folder = opendir(tasks);
    if (!folder)
        return;
    for (struct dirent *entry; usage->count < KM_MAX_MEASURED_THREADS && (entry = readdir(folder));) {
        uint64_t id = 0, ns = 0;
        if (!km_span_to_u64(km_span_of(entry->d_name), &id) ||
            !km_span_to_u64(read_first_word(&arena, tasks, entry->d_name, "schedstat"), &ns) || ns == 0)
            continue;
        size_t next = usage->count++;
        usage->threads[next].id = (pid_t)id;
        usage->threads[next].kind = kind_of(process, (pid_t)id, read_first_word(&arena, tasks, entry->d_name, "comm"));
        usage->threads[next].cpu_seconds = (double)ns / 1e9;
    }
    closedir(folder);
}

// 0 for a thread that had not started.
static double seconds_of(const km_thread_usage *usage, pid_t id) {
    for (size_t i = 0; i < usage->count; i++)
        if (usage->threads[i].id == id)
            return usage->threads[i].cpu_seconds;
    return 0;
}

km_thread_times km_thread_usage_between(const km_thread_usage *before, const km_thread_usage *after,
                                        km_thread_kind kind) {
    double busiest = NAN, total = 0;
    for (size_t i = 0; i < after->count; i++) {
        if (after->threads[i].kind != kind)
            continue;
        double seconds = after->threads[i].cpu_seconds - seconds_of(before, after->threads[i].id);
        busiest = fmax(busiest, seconds);
        total += seconds;
    }
    return (km_thread_times){.busiest = busiest, .total = isnan(busiest) ? NAN : total};
}
