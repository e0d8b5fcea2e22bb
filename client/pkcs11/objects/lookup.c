#include "client/pkcs11/objects/lookup.h"

#include "client/pkcs11/objects/der_parts.h"
#include "client/pkcs11/objects/key_objects.h"
#include "client/pkcs11/objects/object_table.h"
#include "client/pkcs11/objects/stored_attributes.h"
#include "common/base/clock.h"
#include "common/base/name.h"
#include "common/base/utf8.h"
#include "common/formats/encoding.h"

enum { KEYS_PER_PAGE = 1000 };

km_ck_lookup km_ck_lookup_begin(km_ck_call *call) {
    return (km_ck_lookup){.call = call, .asked_us = km_now_us()};
}

static KM_RESULT add(km_ck_lookup *lookup, const Pb__Key *key) {
    if (!km_ck_patterns_match(&lookup->call->settings->keys, key->name))
        return KM_SUCCESS;
    if (lookup->count == KM_CK_MAX_OBJECTS)
        return km_fail(KM_INTERNAL, "there are over %d keys; show fewer with the setting 'keys'", KM_CK_MAX_OBJECTS);

    if (lookup->count == lookup->capacity) {
        lookup->capacity = KM_MAX(2 * lookup->capacity, 8);
        const Pb__Key **larger = KM_ARENA_NEW(&lookup->call->arena, const Pb__Key *, lookup->capacity);
        for (size_t i = 0; i < lookup->count; i++)
            larger[i] = lookup->keys[i];
        lookup->keys = larger;
    }
    lookup->keys[lookup->count++] = key;
    return KM_SUCCESS;
}

// A denial is logged, since it is the likeliest reason why an application finds no key.
static bool is_hidden(const km_ck_lookup *lookup, const km_status *status) {
    if (status->code == KM_DENIED)
        km_ck_log(lookup->call, "%s", status->message);
    return status->code == KM_DENIED || status->code == KM_NOT_FOUND;
}

// ---- Some keys

km_status km_ck_lookup_name(km_ck_lookup *lookup, km_span name) {
    if (!km_name_valid(name))
        return KM_SUCCESS;
    const char *text = km_arena_text(&lookup->call->arena, name);
    if (!km_ck_patterns_match(&lookup->call->settings->keys, text))
        return KM_SUCCESS;
    for (size_t i = 0; i < lookup->count; i++)
        if (strcmp(lookup->keys[i]->name, text) == 0)
            return KM_SUCCESS;

    const Pb__Key *key = NULL;
    km_status status = km_ck_describe_key(lookup->call, text, &key);
    if (status.code != KM_OK)
        return is_hidden(lookup, &status) ? KM_SUCCESS : status;
    return add(lookup, key);
}

static KM_RESULT add_by_attribute(km_ck_lookup *lookup, Pb__Attribute *attribute) {
    Pb__SearchKeysRequest request = PB__SEARCH_KEYS_REQUEST__INIT;
    request.attributes = &attribute;
    request.n_attributes = 1;
    request.limit = KM_CK_MAX_KEYS_PER_LOOKUP;
    Pb__SearchKeysResponse *response = NULL;
    km_status status = km_ck_rpc(lookup->call, KM_METHOD_SEARCH_KEYS, &request, &response);
    if (status.code != KM_OK)
        return is_hidden(lookup, &status) ? KM_SUCCESS : status;
    if (response->more)
        return km_fail(KM_INTERNAL, "over %d keys have the same %s", KM_CK_MAX_KEYS_PER_LOOKUP, attribute->name);

    for (size_t i = 0; i < response->n_keys; i++)
        KM_TRY(km_ck_lookup_name(lookup, km_span_of(response->keys[i])));
    return KM_SUCCESS;
}

static KM_RESULT add_by_stored(km_ck_lookup *lookup, const char *name, km_span text) {
    return add_by_attribute(lookup, km_ck_stored_attribute(name, text, &lookup->call->arena));
}

