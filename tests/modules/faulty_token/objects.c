// Making and finding keys.
//   busy             no key is made: CKR_FUNCTION_FAILED
//   read-fails-once  the next C_GetAttributeValue gives CKR_FUNCTION_FAILED
//   no-login         no private object can be made
//   no-session-keys  only token objects can be made
//   no-new-keys      the user may make no keys
//   keygen-fails     the same, and the code is CKR_FUNCTION_FAILED
//   keygen-logs-out  the same, and the code is CKR_USER_NOT_LOGGED_IN
//   no-opaque        a pair is made with a 2-byte id in place of its own, and the call then fails
//   reuses-handle    the next C_DestroyObject works but gives CKR_FUNCTION_FAILED, and the handle then names the
//                    object with the label "successor"
//   single-process   searches find only what was there at the start, and what this process has made since
// Each C_GenerateKey that makes a token object adds a byte to the file "stored".
#include <pthread.h>

#include "tests/modules/faulty_token/faulty_token.h"

enum { MAX_VISIBLE = 1024 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // For the next three.
static bool has_view;
static CK_OBJECT_HANDLE visible[MAX_VISIBLE];
static CK_ULONG visible_count;

void forget_view(void) {
    pthread_mutex_lock(&lock);
    has_view = false;
    visible_count = 0;
    pthread_mutex_unlock(&lock);
}

void take_view(CK_SESSION_HANDLE session) {
    pthread_mutex_lock(&lock);
    if (!has_view && is_on("single-process") && real->C_FindObjectsInit(session, NULL, 0) == CKR_OK) {
        real->C_FindObjects(session, visible, MAX_VISIBLE, &visible_count);
        real->C_FindObjectsFinal(session);
        has_view = true;

        // SoftHSM gives its objects new handles once its last session has closed, so one stays open.
        CK_SESSION_INFO info;
        if (real->C_GetSessionInfo(session, &info) == CKR_OK)
            real->C_OpenSession(info.slotID, CKF_SERIAL_SESSION, NULL, NULL, &(CK_SESSION_HANDLE){0});
    }
    pthread_mutex_unlock(&lock);
}

static void show(CK_OBJECT_HANDLE object) {
    pthread_mutex_lock(&lock);
    if (visible_count < MAX_VISIBLE)
        visible[visible_count++] = object;
    pthread_mutex_unlock(&lock);
}

static bool is_visible(CK_OBJECT_HANDLE object) {
    pthread_mutex_lock(&lock);
    bool found = !has_view;
    for (CK_ULONG i = 0; i < visible_count && !found; i++)
        found = visible[i] == object;
    pthread_mutex_unlock(&lock);
    return found;
}

static CK_RV find_objects(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE *found, CK_ULONG room, CK_ULONG *found_count) {
    CK_RV result = CKR_OK;
    CK_ULONG got = 1;
    for (*found_count = 0; *found_count < room && got > 0 && result == CKR_OK;) {
        result = real->C_FindObjects(session, &found[*found_count], 1, &got);
        if (result == CKR_OK && got > 0 && is_visible(found[*found_count]))
            ++*found_count;
    }
    return result;
}

static bool has_flag(const CK_ATTRIBUTE *template, CK_ULONG len, CK_ATTRIBUTE_TYPE type) {
    for (CK_ULONG i = 0; i < len; i++)
        if (template[i].type == type)
            return *(const CK_BBOOL *)template[i].pValue;
    return false;
}

static CK_RV check_template(const CK_ATTRIBUTE *template, CK_ULONG len) {
    if (is_on("busy") || is_on("keygen-fails"))
        return CKR_FUNCTION_FAILED;
    if (is_on("keygen-logs-out"))
        return CKR_USER_NOT_LOGGED_IN;
    if (is_on("no-new-keys"))
        return CKR_ACTION_PROHIBITED;
    if (is_on("no-login") && has_flag(template, len, CKA_PRIVATE))
        return CKR_TEMPLATE_INCONSISTENT;
    return is_on("no-session-keys") && !has_flag(template, len, CKA_TOKEN) ? CKR_ATTRIBUTE_VALUE_INVALID : CKR_OK;
}

static CK_RV generate_key(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_ATTRIBUTE *template, CK_ULONG len,
                          CK_OBJECT_HANDLE *key) {
    CK_RV result = check_template(template, len);
    if (result == CKR_OK)
        result = real->C_GenerateKey(session, mechanism, template, len, key);
    if (result == CKR_OK)
        show(*key);
    if (result == CKR_OK && has_flag(template, len, CKA_TOKEN))
        count("stored");
    return result;
}

static CK_RV generate_pair(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_ATTRIBUTE *public_half,
                           CK_ULONG public_len, CK_ATTRIBUTE *private_half, CK_ULONG private_len,
                           CK_OBJECT_HANDLE *public_key, CK_OBJECT_HANDLE *private_key) {
    CK_RV result = check_template(private_half, private_len);
    if (result == CKR_OK)
        result = real->C_GenerateKeyPair(session, mechanism, public_half, public_len, private_half, private_len,
                                         public_key, private_key);
    if (result != CKR_OK)
        return result;
    show(*public_key);
    show(*private_key);
    if (!is_on("no-opaque"))
        return CKR_OK;

    unsigned short own_id = (unsigned short)*private_key;
    CK_ATTRIBUTE id = {CKA_ID, &own_id, sizeof own_id};
    real->C_SetAttributeValue(session, *public_key, &id, 1);
    real->C_SetAttributeValue(session, *private_key, &id, 1);
    return CKR_FUNCTION_REJECTED;
}

static _Atomic CK_OBJECT_HANDLE reused_handle, successor;

static CK_OBJECT_HANDLE resolve(CK_OBJECT_HANDLE object) {
    return object == reused_handle ? successor : object;
}

static CK_RV destroy_object(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object) {
    CK_RV result = real->C_DestroyObject(session, resolve(object));
    if (!take("reuses-handle"))
        return result;

    char label[] = "successor";
    CK_OBJECT_HANDLE found = 0;
    real->C_FindObjectsInit(session, &(CK_ATTRIBUTE){CKA_LABEL, label, sizeof label - 1}, 1);
    real->C_FindObjects(session, &found, 1, &(CK_ULONG){0});
    real->C_FindObjectsFinal(session);
    successor = found;
    reused_handle = object;
    return CKR_FUNCTION_FAILED;
}

static CK_RV read_attributes(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE *template, CK_ULONG len) {
    if (take("read-fails-once"))
        return CKR_FUNCTION_FAILED;
    return real->C_GetAttributeValue(session, resolve(object), template, len);
}

void add_objects(CK_FUNCTION_LIST *list) {
    list->C_GetAttributeValue = read_attributes;
    list->C_DestroyObject = destroy_object;
    list->C_FindObjects = find_objects;
    list->C_GenerateKey = generate_key;
    list->C_GenerateKeyPair = generate_pair;
}
