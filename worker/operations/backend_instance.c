#include "worker/operations/backend_instance.h"

#include "common/protocol/method.h"

// The KM_CAN_ bit that a backend needs to use a key in this way.
static unsigned ability_for(unsigned key_use) {
    switch (key_use) {
    case KM_USE_ENCRYPT:
        return KM_CAN_DECRYPT;
    case KM_USE_OAEP:
        return KM_CAN_OAEP;
    case KM_USE_SIGN:
        return KM_CAN_SIGN;
    case KM_USE_HMAC:
        return KM_CAN_HMAC;
    default:
        return 0;
    }
}

static bool type_allows(const km_key_type *type, const km_operation *row) {
    return (type->uses & row->key_use) == row->key_use;
}

static inline bool can_do(const km_backend_instance *instance, const km_key_type *type, const km_operation *row) {
    if (!type_allows(type, row) || (instance->fips && !type->fips_approved))
        return false;
    if (row->software_only && instance->backend->is_hsm)
        return false;

    unsigned abilities = instance->backend->abilities(instance->state, type);
    unsigned needed = ability_for(row->key_use);
    return abilities != 0 && (abilities & needed) == needed;
}

km_status km_backend_instance_check_version(const km_backend_instance *instance, const Pb__WrappedVersion *version) {
    if (strcmp(version->backend, instance->backend->name) != 0 || strcmp(version->group, instance->group) != 0)
        return km_fail(KM_PRECONDITION, "the key is of backend '%.32s' and group '%.64s', which this %s worker is not",
                       version->backend, version->group, instance->backend->name);
    return km_backend_instance_check_feature(instance, km_feature_of_version(version));
}

km_status km_backend_instance_check_feature(const km_backend_instance *instance, km_feature feature) {
    const km_feature_row *row = km_feature_by_id(feature);
    if (row && row->software_only && instance->backend->is_hsm)
        return km_fail(KM_UNSUPPORTED, "the %s backend does not support %s", instance->backend->name, row->description);
    if (row && !row->fips_approved && instance->fips)
        return km_fail(KM_PRECONDITION, "FIPS mode does not support %s", row->description);
    return KM_SUCCESS;
}

km_status km_backend_instance_check_type(const km_backend_instance *instance, const km_key_type *type) {
    if (instance->fips && !type->fips_approved)
        return km_fail(KM_PRECONDITION, "%s is not approved in FIPS mode", type->name);
    if (instance->backend->is_hsm || instance->backend->abilities(instance->state, type) != 0)
        return KM_SUCCESS;
    if (type->needs_openssl)
        return km_fail(KM_UNAVAILABLE, "keys of type %s need OpenSSL %s or later%s, and this worker runs on %.40s",
                       type->name, type->needs_openssl, instance->fips ? ", also for its FIPS provider" : "",
                       OpenSSL_version(OPENSSL_VERSION_STRING));
    return km_fail(KM_PRECONDITION, "keys of type %s need %s, which this worker's %s", type->name, type->algorithm,
                   instance->fips ? "FIPS provider does not approve" : "OpenSSL is configured without");
}

km_status km_backend_instance_check_operation(const km_backend_instance *instance, const km_key_type *type,
                                              const km_operation *row) {
    if (can_do(instance, type, row))
        return KM_SUCCESS;

    KM_TRY(km_backend_instance_check_type(instance, type));
    if (!type_allows(type, row))
        return km_fail(KM_INVALID, "a key of type %s cannot %s", type->name, row->capability);
    const km_backend *backend = instance->backend;
    const char *why = backend->explain_lack && !row->software_only ? backend->explain_lack(instance->state, type) : "";
    return km_fail(KM_UNSUPPORTED, "the %s backend does not support '%s' for keys of type %s%s%s", backend->name,
                   row->capability, type->name, why[0] ? ": " : "", why);
}

static bool has_feature(const km_backend_instance *instance, const km_key_type *type, km_feature feature) {
    const km_feature_row *row = km_feature_by_id(feature);
    if (row->pairs_only && !type->is_asymmetric)
        return false;
    const km_operation use = {.key_use = row->key_use};
    return can_do(instance, type, &use) && km_backend_instance_check_feature(instance, feature).code == KM_OK;
}

static void announce(const km_key_type *type, const char *capability, km_arena *arena, Pb__Hello *hello) {
    hello->capabilities[hello->n_capabilities++] = km_arena_printf(arena, "%s:%s", type->name, capability);
}

void km_backend_instance_list_capabilities(const km_backend_instance *instance, km_arena *arena, Pb__Hello *hello) {
    hello->capabilities = KM_ARENA_NEW(arena, const char *, km_key_type_count *KM_METHOD_ID_LIMIT);
    for (const km_key_type *type = km_key_types; type < km_key_types + km_key_type_count; type++) {
        for (uint32_t id = 0; id < KM_METHOD_ID_LIMIT; id++) {
            const km_operation *row = km_job_row(id);
            if (row && row->capability && can_do(instance, type, row))
                announce(type, row->capability, arena, hello);
        }
        for (uint32_t id = KM_FIRST_FEATURE; id < KM_FEATURE_LIMIT; id++)
            if (has_feature(instance, type, (km_feature)id))
                announce(type, km_feature_by_id(id)->capability, arena, hello);
    }
}
