#include "client/pkcs11/objects/search.h"

#include <stdlib.h>

#include "client/pkcs11/objects/attributes.h"
#include "client/pkcs11/objects/lookup.h"
#include "client/pkcs11/objects/object_table.h"
#include "client/pkcs11/objects/template.h"
#include "client/pkcs11/state/login.h"
#include "client/pkcs11/state/module.h"
#include "client/pkcs11/state/session_table.h"
#include "common/base/clock.h"

// Java and NSS search once or twice for each object that they have seen. So a large listing also answers the searches
// for some times as long as it took, which bounds the share of time that listings take. A small one is always made
// anew.
enum { LISTING_REUSE_FACTOR = 10, MOST_KEYS_IN_SMALL_LISTING = 100 };
#define LONGEST_LISTING_REUSE_US (10 * KM_US_PER_SECOND)

// The last listing of all keys, and the module's last change.
typedef struct {
    int64_t asked_us, reusable_until_us, changed_us;
} listing_times;

static listing_times listing;

typedef struct {
    km_ck_progress progress;
    km_ck_handles found;
    size_t given;
} search;

typedef struct {
    km_ck_template template;
    bool has_access;
} query;

void km_ck_search_note_change(void) {
    KM_CK_LOCK();
    listing.changed_us = km_now_us();
}

// ---- Matching

// After a fork, libp11 finds a key again by the ID and the label that it had. The label may have moved to another
// version since, so together with an ID, the key's name stands for every version.
static bool has_other_label(const km_ck_object *object, km_ck_template template, km_span label) {
    if (!km_ck_object_is_in_cluster(object))
        return false;
    bool is_numbered = km_span_equal(object->label, object->version_label);
    return km_span_equal(label, object->version_label) ||
           (is_numbered && km_span_equal(label, object->key_name) && km_ck_template_has(template, CKA_ID));
}

static bool matches(const km_ck_object *object, const void *context) {
    const query *asked = context;
    if (!asked->has_access && (object->on_token || km_ck_object_is_private(object)))
        return false;
    for (size_t i = 0; i < asked->template.count; i++) {
        const CK_ATTRIBUTE *wanted = &asked->template.items[i];
        km_span bytes = {wanted->pValue, wanted->ulValueLen};
        if (!km_ck_attribute_matches(object, wanted) &&
            !(wanted->type == CKA_LABEL && has_other_label(object, asked->template, bytes)))
            return false;
    }
    return true;
}

// NSS, for one, keeps searching for classes and attributes of its own.
static bool may_match_token_objects(km_ck_template template) {
    for (size_t i = 0; i < template.count; i++)
        if (!km_ck_attribute_rule_of(template.items[i].type))
            return false;
    CK_OBJECT_CLASS object_class = km_ck_template_number(template, CKA_CLASS, CKO_PUBLIC_KEY);
    bool is_known = object_class == CKO_PUBLIC_KEY || object_class == CKO_PRIVATE_KEY ||
                    object_class == CKO_SECRET_KEY || object_class == CKO_CERTIFICATE;
    return is_known && km_ck_template_boolean(template, CKA_TOKEN, true);
}

static bool names_object(km_ck_template template) {
    return km_ck_template_has(template, CKA_ID) || km_ck_template_has(template, CKA_LABEL);
}

// ---- Asking the cluster

// The times of a listing count only for the login that made it.
static listing_times listing_of_this_login(int64_t login_us) {
    KM_CK_LOCK();
    return listing.asked_us >= login_us ? listing : (listing_times){0};
}

static void note_listing(const km_ck_lookup *lookup) {
    int64_t now_us = km_now_us();
    int64_t reuse_us = KM_MIN(LISTING_REUSE_FACTOR * (now_us - lookup->asked_us), LONGEST_LISTING_REUSE_US);
    KM_CK_LOCK();
    listing.asked_us = KM_MAX(listing.asked_us, lookup->asked_us);
    listing.reusable_until_us = lookup->count > MOST_KEYS_IN_SMALL_LISTING ? now_us + reuse_us : 0;
}

