// What a sanitized build has to do for its checks to work. In other builds these do nothing.
#pragma once

#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define KM_HAS_LEAK_CHECKER 1
#include <sanitizer/lsan_interface.h>
#else
#define KM_HAS_LEAK_CHECKER 0
#endif

#ifdef KM_SANITIZED
#include <sanitizer/common_interface_defs.h>
#endif

// The check is otherwise an exit handler, which _exit skips.
static inline void km_sanitizer_check_leaks(void) {
#if KM_HAS_LEAK_CHECKER
    __lsan_do_leak_check();
#endif
}

// The file that the option log_path names is otherwise made at the first report, which a sandbox forbids by then.
static inline void km_sanitizer_open_report_file(void) {
#ifdef KM_SANITIZED
    __sanitizer_get_report_path();
#endif
}
