#include "client/pkcs11/state/call.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include <openssl/crypto.h>

#include "client/lib/host_process.h"
#include "client/pkcs11/state/module.h"
#include "client/pkcs11/state/session_table.h"
#include "common/base/utf8.h"

void km_ck_call_begin(km_ck_call *call, const char *function) {
    *call = (km_ck_call){.function = function};
    call->outer_on_panic = km_redirect_panics(&call->on_panic);
    // A thread that was cancelled in the module would leave its locks held.
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &call->cancel_state);
}

CK_RV km_ck_call_take_settings(km_ck_call *call) {
    KM_CK_LOCK();
    if (!km_ck_module.initialized)
        return CKR_CRYPTOKI_NOT_INITIALIZED;
    call->settings = km_ck_settings_hold(km_ck_module.settings);
    return CKR_OK;
}

CK_RV km_ck_call_take_session(km_ck_call *call, CK_SESSION_HANDLE handle) {
    call->session = handle;
    return km_ck_session_find(handle, &call->read_write);
}

CK_RV km_ck_call_use_openssl(km_ck_call *call) {
    if (call->uses_openssl)
        return CKR_OK;
    // OpenSSL may load its configuration now, and with it an engine that calls this module. So no lock is held yet.
    km_status status = km_host_start_openssl();
    if (status.code == KM_OK) {
        call->uses_openssl = km_host_begin_openssl();
        status = call->uses_openssl ? km_host_make_own_library() : KM_HOST_IS_EXITING;
    }
    if (status.code != KM_OK)
        return km_ck_fail(call, status.code == KM_BUSY ? CKR_HOST_MEMORY : CKR_DEVICE_ERROR, "%s", status.message);

    if (!call->host_library)
        call->host_library = km_host_use_own_library();
    return CKR_OK;
}

void km_ck_call_pause_openssl(km_ck_call *call) {
    if (call->uses_openssl)
        km_host_end_openssl();
    call->uses_openssl = false;
}

void km_ck_call_free(km_ck_call *call) {
    if (call->host_library && !call->uses_openssl)
        call->uses_openssl = km_host_begin_openssl();
    if (call->host_library && call->uses_openssl)
        OSSL_LIB_CTX_set0_default(call->host_library);
    km_ck_call_pause_openssl(call);

    km_arena_free(&call->arena);
    km_ck_settings_free(&call->settings);
    km_redirect_panics(call->outer_on_panic);
    pthread_setcancelstate(call->cancel_state, NULL);
}

// The file is opened for each line, so that the module keeps no descriptor that its host might close or reuse.
void km_ck_log(const km_ck_call *call, const char *format, ...) {
    if (!call->settings || !*call->settings->log_file)
        return;
    char cause[512], date[32];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    km_utf8_make_printable(cause);

    time_t now = time(NULL);
    struct tm fields;
    strftime(date, sizeof date, "%FT%TZ", gmtime_r(&now, &fields));
    int fd = open(call->settings->log_file, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600);
    if (fd < 0)
        return;
    dprintf(fd, "%s %s[%d] %s: %s\n", date, program_invocation_short_name, (int)getpid(), call->function, cause);
    close(fd);
}
