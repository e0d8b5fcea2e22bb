// The open sessions, and the operations that each has begun. These functions take the module's lock themselves.
#pragma once

#include "client/pkcs11/state/cryptoki.h"

enum { KM_CK_MAX_SESSIONS = 65536 };

// A session can have one operation of each kind in progress.
typedef enum {
    KM_CK_FIND,
    KM_CK_SIGN,
    KM_CK_VERIFY,
    KM_CK_ENCRYPT,
    KM_CK_DECRYPT,
    KM_CK_DIGEST,
    KM_CK_OPERATION_KINDS,
} km_ck_operation_kind;

// The state of an operation in progress starts with this.
typedef struct km_ck_progress {
    void (*free)(struct km_ck_progress *progress);
} km_ck_progress;

typedef struct {
    CK_ULONG all, read_write;
} km_ck_session_counts;

// No handle is ever given twice, so one that has been closed stays invalid.
KM_CK_RESULT km_ck_session_open(bool read_write, CK_SESSION_HANDLE *out);
// Both end the operations of the sessions that they close.
KM_CK_RESULT km_ck_session_close(CK_SESSION_HANDLE handle);
void km_ck_sessions_close_all(void);
KM_CK_RESULT km_ck_session_find(CK_SESSION_HANDLE handle, bool *read_write);
km_ck_session_counts km_ck_sessions_count(void);
// Unlike the others, this one needs the caller to hold the lock.
bool km_ck_sessions_are_open(void);

// CKR_OPERATION_ACTIVE if the session has an operation of that kind.
KM_CK_RESULT km_ck_session_check_idle(CK_SESSION_HANDLE handle, km_ck_operation_kind kind);
// Gives the session an operation, or frees the operation if the session has one already or has been closed.
KM_CK_RESULT km_ck_session_put(CK_SESSION_HANDLE handle, km_ck_operation_kind kind, km_ck_progress *progress);
// Takes it out again, so that a call can work on it with no lock while other threads are free to close the session.
KM_CK_RESULT km_ck_session_take(CK_SESSION_HANDLE handle, km_ck_operation_kind kind, km_ck_progress **out);
