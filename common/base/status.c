#include "common/base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <openssl/err.h>

#include "common/base/fallible.h"
#include "common/base/log_queue.h"
#include "common/base/utf8.h"

km_status km_status_format(km_code code, const char *format, ...) {
    km_status status = {.code = code};
    va_list args;
    va_start(args, format);
    vsnprintf(status.message, sizeof status.message, format, args);
    va_end(args);
    km_utf8_make_printable(status.message);
    return status;
}

km_status km_status_openssl(const char *what) {
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    km_status status = km_fail(KM_INTERNAL, "OpenSSL could not %s: %s", what, reason ? reason : "no reason given");
    ERR_clear_error();
    return status;
}

const char *km_code_name(km_code code) {
    static const char *const names[] = {
        "OK",        "CANCELLED",       "UNKNOWN",           "INVALID_ARGUMENT",   "DEADLINE_EXCEEDED",
        "NOT_FOUND", "ALREADY_EXISTS",  "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
        "ABORTED",   "OUT_OF_RANGE",    "UNIMPLEMENTED",     "INTERNAL",           "UNAVAILABLE",
        "DATA_LOSS", "UNAUTHENTICATED",
    };
    return (size_t)code < KM_COUNT(names) ? names[code] : names[KM_UNKNOWN];
}

// Where a panic on this thread goes while km_catch_panic runs, and what it said.
static KM_THREAD_LOCAL jmp_buf *catcher;
static KM_THREAD_LOCAL const char *caught;

jmp_buf *km_redirect_panics(jmp_buf *target) {
    jmp_buf *outer = catcher;
    catcher = target;
    return outer;
}

km_status km_catch_panic(km_catchable *work, void *context) {
    jmp_buf here, *outer = catcher;
    if (setjmp(here) != 0) {
        catcher = outer;
        return km_fail(KM_BUSY, KM_LOCAL_FAILURE "%s", caught);
    }
    catcher = &here;
    km_status status = work(context);
    catcher = outer;
    return status;
}

void km_panic(const char *why) {
    if (catcher) {
        caught = why;
        longjmp(*catcher, 1);
    }

    char line[256];
    snprintf(line, sizeof line, "keymill: stopping at once: %.200s\n", why);
    km_log_queue_flush(); // This makes room for the line, if the log is read at all.
    km_log_queue_add(km_span_of(line));
    km_log_queue_flush();
    abort();
}
