// Reading folded stacks, and sorting frames into areas.
#include "bench/results/profile.h"

#include "common/base/name.h"

const char *const km_area_names[KM_AREA_COUNT] = {"crypto", "serialisation", "transport", "locks", "kernel", "other"};

// The first pattern that matches a frame gives its area.
static const struct {
    const char *pattern;
    km_area area;
} rules[] = {
    {"kernel`*futex*", KM_AREA_LOCKS},
    {"libc*`*pthread_mutex*", KM_AREA_LOCKS},
    {"libc*`*pthread_rwlock*", KM_AREA_LOCKS},
    {"libc*`*pthread_cond*", KM_AREA_LOCKS},
    {"libc*`*lll_lock*", KM_AREA_LOCKS},
    {"kernel`*", KM_AREA_KERNEL},
    {"libcrypto*", KM_AREA_CRYPTO},
    {"fips.so*", KM_AREA_CRYPTO},
    {"libprotobuf*", KM_AREA_SERIALISATION},
    {"libyajl*", KM_AREA_SERIALISATION},
    {"*`km_frame_*", KM_AREA_SERIALISATION},
    {"*`km_data_request_*", KM_AREA_SERIALISATION},
    {"*`km_data_response_*", KM_AREA_SERIALISATION},
    {"*`km_wire_*", KM_AREA_SERIALISATION},
    {"*`km_json_*", KM_AREA_SERIALISATION},
    {"*`km_base64_*", KM_AREA_SERIALISATION},
    {"*`km_pack", KM_AREA_SERIALISATION},
    {"*`km_unpack*", KM_AREA_SERIALISATION},
    {"libnng*", KM_AREA_TRANSPORT},
    {"libssl*", KM_AREA_TRANSPORT},
    {"libevent*", KM_AREA_TRANSPORT},
    {"libnghttp2*", KM_AREA_TRANSPORT},
    {"*`km_nng_*", KM_AREA_TRANSPORT},
    {"*`km_link_*", KM_AREA_TRANSPORT},
    {"*`km_listener_*", KM_AREA_TRANSPORT},
    {"*`km_dialers_*", KM_AREA_TRANSPORT},
    {"*`km_stream_*", KM_AREA_TRANSPORT},
    {"*`km_buffer_*", KM_AREA_COUNT},
    {"*`km_arena_*", KM_AREA_COUNT},
    {"*`km_span_*", KM_AREA_COUNT},
    {"*`km_*", KM_AREA_OTHER},
};

static km_span module_of(km_span frame) {
    return km_span_split(&frame, '`');
}

// A frame that no rule matches, such as memcpy or a static helper, belongs to its caller's area. So does one whose
// rule says KM_AREA_COUNT. The exception is a callback from a library into the program, which is the program's own
// work.
static km_area area_of(const km_stack *stack, size_t level) {
    km_span frame = stack->frames[level];
    km_area area = KM_AREA_COUNT;
    for (size_t i = 0; i < KM_COUNT(rules); i++) {
        if (km_name_matches(km_span_of(rules[i].pattern), frame)) {
            area = rules[i].area;
            break;
        }
    }

    if (level == 0)
        return area == KM_AREA_COUNT ? KM_AREA_OTHER : area;
    km_area caller = stack->areas[level - 1];
    if (area == KM_AREA_KERNEL && caller == KM_AREA_LOCKS && km_span_starts_with(stack->frames[level - 1], "kernel`"))
        return KM_AREA_LOCKS;
    if (area != KM_AREA_COUNT)
        return area;
    bool called_back =
        km_span_starts_with(frame, "keymill") && !km_span_equal(module_of(frame), module_of(stack->frames[level - 1]));
    return called_back ? KM_AREA_OTHER : caller;
}

bool km_profile_next_stack(km_span *stacks, km_stack *out) {
    while (stacks->len > 0) {
        km_span line = km_span_split(stacks, '\n');
        const uint8_t *space = line.len > 0 ? memrchr(line.data, ' ', line.len) : NULL;
        km_span frames = {line.data, space ? (size_t)(space - line.data) : 0};
        if (frames.len == 0 || !km_span_to_u64(km_span_from(line, frames.len + 1), &out->samples) ||
            out->samples == 0 || out->samples > UINT32_MAX)
            continue;
        for (out->depth = 0; frames.len > 0 && out->depth < KM_MAX_STACK_FRAMES; out->depth++) {
            out->frames[out->depth] = km_span_split(&frames, ';');
            out->areas[out->depth] = area_of(out, out->depth);
        }
        return true;
    }
    return false;
}

uint64_t km_profile_shares(const km_profile *profile, double shares[KM_AREA_COUNT]) {
    uint64_t samples[KM_AREA_COUNT] = {0}, total = 0;
    km_stack stack;
    for (km_span stacks = km_span_of(profile->stacks); km_profile_next_stack(&stacks, &stack);) {
        samples[stack.areas[stack.depth - 1]] += stack.samples;
        total += stack.samples;
    }
    for (size_t area = 0; area < KM_AREA_COUNT; area++)
        shares[area] = total > 0 ? (double)samples[area] / (double)total : 0;
    return total;
}
