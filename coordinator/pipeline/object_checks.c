#include "coordinator/pipeline/object_checks.h"

#include "coordinator/pipeline/authorize.h"
#include "coordinator/pipeline/state.h"

static __attribute__((cold)) KM_RESULT refuse_use(km_call *call, int64_t now) {
    KM_AUTO(km_arena) arena = {0};
    call->key_unfit = true;
    return km_object_use_check(&call->key->object->use, call->method->operation.usage_mask, now,
                               km_arena_text(&arena, call->key->name), &call->object_fault);
}

km_status km_object_checks_use(km_call *call) {
    const km_cached_key *key = call->key;
    const km_operation *operation = &call->method->operation;
    int64_t now = km_watcher_database_time(call->pipeline->watcher, call->pipeline->loop->now_us);
    if (km_object_use_fault(&key->object->use, operation->usage_mask, now) != KM_OBJECT_FAULT_NONE)
        return refuse_use(call, now);

    if (key->object->public_only && operation->pair_cost == KM_PAIR_PRIVATE) {
        call->key_unfit = true;
        call->object_fault = KM_OBJECT_FAULT_USAGE_MASK;
        return km_fail(KM_PRECONDITION, "the object '%.*s' is a public key, so it cannot %s", KM_SHOW(key->name),
                       operation->verb);
    }
    return KM_SUCCESS;
}

km_status km_object_checks_supply_mechanism(km_call *call, km_data_request *request) {
    const km_cached_object *object = call->key->object;
    if (object->refusal.len > 0) {
        call->object_fault = KM_OBJECT_FAULT_MECHANISM;
        return km_fail(KM_INVALID,
                       "the request names no mechanism, and the object's CryptographicParameters give none: %.*s",
                       KM_SHOW(object->refusal));
    }
    bool is_hmac = call->method->operation.key_use == KM_USE_OBJECT_HMAC;
    request->mechanism = is_hmac ? object->hmac_mechanism : object->mechanism;
    return KM_SUCCESS;
}

static KM_RESULT authorize_mechanism(km_call *call, km_method_id grant) {
    km_status status = km_authorize(call, grant);
    if (status.code != KM_OK)
        call->object_fault = KM_OBJECT_FAULT_MECHANISM_DENIED;
    return status;
}

km_status km_object_checks_mechanism(km_call *call, const km_data_request *request, km_resolved_mechanism *out) {
    KM_TRY(km_mechanism_resolve(call->key->type, &call->method->operation, request, out, &call->object_fault));
    if (out->cbc)
        KM_TRY(authorize_mechanism(call, KM_AES_CBC));
    return out->takes_nonce ? authorize_mechanism(call, KM_AES_NONCE) : KM_SUCCESS;
}
