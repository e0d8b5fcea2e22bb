// Folding the output of perf script. A sample is a line with the process id, then a line for each frame from the leaf
// up, "\t ADDRESS SYMBOL (MODULE)", then an empty line.
#include "bench/profile/fold.h"

#include <stdlib.h>

#include "bench/results/profile.h"

enum { MAX_NAME_BYTES = 120 };

typedef struct {
    km_span module, symbol;
} frame;

static frame read_frame(km_span line) {
    line = km_span_trim(line);
    km_span_split(&line, ' ');
    const uint8_t *open = line.len > 0 ? memmem(line.data, line.len, " (", 2) : NULL;
    if (!open || line.data[line.len - 1] != ')')
        return (frame){km_span_of("unknown"), line};

    km_span symbol = {line.data, (size_t)(open - line.data)};
    km_span module = {open + 2, line.len - symbol.len - 3};
    const uint8_t *slash = module.len > 0 ? memrchr(module.data, '/', module.len) : NULL;
    if (slash)
        module = km_span_from(module, (size_t)(slash - module.data) + 1);
    if (km_span_starts_with(module, "[kernel") || km_span_starts_with(module, "vmlinux"))
        module = km_span_of("kernel");
    return (frame){module, km_span_is(symbol, "[unknown]") ? (km_span){0} : symbol};
}

static void append_name(km_buffer *out, km_span name) {
    for (size_t i = 0; i < KM_MIN(name.len, MAX_NAME_BYTES); i++) {
        bool is_reserved = name.data[i] == ';' || name.data[i] == '`' || name.data[i] == '\0';
        km_buffer_append_byte(out, is_reserved ? '_' : name.data[i]);
    }
}

// Distributions strip their libraries, so a run of frames without names becomes one frame.
static char *join_frames(km_arena *arena, const frame *frames, size_t depth) {
    KM_AUTO(km_buffer) line = {0};
    for (size_t i = depth; i-- > 0;) {
        if (i + 1 < depth && frames[i].symbol.len == 0 && frames[i + 1].symbol.len == 0 &&
            km_span_equal(frames[i].module, frames[i + 1].module))
            continue;
        if (line.len > 0)
            km_buffer_append_byte(&line, ';');
        append_name(&line, frames[i].module);
        km_buffer_append_byte(&line, '`');
        append_name(&line, frames[i].symbol);
    }
    return km_results_text(arena, km_buffer_text(&line));
}

static bool is_wanted(km_span header, const pid_t *pids, size_t pid_count) {
    header = km_span_trim(header);
    uint64_t pid = 0;
    if (!km_span_to_u64(km_span_split(&header, ' '), &pid))
        return false;
    for (size_t i = 0; i < pid_count; i++)
        if ((uint64_t)pids[i] == pid)
            return true;
    return false;
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void km_profile_fold(km_span script, const pid_t *pids, size_t pid_count, km_buffer *out) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) list = {0};
    while (script.len > 0) {
        bool wanted = is_wanted(km_span_split(&script, '\n'), pids, pid_count);
        frame frames[KM_MAX_STACK_FRAMES];
        size_t depth = 0;
        while (km_span_starts_with(script, "\t")) {
            km_span line = km_span_split(&script, '\n');
            if (wanted && depth < KM_MAX_STACK_FRAMES)
                frames[depth++] = read_frame(line);
        }
        if (depth > 0) {
            char *stack = join_frames(&arena, frames, depth);
            km_buffer_append(&list, (km_span){(const uint8_t *)&stack, sizeof stack});
        }
    }

    char **stacks = (char **)(void *)list.data;
    size_t count = list.len / sizeof *stacks;
    if (count > 0)
        qsort(stacks, count, sizeof *stacks, by_text);
    for (size_t first = 0, next = 0; first < count; first = next) {
        while (next < count && strcmp(stacks[next], stacks[first]) == 0)
            next++;
        km_buffer_printf(out, "%s %zu\n", stacks[first], next - first);
    }
}
