#include "worker/process/openssl_heap.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include "tests/support/unit.h"

#define SECRET "a secret in OpenSSL's memory"
// The allocator writes its own pointers over the start of a freed block.
enum { BLOCK_BYTES = 200, OFFSET = 100 };

// By way of the kernel, since the memory is no longer ours.
static bool holds_secret(uintptr_t block) {
    char bytes[sizeof SECRET];
    int fd = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    assert_int_equal(pread(fd, bytes, sizeof bytes, (off_t)(block + OFFSET)), sizeof bytes);
    close(fd);
    return memcmp(bytes, SECRET, sizeof bytes) == 0;
}

TEST(memory_that_is_moved_or_freed_keeps_nothing) {
    assert_ok(km_openssl_wipe_on_free());
    char *block = OPENSSL_zalloc(BLOCK_BYTES);
    memcpy(block + OFFSET, SECRET, sizeof SECRET);
    uintptr_t first = (uintptr_t)block;
    block = OPENSSL_realloc(block, 2 * (size_t)BLOCK_BYTES);
    uintptr_t second = (uintptr_t)block;
    assert_false(holds_secret(first));
    assert_true(holds_secret(second));
    OPENSSL_free(block);
    assert_false(holds_secret(second));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(memory_that_is_moved_or_freed_keeps_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