km_status km_ck_lookup_label(km_ck_lookup *lookup, km_span label, CK_OBJECT_CLASS object_class) {
    if (label.len == 0 || label.len > KM_CK_MAX_LABEL_BYTES || !km_utf8_valid(label))
        return KM_SUCCESS;
    KM_TRY(km_ck_lookup_name(lookup, label));
    KM_TRY(km_ck_lookup_name(lookup, km_ck_key_of_version_label(label)));

    KM_TRY(add_by_stored(lookup, KM_CK_STORED_LABEL, label));
    if (object_class == CKO_PUBLIC_KEY || object_class == CK_UNAVAILABLE_INFORMATION)
        KM_TRY(add_by_stored(lookup, KM_CK_STORED_PUBLIC_LABEL, label));

    km_arena *arena = &lookup->call->arena;
    Pb__Attribute *kmip_name = km_attribute_new(arena, KM_TAG_NAME, NULL);
    km_attribute_add_bytes(arena, kmip_name, KM_TAG_NAME_VALUE, KM_TTLV_TEXT, label);
    return add_by_attribute(lookup, kmip_name);
}

km_status km_ck_lookup_id(km_ck_lookup *lookup, km_span id) {
    if (id.len == 0 || id.len > KM_CK_MAX_ID_BYTES)
        return KM_SUCCESS;
    size_t place = lookup->count;
    KM_TRY(km_ck_lookup_name(lookup, km_ck_key_of_version_label(id)));
    if (lookup->count > place)
        KM_TRY(km_ck_lookup_name(lookup, km_ck_linked_key(lookup->keys[place], KM_KMIP_LINK_TYPE_PUBLIC_KEY_LINK)));
    return add_by_stored(lookup, KM_CK_STORED_ID, km_span_of(km_hex_text(id, &lookup->call->arena)));
}

// ---- All keys

static KM_RESULT add_by_prefix(km_ck_lookup *lookup, km_span prefix) {
    Pb__ListKeysRequest request = PB__LIST_KEYS_REQUEST__INIT;
    request.prefix = km_arena_text(&lookup->call->arena, prefix);
    request.page_size = KEYS_PER_PAGE;
    request.with_versions = true;
    do {
        Pb__ListKeysResponse *response = NULL;
        km_status status = km_ck_rpc(lookup->call, KM_METHOD_LIST_KEYS, &request, &response);
        if (status.code != KM_OK)
            return is_hidden(lookup, &status) ? KM_SUCCESS : status;
        for (size_t i = 0; i < response->n_keys; i++)
            KM_TRY(add(lookup, response->keys[i]));
        request.page_token = response->next_page_token;
    } while (*request.page_token);
    return KM_SUCCESS;
}

static km_span prefix_of(const char *pattern) {
    km_span rest = km_span_of(pattern);
    return km_span_split(&rest, '*');
}

// Whether the listing for another pattern has all the keys of this one. Of two with the same prefix, the first is
// listed.
static bool is_covered(const km_ck_patterns *patterns, size_t place) {
    km_span own = prefix_of(patterns->items[place]);
    for (size_t i = 0; i < patterns->count; i++) {
        km_span other = prefix_of(patterns->items[i]);
        bool includes = strchr(patterns->items[i], '*') && other.len <= own.len &&
                        km_span_equal(other, (km_span){own.data, other.len});
        if (includes && (other.len < own.len || i < place))
            return true;
    }
    return false;
}

km_status km_ck_lookup_all(km_ck_lookup *lookup) {
    const km_ck_patterns *patterns = &lookup->call->settings->keys;
    for (size_t i = 0; i < patterns->count; i++) {
        if (!strchr(patterns->items[i], '*'))
            KM_TRY(km_ck_lookup_name(lookup, km_span_of(patterns->items[i])));
        else if (!is_covered(patterns, i))
            KM_TRY(add_by_prefix(lookup, prefix_of(patterns->items[i])));
    }
    lookup->has_all_certificates = true;
    return KM_SUCCESS;
}

// ---- Certificates keep a key's label on their version

typedef struct {
    km_span key_name, public_key;
    uint32_t version;
} certified;

