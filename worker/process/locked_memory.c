#include "worker/process/locked_memory.h"

#include <sys/mman.h>

#include "common/base/memory.h"
#include "common/system/cgroup.h"
#include "common/system/file.h"

// The limit counts address space, not resident pages, and each of nng's threads reserves a stack.
#define NEEDED_LIMIT_BYTES KM_MIB(2048)

void *km_locked_alloc(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        km_panic("out of memory");
    // If either is refused, so is km_lock_all_memory, and the worker reports that.
    (void)madvise(memory, size, MADV_DONTDUMP);
    (void)mlock(memory, size);
    return memory;
}

void km_locked_free(void *memory, size_t size) {
    km_wipe(memory, size);
    munmap(memory, size);
}

// Asking the kernel covers the limit, CAP_IPC_LOCK and user namespaces alike. No page is touched.
static bool limit_allows(size_t size) {
    void *probe = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_LOCKED, -1, 0);
    return probe != MAP_FAILED && munmap(probe, size) == 0;
}

km_status km_lock_all_memory(void) {
#ifdef KM_SANITIZED
    return km_fail(KM_PRECONDITION, "this build has a sanitizer, which makes mlockall do nothing");
#endif
    if (!limit_allows(NEEDED_LIMIT_BYTES))
        return km_fail(KM_PRECONDITION, "the limit on locked memory is under 2 GiB of address space");
    if (mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) != 0)
        return km_fail(KM_PRECONDITION, "cannot lock memory: %m");
    return KM_SUCCESS;
}

// The file has a heading, and then a line for each swap area.
static bool machine_has_no_swap(void) {
    KM_AUTO(km_buffer) text = {0};
    if (km_file_read("/proc/swaps", KM_KIB(64), &text).code != KM_OK)
        return false;
    km_span areas = km_buffer_span(&text);
    km_span heading = km_span_split(&areas, '\n');
    return heading.len > 0 && areas.len == 0;
}

const char *km_why_never_swapped(void) {
    if (km_cgroup_forbids_swap(KM_OWN_CGROUPS))
        return "its control group may not use swap";
    return machine_has_no_swap() ? "the machine has no swap" : NULL;
}
