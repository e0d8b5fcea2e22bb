// Facts from /proc and from the build.
#include "bench/testbed/machine.h"

#include <nng/nng.h>
#include <openssl/crypto.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "bench_build.h"
#include "common/system/file.h"

static cpu_set_t allowed_cores(void) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    // The main thread's set: some other threads of the bench are pinned.
    if (sched_getaffinity(getpid(), sizeof cores, &cores) != 0)
        CPU_SET(0, &cores);
    return cores;
}

size_t km_machine_cores(void) {
    cpu_set_t cores = allowed_cores();
    return (size_t)CPU_COUNT(&cores);
}

int km_machine_core(size_t n) {
    cpu_set_t cores = allowed_cores();
    n %= (size_t)CPU_COUNT(&cores);
    for (int core = 0;; core++) {
        if (!CPU_ISSET(core, &cores))
            continue;
        if (n == 0)
            return core;
        n--;
    }
}

double km_machine_idle_seconds(void) {
    KM_AUTO(km_buffer) text = {0};
    if (km_file_read("/proc/stat", KM_MIB(4), &text).code != KM_OK)
        return 0;
    cpu_set_t cores = allowed_cores();
    uint64_t idle_ticks = 0;
    for (km_span lines = km_buffer_span(&text); km_span_starts_with(lines, "cpu");) {
        km_span line = km_span_split(&lines, '\n');
        uint64_t core = 0, ticks = 0;
        if (!km_span_to_u64(km_span_from(km_span_split(&line, ' '), 3), &core) || !CPU_ISSET(core, &cores))
            continue;
        // The columns are user, nice, system, idle and iowait.
        for (int column = 0; column < 5; column++)
            if (km_span_to_u64(km_span_split(&line, ' '), &ticks) && column >= 3)
                idle_ticks += ticks;
    }
    return (double)idle_ticks / (double)sysconf(_SC_CLK_TCK);
}

// The value of the first "name: value" or "NAME=value" line of a file.
static const char *file_value(km_arena *arena, const char *path, const char *name, char separator) {
    KM_AUTO(km_buffer) text = {0};
    if (km_file_read(path, KM_MIB(4), &text).code != KM_OK)
        return "unknown";
    for (km_span lines = km_buffer_span(&text); lines.len > 0;) {
        km_span line = km_span_split(&lines, '\n');
        if (!km_span_is(km_span_trim(km_span_split(&line, separator)), name))
            continue;
        line = km_span_trim(line);
        bool quoted = line.len >= 2 && line.data[0] == '"';
        return km_arena_text(arena, quoted ? (km_span){line.data + 1, line.len - 2} : line);
    }
    return "unknown";
}

static void append_shell_word(km_buffer *out, const char *word) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/";
    if (*word && word[strspn(word, plain)] == '\0') {
        km_buffer_printf(out, " %s", word);
        return;
    }
    km_buffer_append_text(out, " '");
    for (; *word; word++)
        km_buffer_append(out, *word == '\'' ? km_span_of("'\\''") : (km_span){(const uint8_t *)word, 1});
    km_buffer_append_byte(out, '\'');
}

void km_machine_describe(km_results *results, int argc, char **argv) {
    km_arena *arena = &results->arena;
    KM_AUTO(km_buffer) command = {0};
    km_buffer_append_text(&command, "keymill-bench");
    for (int i = 0; i < argc; i++)
        append_shell_word(&command, argv[i]);
    km_results_fact(results, "Command", km_buffer_text(&command));

    char date[32];
    struct tm now;
    strftime(date, sizeof date, "%Y-%m-%d %H:%M UTC", gmtime_r(&(time_t){time(NULL)}, &now));
    km_results_fact(results, "Date", date);

    struct utsname system = {0};
    uname(&system);
    bool virtual = strstr(file_value(arena, "/proc/cpuinfo", "flags", ':'), "hypervisor") != NULL;
    km_results_fact(results, "Processor", file_value(arena, "/proc/cpuinfo", "model name", ':'));
    km_results_fact(results, "Cores", km_arena_printf(arena, "%zu%s", km_machine_cores(), virtual ? ", virtual" : ""));
    double memory_bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    km_results_fact(results, "Memory", km_arena_printf(arena, "%.1f GiB", memory_bytes / (1 << 30)));
    km_results_fact(results, "System",
                    km_arena_printf(arena, "%s, Linux %s, %s", file_value(arena, "/etc/os-release", "PRETTY_NAME", '='),
                                    system.release, system.machine));

    double load = 0;
    if (getloadavg(&load, 1) == 1)
        km_results_fact(results, "Load average before the run", km_arena_printf(arena, "%.2f", load));
    km_results_fact(results, "Keymill", KM_VERSION ", " KM_BUILD_TYPE " build");
    km_results_fact(results, "Commit", KM_BUILD_COMMIT);
    km_results_fact(results, "Libraries",
                    km_arena_printf(arena, "OpenSSL %s, nng %s on the worker link",
                                    OpenSSL_version(OPENSSL_VERSION_STRING), nng_version()));
}
