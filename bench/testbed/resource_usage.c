// Local processes are read from the kernel, to the nanosecond. Remote ones report through the cluster's status.
#include "bench/testbed/resource_usage.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "bench/process/interrupt.h"
#include "common/base/clock.h"
#include "common/system/file.h"

// A worker's figures reach a coordinator with its heartbeat, and other coordinators through the database.
enum { HEARTBEAT_LAG_US = 600000, PRESENCE_LAG_US = 1600000 };

static void add_process(km_resource_usage *usage, km_server_role role, uint64_t cpu_us, uint64_t resident_bytes) {
    usage->roles[role].processes++;
    usage->roles[role].cpu_seconds += (double)cpu_us / 1e6;
    usage->roles[role].resident_bytes = fmax(usage->roles[role].resident_bytes, (double)resident_bytes);
}

static KM_RESULT read_local(const km_testbed_process *process, km_resource_usage *usage) {
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/statm", (int)process->pid);
    KM_AUTO(km_buffer) text = {0};
    clockid_t clock = 0;
    uint64_t pages = 0;
    if (km_file_read(path, KM_KIB(4), &text).code == KM_OK && clock_getcpuclockid(process->pid, &clock) == 0) {
        km_span columns = km_buffer_span(&text);
        km_span_split(&columns, ' ');
        km_span_to_u64(km_span_split(&columns, ' '), &pages);
    }
    if (pages == 0)
        return km_fail(KM_UNAVAILABLE, "the server with process id %d ended during the run", (int)process->pid);
    add_process(usage, process->role, (uint64_t)km_clock_us(clock), pages * (uint64_t)sysconf(_SC_PAGESIZE));
    if (process->role == KM_SERVER_COORDINATOR)
        km_thread_usage_add(&usage->threads, process->pid);
    return KM_SUCCESS;
}

static KM_RESULT read_reports(km_testbed *testbed, km_resource_usage *usage) {
    KM_AUTO(km_arena) arena = {0};
    Pb__GetClusterStatusResponse *status = NULL;
    KM_TRY(km_testbed_status(testbed, &arena, &status));
    for (size_t i = 0; i < status->n_coordinators; i++) {
        const Pb__CoordinatorStatus *coordinator = status->coordinators[i];
        usage->dispatched += (double)coordinator->dispatched;
        usage->queue_wait_us += (double)coordinator->queue_wait_us;
        if (testbed->remote)
            add_process(usage, KM_SERVER_COORDINATOR, coordinator->cpu_us, coordinator->resident_bytes);
    }
    for (size_t i = 0; testbed->remote && i < status->n_workers; i++)
        add_process(usage, KM_SERVER_WORKER, status->workers[i]->cpu_us, status->workers[i]->resident_bytes);
    return KM_SUCCESS;
}

km_status km_resource_usage_read(km_testbed *testbed, km_resource_usage *out) {
    km_resource_usage usage = {0};
    size_t coordinators = km_testbed_count(testbed, KM_SERVER_COORDINATOR);
    if (testbed->remote)
        KM_TRY(km_pause(coordinators > 1 ? PRESENCE_LAG_US : HEARTBEAT_LAG_US));
    for (size_t i = 0; !testbed->remote && i < testbed->process_count; i++)
        KM_TRY(read_local(&testbed->processes[i], &usage));
    km_thread_usage_add(&usage.threads, getpid());
    // Without the wait, only the coordinator that answers has fresh counters.
    if (testbed->remote || (testbed->dir && coordinators == 1))
        KM_TRY(read_reports(testbed, &usage));
    *out = usage;
    return KM_SUCCESS;
}
