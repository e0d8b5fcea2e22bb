#include "client/pkcs11/state/session_table.h"

#include <stdlib.h>

#include "client/pkcs11/state/module.h"

typedef struct {
    CK_SESSION_HANDLE handle;
    bool read_write;
    km_ck_progress *operations[KM_CK_OPERATION_KINDS];
    UT_hash_handle hh;
} session;

static session *sessions;
static CK_SESSION_HANDLE last_handle;
static CK_ULONG read_write_count;

static session *find(CK_SESSION_HANDLE handle) {
    session *found = NULL;
    HASH_FIND(hh, sessions, &handle, sizeof handle, found);
    return found;
}

static void destroy(session *closed) {
    HASH_DEL(sessions, closed);
    read_write_count -= closed->read_write;
    for (size_t kind = 0; kind < KM_CK_OPERATION_KINDS; kind++)
        if (closed->operations[kind])
            closed->operations[kind]->free(closed->operations[kind]);
    free(closed);
}

CK_RV km_ck_session_open(bool read_write, CK_SESSION_HANDLE *out) {
    KM_CK_LOCK();
    if (HASH_COUNT(sessions) >= KM_CK_MAX_SESSIONS)
        return CKR_SESSION_COUNT;
    session *opened = malloc(sizeof *opened);
    if (!opened)
        return CKR_HOST_MEMORY;

    *opened = (session){.handle = ++last_handle, .read_write = read_write};
    HASH_ADD(hh, sessions, handle, sizeof opened->handle, opened);
    if (!opened->hh.tbl) {
        free(opened);
        return CKR_HOST_MEMORY;
    }
    read_write_count += read_write;
    *out = opened->handle;
    return CKR_OK;
}

CK_RV km_ck_session_close(CK_SESSION_HANDLE handle) {
    KM_CK_LOCK();
    session *found = find(handle);
    if (!found)
        return CKR_SESSION_HANDLE_INVALID;
    destroy(found);
    return CKR_OK;
}

void km_ck_sessions_close_all(void) {
    KM_CK_LOCK();
    session *each = NULL, *next = NULL;
    HASH_ITER(hh, sessions, each, next) {
        destroy(each); // NOLINT(clang-analyzer-unix.Malloc): the analyzer loses track of uthash's head.
    }
}

CK_RV km_ck_session_find(CK_SESSION_HANDLE handle, bool *read_write) {
    KM_CK_LOCK();
    const session *found = find(handle);
    if (!found)
        return CKR_SESSION_HANDLE_INVALID;
    *read_write = found->read_write;
    return CKR_OK;
}

km_ck_session_counts km_ck_sessions_count(void) {
    KM_CK_LOCK();
    return (km_ck_session_counts){.all = HASH_COUNT(sessions), .read_write = read_write_count};
}

bool km_ck_sessions_are_open(void) {
    return sessions != NULL;
}

static KM_CK_RESULT check_idle(const session *found, km_ck_operation_kind kind) {
    if (!found)
        return CKR_SESSION_CLOSED;
    return found->operations[kind] ? CKR_OPERATION_ACTIVE : CKR_OK;
}

CK_RV km_ck_session_check_idle(CK_SESSION_HANDLE handle, km_ck_operation_kind kind) {
    KM_CK_LOCK();
    return check_idle(find(handle), kind);
}

CK_RV km_ck_session_put(CK_SESSION_HANDLE handle, km_ck_operation_kind kind, km_ck_progress *progress) {
    KM_CK_LOCK();
    session *found = find(handle);
    CK_RV result = check_idle(found, kind);
    if (result == CKR_OK)
        found->operations[kind] = progress;
    else
        progress->free(progress);
    return result;
}

CK_RV km_ck_session_take(CK_SESSION_HANDLE handle, km_ck_operation_kind kind, km_ck_progress **out) {
    KM_CK_LOCK();
    session *found = find(handle);
    if (!found)
        return CKR_SESSION_CLOSED;
    if (!found->operations[kind])
        return CKR_OPERATION_NOT_INITIALIZED;
    *out = found->operations[kind];
    found->operations[kind] = NULL;
    return CKR_OK;
}