typedef struct {
    certified *items;
    size_t count;
} certified_list;

static KM_RESULT add_certificates_of_rotated_keys(km_ck_lookup *lookup) {
    for (size_t i = 0; i < lookup->count && !lookup->has_all_certificates; i++)
        if (lookup->keys[i]->n_versions > 1 && *lookup->keys[i]->versions[0]->public_key_pem)
            KM_TRY(add_by_stored(lookup, KM_CK_STORED_CERTIFIED_KEY, km_span_of(lookup->keys[i]->name)));
    return KM_SUCCESS;
}

static certified_list list_certified(const km_ck_lookup *lookup) {
    km_arena *arena = &lookup->call->arena;
    certified_list list = {.items = KM_ARENA_NEW(arena, certified, lookup->count)};
    for (size_t i = 0; i < lookup->count; i++) {
        const Pb__Key *key = lookup->keys[i];
        if (strcmp(key->type, KM_CERTIFICATE_KEY_TYPE) != 0 || key->state != PB__KEY_STATE__KEY_STATE_ENABLED)
            continue;
        km_ck_stored stored = km_ck_stored_read(key, arena);
        km_ck_certificate_parts parts;
        certified *next = &list.items[list.count];
        if (km_ck_version_label_parse(stored.id, &next->key_name, &next->version) &&
            km_span_equal(next->key_name, stored.certified_key) &&
            km_ck_certificate_split(km_ck_key_certificate(key, arena), &parts)) {
            next->public_key = parts.public_key;
            list.count++;
        }
    }
    return list;
}

// The public keys are compared because a certificate may have outlived an earlier key of the same name.
static uint32_t newest_certified_version(const Pb__Key *key, certified_list list, km_arena *arena) {
    uint32_t newest = 0;
    for (size_t i = 0; i < list.count && key->n_versions > 1; i++) {
        const certified *each = &list.items[i];
        for (size_t v = 0; v < key->n_versions && km_span_is(each->key_name, key->name); v++)
            if (key->versions[v]->number == each->version &&
                km_span_equal(km_ck_version_public_key(key->versions[v], arena), each->public_key))
                newest = KM_MAX(newest, each->version);
    }
    return newest;
}

// ---- Finishing

static KM_CK_RESULT put_objects(const km_ck_lookup *lookup, const Pb__Key *key, certified_list certificates) {
    bool is_certificate = strcmp(key->type, KM_CERTIFICATE_KEY_TYPE) == 0;
    if (!is_certificate && !km_ck_patterns_match(&lookup->call->settings->types, key->type))
        return CKR_OK;

    KM_AUTO(km_arena) arena = {0};
    km_ck_drafts drafts = km_ck_key_objects(key, newest_certified_version(key, certificates, &arena), &arena);
    for (size_t i = 0; i < drafts.count; i++) {
        CK_OBJECT_HANDLE handle = CK_INVALID_HANDLE;
        if (!(drafts.items[i].flags & KM_CK_SESSION_KEY))
            KM_CK_TRY(km_ck_object_table_put(&drafts.items[i], lookup->asked_us, &handle));
    }
    return CKR_OK;
}

CK_RV km_ck_lookup_finish(km_ck_lookup *lookup) {
    KM_CK_TRY(km_ck_result(lookup->call, add_certificates_of_rotated_keys(lookup)));
    certified_list certificates = list_certified(lookup);
    for (size_t i = 0; i < lookup->count; i++)
        KM_CK_TRY(put_objects(lookup, lookup->keys[i], certificates));
    return CKR_OK;
}

CK_RV km_ck_lookup_key_of(km_ck_call *call, const km_ck_object *object, const Pb__Key **out) {
    KM_CK_TRY(km_ck_result(call, km_ck_describe_key(call, km_ck_key_name(object), out)));
    if (!km_ck_object_is_of_key(object, (*out)->id))
        return km_ck_fail(call, CKR_OBJECT_HANDLE_INVALID, "the key '%s' was deleted, and another has its name now",
                          km_ck_key_name(object));
    return CKR_OK;
}
