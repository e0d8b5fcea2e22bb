// One call of a C_* function: what it holds while it runs, and how it reports a failure.
#pragma once

#include <openssl/types.h>

#include "client/pkcs11/state/cryptoki.h"
#include "client/pkcs11/state/settings.h"

typedef struct {
    const char *function;
    km_ck_settings *settings;
    CK_SESSION_HANDLE session;
    bool read_write; // Of that session.
    km_arena arena;  // It is wiped when the call ends.

    // What the call has changed on the host's thread, and puts back.
    jmp_buf on_panic, *outer_on_panic;
    int cancel_state;
    OSSL_LIB_CTX *host_library;
    bool uses_openssl;
} km_ck_call;

// After a longjmp, a function of the module only returns. So no variable that GCC warns of is read again.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wclobbered"
#endif

// A C_* function starts with one of these, which declares `call`. A panic anywhere below, which is how buffers and
// arenas say that memory has run out, makes the function return CKR_HOST_MEMORY. What the functions in between held by
// KM_AUTO is then lost, which is better than ending the host.
// NOLINTBEGIN(bugprone-macro-parentheses): `call` is a name that is being declared.
#define KM_CK_BEGIN_UNINITIALIZED(call)  \
    KM_AUTO(km_ck_call) call;            \
    km_ck_call_begin(&(call), __func__); \
    if (setjmp((call).on_panic) != 0)    \
    return CKR_HOST_MEMORY
#define KM_CK_BEGIN(call)            \
    KM_CK_BEGIN_UNINITIALIZED(call); \
    KM_CK_TRY(km_ck_call_take_settings(&(call)))
// After this one, the function may use OpenSSL.
#define KM_CK_BEGIN_IN_SESSION(call, handle)             \
    KM_CK_BEGIN(call);                                   \
    KM_CK_TRY(km_ck_call_take_session(&(call), handle)); \
    KM_CK_TRY(km_ck_call_use_openssl(&(call)))
// NOLINTEND(bugprone-macro-parentheses)

void km_ck_call_begin(km_ck_call *call, const char *function);
KM_CK_RESULT km_ck_call_take_settings(km_ck_call *call);
KM_CK_RESULT km_ck_call_take_session(km_ck_call *call, CK_SESSION_HANDLE handle);
// Gives this thread the module's own library context, and keeps forks and exits waiting. It fails once the process is
// exiting.
KM_CK_RESULT km_ck_call_use_openssl(km_ck_call *call);
// Lets forks and exits go on. A call must do this before it calls libkeymill, and then may hold nothing of OpenSSL's
// that it would free on its way out.
void km_ck_call_pause_openssl(km_ck_call *call);
void km_ck_call_free(km_ck_call *call);

// Adds a line to the log file, if there is one.
void km_ck_log(const km_ck_call *call, const char *format, ...) __attribute__((format(printf, 2, 3), cold));
// Logs why the call fails, and gives that result.
#define km_ck_fail(call, result, ...) (km_ck_log(call, __VA_ARGS__), (CK_RV)(result))
