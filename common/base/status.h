// Making and passing on statuses, and clean-up at the end of a scope.
#pragma once

#include <setjmp.h>

#include <keymill/types.h>

#define KM_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KM_MIN(a, b) ((a) < (b) ? (a) : (b))
#define KM_MAX(a, b) ((a) > (b) ? (a) : (b))
#define KM_KIB(n) ((size_t)(n) << 10)
#define KM_MIB(n) ((size_t)(n) << 20)
#define KM_CONTAINER(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

// For variables that libkeymill uses. In a library from dlopen, a plain __thread variable is allocated when it is first
// used, and libc ends the process if that fails.
#define KM_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#define KM_AUTO(type) __attribute__((cleanup(type##_free))) type
// NOLINTNEXTLINE(bugprone-macro-parentheses): a type cannot stand in parentheses.
#define KM_AUTO_PTR(type) __attribute__((cleanup(type##_free))) type *

// Leaves the rest of the message unset: clearing 252 bytes at every return would slow the hot path.
static inline KM_RESULT km_success(void) {
    km_status status;
    status.code = KM_OK;
    status.message[0] = '\0';
    return status;
}
#define KM_SUCCESS km_success()

#define KM_TRY(call)                                      \
    do {                                                  \
        km_status km_tried_ = (call);                     \
        if (__builtin_expect(km_tried_.code != KM_OK, 0)) \
            return km_tried_;                             \
    } while (0)

KM_RESULT km_status_format(km_code code, const char *format, ...) __attribute__((format(printf, 2, 3), cold));
// Sets the code where static analysis can see it, so that it does not follow a failure as if it were a success.
static inline KM_RESULT km_status_as(km_code code, km_status status) {
    status.code = code;
    return status;
}
// A failure. A message that is too long is cut between characters, and bytes that are not printable UTF-8 become '?'.
#define km_fail(code, ...) km_status_as(code, km_status_format(KM_UNKNOWN, __VA_ARGS__))

// KM_INTERNAL with what failed and OpenSSL's reason. Clears OpenSSL's error queue.
#define km_fail_openssl(what) km_status_as(KM_INTERNAL, km_status_openssl(what))
KM_RESULT km_status_openssl(const char *what) __attribute__((cold));

// Whether the same call may succeed a moment later, or on another server.
static inline bool km_code_retryable(km_code code) {
    return code == KM_BUSY || code == KM_ABORTED || code == KM_UNAVAILABLE;
}

// Ends the process: its own state is corrupt, and going on could lose or leak a key. Never for bad input.
_Noreturn void km_panic(const char *why);

typedef KM_RESULT km_catchable(void *context);
// Runs `work`, and turns a panic in it into KM_BUSY. This is how libkeymill uses encoders and parsers, which panic when
// memory runs out. No clean-up runs on the way out. So `work` must take no lock and open no file, and must allocate
// only in buffers and arenas that the caller owns.
KM_RESULT km_catch_panic(km_catchable *work, void *context);
// The same for a caller that calls setjmp itself: this thread's panics jump to `target`, until the target that this
// returns is put back.
jmp_buf *km_redirect_panics(jmp_buf *target);