static KM_RESULT look_up(km_ck_lookup *lookup, km_ck_template template) {
    if (km_ck_template_has(template, CKA_ID))
        return km_ck_lookup_id(lookup, km_ck_template_bytes(template, CKA_ID));
    if (km_ck_template_has(template, CKA_LABEL))
        return km_ck_lookup_label(lookup, km_ck_template_bytes(template, CKA_LABEL),
                                  km_ck_template_number(template, CKA_CLASS, CK_UNAVAILABLE_INFORMATION));
    return km_ck_lookup_all(lookup);
}

static KM_CK_RESULT search_table(const query *asked, int64_t since_us, km_ck_handles *found) {
    free(found->items);
    return km_ck_object_table_search(matches, asked, since_us, found);
}

static KM_CK_RESULT find(km_ck_call *call, const query *asked, km_ck_handles *found) {
    int64_t login_us = km_ck_login_changed_us();
    if (!asked->has_access || !may_match_token_objects(asked->template))
        return search_table(asked, login_us, found);

    bool is_direct = names_object(asked->template);
    listing_times last = listing_of_this_login(login_us);
    if (last.changed_us < last.asked_us && km_now_us() < last.reusable_until_us) {
        KM_CK_TRY(search_table(asked, last.asked_us, found));
        if (found->count > 0 || !is_direct)
            return CKR_OK;
    }

    km_ck_lookup lookup = km_ck_lookup_begin(call);
    km_status status = look_up(&lookup, asked->template);
    if (km_code_retryable(status.code) || status.code == KM_DEADLINE) {
        // What has been seen will do, unless it would pass for the whole answer when it is not.
        KM_CK_TRY(search_table(asked, KM_MAX(login_us, last.asked_us), found));
        if (is_direct ? found->count > 0 : last.asked_us > 0)
            return CKR_OK;
    }
    CK_RV result = km_ck_result(call, status);
    if (result != CKR_OK)
        return status.code == KM_INVALID || status.code == KM_PRECONDITION ? CKR_DEVICE_ERROR : result;

    KM_CK_TRY(km_ck_lookup_finish(&lookup));
    if (!is_direct)
        note_listing(&lookup);
    return search_table(asked, lookup.asked_us, found);
}

// ---- The functions

static void free_search(km_ck_progress *progress) {
    search *ended = KM_CONTAINER(progress, search, progress);
    free(ended->found.items);
    free(ended);
}

static void km_ck_handles_free(km_ck_handles *handles) {
    free(handles->items);
}

CK_RV C_FindObjectsInit(CK_SESSION_HANDLE session, CK_ATTRIBUTE *attributes, CK_ULONG count) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    query asked = {.has_access = km_ck_has_access(&call)};
    KM_CK_TRY(km_ck_template_take(attributes, count, &asked.template));
    KM_CK_TRY(km_ck_session_check_idle(session, KM_CK_FIND));

    KM_AUTO(km_ck_handles) found = {0};
    KM_CK_TRY(find(&call, &asked, &found));
    search *begun = malloc(sizeof *begun);
    if (!begun)
        return CKR_HOST_MEMORY;
    *begun = (search){.progress.free = free_search, .found = found};
    found.items = NULL;
    return km_ck_session_put(session, KM_CK_FIND, &begun->progress);
}

CK_RV C_FindObjects(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE *objects, CK_ULONG most, CK_ULONG *count) {
    KM_CK_BEGIN(call);
    KM_CK_TRY(km_ck_call_take_session(&call, session));
    if (!count || !objects)
        return CKR_ARGUMENTS_BAD;
    km_ck_progress *progress = NULL;
    KM_CK_TRY(km_ck_session_take(session, KM_CK_FIND, &progress));

    search *running = KM_CONTAINER(progress, search, progress);
    *count = KM_MIN(most, running->found.count - running->given);
    memcpy(objects, running->found.items + running->given, *count * sizeof *objects);
    running->given += *count;
    return km_ck_session_put(session, KM_CK_FIND, progress);
}

CK_RV C_FindObjectsFinal(CK_SESSION_HANDLE session) {
    KM_CK_BEGIN(call);
    KM_CK_TRY(km_ck_call_take_session(&call, session));
    km_ck_progress *progress = NULL;
    KM_CK_TRY(km_ck_session_take(session, KM_CK_FIND, &progress));
    free_search(progress);
    return CKR_OK;
}
