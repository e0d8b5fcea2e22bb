#include "client/pkcs11/objects/object_table.h"

#include <stdlib.h>

#include <utlist.h>

#include "client/pkcs11/state/login.h"
#include "client/pkcs11/state/module.h"
#include "common/base/clock.h"

// The object is gone from the cluster, or is no longer shown. It keeps its handle, because a key that was only disabled
// may come back while an application still holds that handle.
#define NOT_REPORTED INT64_MIN

// Each entry is in by_handle, and in one of the other two.
typedef struct entry {
    CK_OBJECT_HANDLE handle;
    const km_ck_object *object;
    km_ck_identity identity;
    int64_t reported_us;
    UT_hash_handle hh, identity_hh;
    struct entry *prev, *next;
} entry;

static entry *by_handle, *token_objects, *session_objects;
static CK_OBJECT_HANDLE last_handle;

// The analyzer loses track of the heads of uthash's tables, and then reports uses of freed entries.
// NOLINTBEGIN(clang-analyzer-unix.Malloc, clang-analyzer-core.NullDereference)

static entry *find(CK_OBJECT_HANDLE handle) {
    entry *found = NULL;
    HASH_FIND(hh, by_handle, &handle, sizeof handle, found);
    return found;
}

static entry *find_identity(const km_ck_identity *identity) {
    entry *found = NULL;
    HASH_FIND(identity_hh, token_objects, identity, sizeof *identity, found);
    return found;
}

// It takes over the reference, if it succeeds.
static KM_CK_RESULT insert(CK_OBJECT_HANDLE handle, const km_ck_object **object, int64_t reported_us) {
    entry *added = malloc(sizeof *added);
    if (!added)
        return CKR_HOST_MEMORY;
    *added = (entry){.handle = handle, .object = *object, .identity = (*object)->identity, .reported_us = reported_us};

    HASH_ADD(hh, by_handle, handle, sizeof handle, added);
    if (added->hh.tbl && added->object->on_token) {
        HASH_ADD(identity_hh, token_objects, identity, sizeof added->identity, added);
        if (!added->identity_hh.tbl) {
            HASH_DELETE(hh, by_handle, added);
            added->hh.tbl = NULL;
        }
    } else if (added->hh.tbl) {
        DL_APPEND(session_objects, added);
    }
    if (!added->hh.tbl) {
        free(added);
        return CKR_HOST_MEMORY;
    }
    *object = NULL;
    return CKR_OK;
}

static void destroy(entry *removed) {
    HASH_DELETE(hh, by_handle, removed);
    if (removed->object->on_token)
        HASH_DELETE(identity_hh, token_objects, removed);
    else
        DL_DELETE(session_objects, removed);
    km_ck_object_free(&removed->object);
    free(removed);
}

static bool make_room(void) {
    entry *each = NULL, *next = NULL;
    if (HASH_COUNT(by_handle) >= KM_CK_MAX_OBJECTS)
        HASH_ITER(hh, by_handle, each, next) {
            if (each->reported_us == NOT_REPORTED)
                destroy(each);
        }
    return HASH_COUNT(by_handle) < KM_CK_MAX_OBJECTS;
}

CK_RV km_ck_object_table_put(const km_ck_object *draft, int64_t asked_us, CK_OBJECT_HANDLE *out) {
    KM_CK_HELD_OBJECT object = km_ck_object_new(draft);
    if (!object)
        return CKR_HOST_MEMORY;

    KM_CK_LOCK();
    entry *known = draft->on_token ? find_identity(&draft->identity) : NULL;
    if (known && known->reported_us <= asked_us) {
        km_ck_object_free(&known->object);
        known->object = km_ck_object_hold(object);
        known->reported_us = asked_us;
    } else if (!known) {
        if (!make_room())
            return CKR_DEVICE_MEMORY;
        KM_CK_TRY(insert(++last_handle, &object, asked_us));
    }
    *out = known ? known->handle : last_handle;
    return CKR_OK;
}

