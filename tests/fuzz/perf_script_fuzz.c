// The output of perf script, and folded stacks, as far as the flamegraph.
#include "bench/profile/fold.h"
#include "bench/report/flamegraph.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_buffer) stacks = {0};
    KM_AUTO(km_buffer) svg = {0};
    km_profile_fold((km_span){data, size}, &(pid_t){7}, 1, &stacks);
    km_buffer_append(&stacks, (km_span){data, size});
    km_flamegraph_to_svg(&(km_profile){.role = "worker", .stacks = km_buffer_text(&stacks)}, "title", &svg);
    return 0;
}
