#include "worker/process/openssl_heap.h"

#include <malloc.h>
#include <openssl/crypto.h>

#include "common/base/memory.h"

#define UNUSED_PLACE __attribute__((unused)) const char *file, __attribute__((unused)) int line

static void *allocate(size_t size, UNUSED_PLACE) {
    return size > 0 ? malloc(size) : NULL;
}

static void release(void *memory, UNUSED_PLACE) {
    if (memory)
        km_wipe(memory, malloc_usable_size(memory));
    free(memory);
}

static void *reallocate(void *memory, size_t size, const char *file, int line) {
    void *moved = allocate(size, file, line);
    if (moved && memory)
        memcpy(moved, memory, KM_MIN(size, malloc_usable_size(memory)));
    if (moved || size == 0)
        release(memory, file, line);
    return moved;
}

km_status km_openssl_wipe_on_free(void) {
    if (!CRYPTO_set_mem_functions(allocate, reallocate, release))
        return km_fail(KM_PRECONDITION, "OpenSSL was in use before the worker started");
    return KM_SUCCESS;
}