CK_RV km_ck_object_table_replace(CK_OBJECT_HANDLE handle, const km_ck_object *old, const km_ck_object *draft) {
    KM_CK_HELD_OBJECT object = km_ck_object_new(draft);
    if (!object)
        return CKR_HOST_MEMORY;

    KM_CK_LOCK();
    entry *replaced = find(handle);
    if (!replaced)
        return CKR_OBJECT_HANDLE_INVALID;
    if (old && replaced->object != old)
        return CKR_FUNCTION_FAILED;
    KM_CK_TRY(insert(handle, &object, km_now_us()));
    destroy(replaced);
    return CKR_OK;
}

CK_RV km_ck_object_table_get(const km_ck_call *call, CK_OBJECT_HANDLE handle, const km_ck_object **out) {
    bool has_access = km_ck_has_access(call);
    KM_CK_LOCK();
    const entry *found = find(handle);
    if (!found)
        return CKR_OBJECT_HANDLE_INVALID;
    if (!has_access && (found->object->on_token || km_ck_object_is_private(found->object)))
        return CKR_USER_NOT_LOGGED_IN;
    *out = km_ck_object_hold(found->object);
    return CKR_OK;
}

CK_OBJECT_HANDLE km_ck_object_table_find(const km_ck_identity *identity) {
    KM_CK_LOCK();
    const entry *found = find_identity(identity);
    return found ? found->handle : CK_INVALID_HANDLE;
}

// ---- Removing

bool km_ck_object_table_remove(CK_OBJECT_HANDLE handle) {
    KM_CK_LOCK();
    entry *found = find(handle);
    if (!found)
        return false;
    destroy(found);
    return true;
}

// With no test it removes every object.
static void remove_all(km_ck_object_test *test, const void *context) {
    KM_CK_LOCK();
    entry *each = NULL, *next = NULL;
    HASH_ITER(hh, by_handle, each, next) {
        if (!test || test(each->object, context))
            destroy(each);
    }
}

static bool is_token_object_of_key(const km_ck_object *object, const void *key_id) {
    return object->on_token && km_ck_object_is_of_key(object, key_id);
}

static bool is_private_token_object(const km_ck_object *object, const void *unused) {
    (void)unused;
    return object->on_token && km_ck_object_is_private(object);
}

void km_ck_object_table_remove_key(const char *key_id) {
    remove_all(is_token_object_of_key, key_id);
}

void km_ck_object_table_remove_private(void) {
    remove_all(is_private_token_object, NULL);
}

void km_ck_object_table_clear(void) {
    remove_all(NULL, NULL);
}

// ---- Searching

static entry *find_session_object(km_ck_object_test *test, const void *context) {
    entry *each = session_objects;
    while (each && !test(each->object, context))
        each = each->next;
    return each;
}

const km_ck_object *km_ck_object_table_take_session_object(km_ck_object_test *test, const void *context) {
    KM_CK_LOCK();
    entry *found = find_session_object(test, context);
    if (!found)
        return NULL;
    const km_ck_object *object = km_ck_object_hold(found->object);
    destroy(found);
    return object;
}

bool km_ck_object_table_has_session_object(km_ck_object_test *test, const void *context) {
    KM_CK_LOCK();
    return find_session_object(test, context) != NULL;
}

CK_RV km_ck_object_table_search(km_ck_object_test *test, const void *context, int64_t since_us, km_ck_handles *out) {
    KM_CK_LOCK();
    *out = (km_ck_handles){.items = malloc((HASH_COUNT(by_handle) + 1) * sizeof *out->items)};
    if (!out->items)
        return CKR_HOST_MEMORY;

    for (entry *each = by_handle; each; each = each->hh.next) {
        if (each->reported_us == NOT_REPORTED || !test(each->object, context))
            continue;
        if (each->object->on_token && each->reported_us < since_us)
            each->reported_us = NOT_REPORTED;
        else
            out->items[out->count++] = each->handle;
    }
    return CKR_OK;
}

// NOLINTEND(clang-analyzer-unix.Malloc, clang-analyzer-core.NullDereference)
