#include "coordinator/control/keys/key_response.h"

#include "coordinator/control/context/commit.h"
#include "store/certificate_chains.h"
#include "store/keys.h"

static const ProtobufCFieldDescriptor *omit_versions_field(const km_method *method) {
    return protobuf_c_message_descriptor_get_field_by_name(method->request, "omit_versions");
}

bool km_is_key_change(const km_method *method) {
    return omit_versions_field(method) != NULL;
}

static bool omits_versions(const km_method *method, const void *request) {
    return *(const protobuf_c_boolean *)((const char *)request + omit_versions_field(method)->offset);
}

// Field 1 is the key's name in a request, and the key in a response.
static void *first_field(const void *message) {
    const ProtobufCMessageDescriptor *type = ((const ProtobufCMessage *)message)->descriptor;
    return *(void *const *)((const char *)message + type->fields[0].offset);
}

// A client drops omit_versions when its retry reaches a coordinator of release 1.0.0. That is still the same change, so
// the field must not count when a retry is compared with the first attempt.
static km_span encode_without_omit_versions(km_handler_context *context, const void *request) {
    size_t size = context->method->request->sizeof_message;
    char *copy = memcpy(km_arena_alloc(context->arena, 1, size), request, size);
    memset(copy + omit_versions_field(context->method)->offset, 0, sizeof(protobuf_c_boolean));
    KM_AUTO(km_buffer) encoded = {0};
    km_pack(copy, &encoded);
    return km_arena_copy(context->arena, km_buffer_span(&encoded));
}

// `before` is the key of that name as it was before the change, or NULL. What it has is not read a second time.
static KM_RESULT list_versions(km_handler_context *context, const Pb__Key *before, Pb__Key *key) {
    bool reusable =
        before && strcmp(before->id, key->id) == 0 && before->min_available_version <= key->min_available_version;
    // An import may have given one of them its private key.
    for (size_t i = 0; reusable && i < before->n_versions; i++)
        reusable = !before->versions[i]->public_only;
    size_t known = reusable ? before->n_versions : 0;
    uint32_t first_unknown = KM_MAX(reusable ? before->latest_version + 1 : 1, key->min_available_version);
    km_version_list added = {0};
    if (first_unknown <= key->latest_version)
        KM_TRY(km_store_read_versions(context->store, key, first_unknown, context->arena, &added));

    key->versions = KM_ARENA_NEW(context->arena, Pb__KeyVersion *, known + added.count);
    key->n_versions = 0;
    for (size_t i = 0; i < known + added.count; i++) {
        Pb__KeyVersion *version = i < known ? before->versions[i] : added.versions[i - known];
        if (version->number >= key->min_available_version && version->number <= key->latest_version)
            key->versions[key->n_versions++] = version;
    }
    return km_store_load_certificate_chains(context->store, key, NULL, context->arena);
}

km_status km_run_key_change(km_handler_context *context, const void *request, void *response) {
    if (omits_versions(context->method, request)) {
        context->request = encode_without_omit_versions(context, request);
        KM_TRY(km_run_once(context, request, response));
        ((Pb__Key *)first_field(response))->n_versions = 0; // Release 1.0.0 kept them in its replies.
        return KM_SUCCESS;
    }

    // The versions are read first, so that a key with damaged versions is refused before anything has changed.
    km_stored_key before = {0};
    km_status read =
        km_store_read_key(context->store, context->namespace, first_field(request), context->arena, &before);
    if (read.code != KM_NOT_FOUND)
        KM_TRY(read);

    KM_TRY(km_run_once(context, request, response));
    km_status listed = list_versions(context, read.code == KM_OK ? before.key : NULL, first_field(response));
    if (listed.code != KM_OK)
        return km_fail(listed.code, "the change was made, but its versions cannot be listed: %s", listed.message);
    return KM_SUCCESS;
}
