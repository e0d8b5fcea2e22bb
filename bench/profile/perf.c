// Running perf record and perf script.
#include "bench/profile/perf.h"

#include <math.h>
#include <unistd.h>
#include <utlist.h>

#include "bench/process/interrupt.h"
#include "bench/profile/fold.h"
#include "bench/testbed/machine.h"
#include "common/base/clock.h"

// Unwinding is slow, so the rate is chosen for about this many samples. perf gets a while to attach and to write.
enum { WANTED_SAMPLES = 4000, LOAD_SLICE_US = 400000, PERF_TIMEOUT_SECONDS = 60 };

static const char *const role_names[KM_SERVER_ROLE_COUNT] = {"coordinator", "worker"};

static KM_RESULT record(const km_trial *trial, int64_t duration_us, const char *data_path, const char *log_path) {
    km_testbed *testbed = trial->testbed;
    KM_AUTO(km_buffer) pids = {0};
    for (size_t i = 0; i < testbed->process_count; i++)
        km_buffer_printf(&pids, "%s%d", i ? "," : "", (int)testbed->processes[i].pid);
    double seconds = (double)duration_us / 1e6;
    double hertz = WANTED_SAMPLES / seconds / (double)KM_MIN(testbed->process_count, km_machine_cores());
    // The distribution's libcrypto and nng have no frame pointers, so stacks are copied and unwound afterwards.
    const char *const *words = KM_WORDS(
        "perf", "record", "--event=cpu-clock", "--call-graph=dwarf,16384", "--no-buildid", "--no-buildid-cache",
        "--freq", km_arena_printf(&testbed->arena, "%.0f", fmin(fmax(hertz, 19), 1999)), "--pid", km_buffer_text(&pids),
        "--output", data_path, "--", "sleep", km_arena_printf(&testbed->arena, "%.3f", seconds));
    KM_AUTO(km_child) perf = {0};
    KM_TRY(km_child_start(&(km_child_spec){.words = words, .log_path = log_path}, &perf));

    km_load_spec slice = trial->load;
    slice.duration_us = LOAD_SLICE_US;
    int64_t give_up_us = km_now_us() + duration_us + PERF_TIMEOUT_SECONDS * KM_US_PER_SECOND;
    while (km_child_running(&perf) && km_now_us() < give_up_us) {
        km_load_result unused;
        km_load_run(trial->workload, &slice, &unused);
        KM_TRY(km_interrupt_check());
    }
    return KM_SUCCESS;
}

static void add_profile(km_point *point, const km_testbed *testbed, km_server_role role, km_span script) {
    pid_t pids[KM_MAX_TESTBED_PROCESSES];
    size_t count = 0;
    for (size_t i = 0; i < testbed->process_count; i++)
        if (testbed->processes[i].role == role)
            pids[count++] = testbed->processes[i].pid;
    KM_AUTO(km_buffer) stacks = {0};
    km_profile_fold(script, pids, count, &stacks);
    if (stacks.len == 0)
        return;
    km_profile *profile = KM_ARENA_NEW(point->study->arena, km_profile, 1);
    profile->role = role_names[role];
    profile->stacks = km_arena_text(point->study->arena, km_buffer_span(&stacks));
    LL_APPEND(point->profiles, profile);
}

km_status km_perf_profile(const km_trial *trial, int64_t duration_us) {
    KM_TRY(km_program_require("perf", "Debian's linux-perf or Ubuntu's linux-tools-generic"));
    km_testbed *testbed = trial->testbed;
    if (testbed->remote)
        return km_fail(KM_UNSUPPORTED, "the bench profiles only clusters that it started; run perf on their hosts");

    // The recording holds pieces of the workers' stacks, so it stays in the testbed's folder and is deleted after use.
    const char *data_path = km_arena_printf(&testbed->arena, "%s/perf.data", testbed->scratch);
    const char *log_path = km_arena_printf(&testbed->arena, "%s/perf.log", testbed->scratch);
    KM_TRY(record(trial, duration_us, data_path, log_path));

    KM_AUTO(km_buffer) script = {0};
    km_status read = km_child_run(
        KM_WORDS("perf", "script", "--input", data_path, "--fields=pid,ip,sym,dso", "--no-inline"), &script);
    unlink(data_path);
    for (km_server_role role = 0; read.code == KM_OK && role < KM_SERVER_ROLE_COUNT; role++)
        add_profile(trial->point, testbed, role, km_buffer_span(&script));
    if (trial->point->profiles)
        return KM_SUCCESS;

    km_status why = km_child_failure("perf", log_path);
    return km_fail(KM_UNSUPPORTED,
                   "perf recorded nothing; Keymill's servers refuse tracing, so run the bench as root or give perf "
                   "CAP_PERFMON and CAP_SYS_PTRACE (%s)",
                   why.message);
}
