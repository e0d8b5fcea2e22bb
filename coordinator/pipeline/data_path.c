#include "coordinator/pipeline/data_path.h"

#include "common/base/clock.h"
#include "common/base/name.h"
#include "common/crypto/envelope.h"
#include "coordinator/pipeline/authorize.h"
#include "coordinator/pipeline/finish.h"
#include "coordinator/pipeline/object_checks.h"
#include "coordinator/pipeline/state.h"

// Rough figures that only size frames.
enum { CALL_COST_NS = 400, BYTES_PER_COST_NS = 2, DERIVATION_COST_NS = 3000, OUTCOME_BYTES = 96 };
// What a call costs a worker on top of that when its key is not the one that the caller used last.
enum { OTHER_KEY_COST_NS = 800 };

static const km_operation *operation_of(const km_call *call) {
    return &call->method->operation;
}

static void estimate(km_call *call, const km_data_request *request) {
    const km_operation *operation = operation_of(call);
    const km_cached_key *key = call->key;
    km_job *job = &call->job;

    job->cost_ns += CALL_COST_NS + (uint32_t)(job->request.len + request->size_bytes) / BYTES_PER_COST_NS;
    job->reply_bytes = OUTCOME_BYTES + request->size_bytes;
    if (operation->response_size == KM_RESPONSE_LIKE_INPUT)
        job->reply_bytes += (uint32_t)request->input.len;
    job->cost_class = KM_COST_SYMMETRIC;

    km_feature feature = key && key->feature ? key->feature : km_feature_of_request(request);
    job->capability = km_capability_of(key ? key->type : NULL, feature ? feature : job->operation);

    if (key && key->derived)
        job->cost_ns += DERIVATION_COST_NS;
    if (key && operation->pair_cost != KM_PAIR_UNUSED && key->type->is_asymmetric) {
        job->cost_class = KM_COST_ASYMMETRIC;
        unsigned cost_us = operation->pair_cost == KM_PAIR_PRIVATE ? key->type->private_us : key->type->public_us;
        job->cost_ns += 1000 * cost_us;
        job->reply_bytes += key->type->max_signature_bytes + key->type->kem_ciphertext_bytes + key->type->key_bytes;
    }
}

static void dispatch(km_call *call) {
    km_pipeline *pipeline = call->pipeline;
    int64_t left_us = call->job.deadline_us - pipeline->loop->now_us;
    int64_t max_wait_us = call->in_batch ? left_us : KM_MIN(left_us / 2, pipeline->max_queue_wait_us);
    km_pool *pool = call->key ? call->key->pool : pipeline->software;
    km_status status = km_pool_submit(pool, (uintptr_t)call->account, &call->job, max_wait_us);
    if (status.code != KM_OK)
        km_call_fail(call, status);
}

static void count_nonce_and_dispatch(km_call *call) {
    km_job_version *wrapped = operation_of(call)->consumes.field ? call->job.target_version : call->job.version;
    km_cached_version *version = KM_CONTAINER(wrapped, km_cached_version, wrapped);
    if (!version->lease)
        version->lease = km_lease_hold(call->pipeline->key_builder.leases, version->id);
    // An empty lease keeps the job, and resumes it once it has been renewed.
    if (km_lease_take(version->lease, &call->job))
        dispatch(call);
}

void km_data_path_resume_with_lease(km_job *job) {
    count_nonce_and_dispatch(km_call_of(job));
}

// An ECDSA signature does not depend on which hash made the digest, so Vault's clients need not name it. Any hash of
// the digest's size will do.
static uint32_t hash_for_digest(const km_key_type *type, const km_data_request *request) {
    if (!request->prehashed || request->hash || (type->takes & (KM_TAKES_HASH | KM_TAKES_PADDING)) != KM_TAKES_HASH ||
        request->input.len == km_hash_type_by_id(0)->digest_bytes)
        return request->hash;
    for (size_t i = 0; i < km_hash_type_count; i++)
        if (!km_hash_types[i].import_only && km_hash_types[i].digest_bytes == request->input.len)
            return km_hash_types[i].id;
    return request->hash;
}

// OpenBao's clients send a hash with ML-DSA too, which has no use for one.
static uint32_t hash_as_vault_reads_it(const km_call *call, const km_data_request *request) {
    const km_key_type *type = call->key->type;
    bool is_signature = operation_of(call)->key_use == KM_USE_SIGN;
    if (is_signature && (type->takes & KM_TAKES_MU) && !request->prehashed)
        return PB__HASH_ALGORITHM__HASH_ALGORITHM_UNSPECIFIED;
    return hash_for_digest(type, request);
}

// The worker reads the request's bytes, so they must change with it. The call owns the copy until it is finished.
static void rewrite_request(km_call *call, const km_data_request *request) {
    km_buffer rewritten = {0};
    km_data_request_encode(request, &rewritten);
    call->rewritten_request = rewritten.data;
    call->job.request = km_buffer_span(&rewritten);
}

static void drop_what_vault_ignores(km_call *call, km_data_request *request) {
    const km_cached_key *key = call->key;
    bool stray_context = !key->derived && request->context.len > 0;
    bool stray_padding =
        !(key->type->takes & KM_TAKES_PADDING) && (request->padding || request->salt || request->salt_bytes);
    uint32_t hash = hash_as_vault_reads_it(call, request);
    if (!stray_context && !stray_padding && hash == request->hash)
        return;

    request->hash = hash;
    if (stray_context)
        request->context = (km_span){0};
    if (stray_padding) {
        request->padding = 0;
        request->salt = 0;
        request->salt_bytes = 0;
    }
    rewrite_request(call, request);
}

static KM_RESULT check_use(const km_cached_key *key, const km_operation *operation, const km_data_request *request) {
    if (!key->enabled)
        return km_fail(KM_PRECONDITION, "the key '%.*s' is disabled; 'kmsctl key enable' enables it",
                       KM_SHOW(key->name));
    if (!(key->type->uses & operation->key_use))
        return km_fail(KM_INVALID, "the key '%.*s' is of type %s, which cannot %s", KM_SHOW(key->name), key->type->name,
                       operation->verb);
    if (key->derived && (operation->fields & KM_FIELD(CONTEXT)) && request->context.len == 0)
        return km_fail(KM_INVALID, "the key '%.*s' is derived, so the call needs a context", KM_SHOW(key->name));
    if (!key->derived && request->context.len > 0)
        return km_fail(KM_INVALID, "the key '%.*s' is not derived, so it takes no context", KM_SHOW(key->name));
    return KM_SUCCESS;
}

// All but one of a version's calls in a second stop at the comparison.
static void note_use(const km_call *call, km_cached_version *version) {
    const km_pipeline *pipeline = call->pipeline;
    int64_t now_us = pipeline->loop->now_us;
    if (now_us < version->use_noted_until_us)
        return;
    version->use_noted_until_us = now_us + KM_US_PER_SECOND;
    km_key_uses_note(pipeline->key_uses, call->key->id, version->number,
                     km_watcher_database_time(pipeline->watcher, now_us));
}

// On entry call->key_version is the one that the envelope names, if there is one.
static KM_RESULT resolve_versions(km_call *call, const km_data_request *request) {
    const km_operation *operation = operation_of(call);
    km_cached_version *version = NULL;
    if (operation->consumes.field) {
        if (!call->key_version)
            call->key_version = request->key_version ?: call->key->primary->number;
        KM_TRY(km_cached_key_version_to_consume(call->key, call->key_version, &version));
        note_use(call, version);
        call->job.version = &version->wrapped;
    }

    if (operation->produces) {
        KM_TRY(km_cached_key_version_to_produce(call->key, request->key_version, &version));
        note_use(call, version);
        call->key_version = version->number;
        if (operation->consumes.field)
            call->job.target_version = &version->wrapped;
        else
            call->job.version = &version->wrapped;
    }
    return KM_SUCCESS;
}

static km_span id_in_cache(const km_call *call, km_cached_key_id *room) {
    return km_cached_key_id_of(km_caller_namespace(call->caller, call->principal), call->key_name, room);
}

static void look_up_key(km_call *call) {
    km_cached_key_id room;
    km_status status =
        km_cache_look_up(call->pipeline->keys, id_in_cache(call, &room), (uintptr_t)call->account, &call->job);
    if (status.code != KM_OK)
        km_call_fail(call, status);
}

// The mechanism was checked before the job left, so a worker refuses nothing but the data.
static void finish_decryption(km_job *job, const km_status *status, km_span response) {
    if (status->code == KM_INVALID)
        km_call_of(job)->object_fault = KM_OBJECT_FAULT_DECRYPTION;
    km_call_finish(job, status, response);
}

static KM_RESULT check_key(km_call *call, const km_data_request *request) {
    const km_cached_key *key = call->key;
    const km_operation *operation = operation_of(call);
    km_status status = check_use(key, operation, request);
    if (status.code == KM_OK)
        return key->object ? km_object_checks_use(call) : KM_SUCCESS;

    call->key_unfit = !key->enabled || !(key->type->uses & operation->key_use);
    if (key->object)
        call->object_fault = key->enabled ? KM_OBJECT_FAULT_MECHANISM : KM_OBJECT_FAULT_STATE;
    return status;
}

static KM_RESULT check_object_operation(km_call *call, km_data_request *request, km_resolved_mechanism *mechanism) {
    if (!call->key->object)
        return km_key_missing(call->key_name);
    KM_TRY(check_key(call, request));

    bool supplied = request->mechanism.len == 0;
    if (supplied)
        KM_TRY(km_object_checks_supply_mechanism(call, request));
    KM_TRY(km_object_checks_mechanism(call, request, mechanism));
    if (supplied && request->mechanism.len > 0)
        rewrite_request(call, request);
    return KM_SUCCESS;
}

// A job whose capability no worker has may go to any, even one of release 1.0.0. So such a job keeps the capability of
// all objects, and a worker that knows them says what it lacks.
static void require_feature(km_call *call, km_feature feature) {
    km_capability capability = km_capability_of(call->key->type, feature);
    if (feature && km_pool_knows(call->key->pool, capability))
        call->job.capability = capability;
}

static void run_object_operation(km_call *call, km_data_request *request) {
    km_resolved_mechanism mechanism = {0};
    km_status status = check_object_operation(call, request, &mechanism);
    if (status.code != KM_OK) {
        if (status.code == KM_DENIED)
            km_call_deny(call, status);
        else
            km_call_fail(call, status);
        return;
    }

    km_cached_version *version = call->key->primary;
    note_use(call, version);
    call->key_version = version->number;
    call->job.version = &version->wrapped;
    if (operation_of(call)->consumes.field == KM_REQUEST_INPUT)
        call->job.finished = finish_decryption;

    estimate(call, request);
    require_feature(call, km_feature_of_mechanism(&mechanism));
    if (mechanism.draws_nonce && !mechanism.cbc)
        count_nonce_and_dispatch(call);
    else
        dispatch(call);
}

// The worker resolves the mechanism again. A job that no worker has announced is refused here, because one of release
// 1.0.0 could not say what it lacks.
static __attribute__((noinline, cold)) KM_RESULT check_oaep(const km_call *call, const km_data_request *request) {
    const km_cached_key *key = call->key;
    if (key->object)
        return km_fail(KM_INVALID, "the key '%.*s' is an object, so only %sWithObject takes a mechanism for it",
                       KM_SHOW(key->name), call->method->name);
    km_resolved_mechanism mechanism;
    KM_TRY(km_mechanism_resolve_oaep(key->type, operation_of(call), request, &mechanism));
    if (km_pool_knows(key->pool, km_capability_of(key->type, KM_FEATURE_OAEP)) || !km_pool_describe(key->pool).usable)
        return KM_SUCCESS;
    return km_fail(KM_UNSUPPORTED, "no worker of this key takes a mechanism for OAEP: those of release 1.0.0 do not, "
                                   "and nor do Cryptech cards or a PKCS#11 token without CKM_RSA_PKCS_OAEP");
}

static void run_native_operation(km_call *call, km_data_request *request) {
    if (call->lenient)
        drop_what_vault_ignores(call, request);
    bool chooses_oaep = km_request_chooses_oaep(operation_of(call), request);
    km_status status = check_key(call, request);
    if (status.code == KM_OK && chooses_oaep)
        status = check_oaep(call, request);
    if (status.code == KM_OK)
        status = resolve_versions(call, request);
    if (status.code != KM_OK) {
        km_call_fail(call, status);
        return;
    }

    estimate(call, request);
    if (chooses_oaep)
        call->job.capability = km_capability_of(call->key->type, KM_FEATURE_OAEP);
    if (operation_of(call)->counts_nonce && call->key->type->nonce_bytes > 0)
        count_nonce_and_dispatch(call);
    else
        dispatch(call);
}

static void continue_with_key(km_call *call, km_cached_key *key, km_data_request *request, bool fresh) {
    // The call names a version that the cache does not have. Another coordinator may have rotated the key a moment ago.
    if (!fresh && KM_MAX(call->key_version, request->key_version) > km_cached_key_latest_version(key)) {
        look_up_key(call);
        return;
    }

    if (call->key_id && memcmp(call->key_id, key->id, KM_ID_BYTES) != 0) {
        km_call_fail(call, km_key_replaced(key->name));
        return;
    }

    call->key = key;
    call->job.used_when_finished = &key->cached.references;
    km_cached_hold(&key->cached);
    key->cached.used = true;

    if (km_operation_is_on_objects(operation_of(call)))
        run_object_operation(call, request);
    else
        run_native_operation(call, request);
}

void km_data_path_resume_with_key(km_job *job, const km_status *status, km_cached *value, bool fresh) {
    km_call *call = km_call_of(job);
    if (!value && status->code == KM_CACHED_OBJECT_DESTROYED) {
        call->object_fault = KM_OBJECT_FAULT_DESTROYED;
        km_call_fail(call, km_status_as(KM_NOT_FOUND, *status));
        return;
    }
    if (!value) {
        km_call_fail(call, *status);
        return;
    }

    // A call that waits does not keep its decoded request, which would make every call larger.
    km_data_request request;
    km_status decoded = km_data_request_decode(call->method->id, call->request, &request);
    if (decoded.code == KM_OK)
        continue_with_key(call, KM_CONTAINER(value, km_cached_key, cached), &request, fresh);
    else
        km_call_fail(call, decoded);
}

static km_method_id grant_for(const km_call *call, const km_data_request *request) {
    return request->wrapped_only ? KM_WRAPPED_DATA_KEY : call->method->id;
}

// The key that the caller was last allowed to use in this very way, if nothing has changed since.
static km_cached_key *remembered_key(const km_call *call, const km_data_request *request) {
    const km_caller *caller = call->caller;
    bool same = caller->key && !caller->key->cached.stale && caller->principal == call->principal &&
                caller->allowed_on_key == grant_for(call, request) && km_span_equal(caller->key->name, request->key);
    return same ? caller->key : NULL;
}

// Sets *key only if the caller remembers it.
static KM_RESULT authorize(km_call *call, const km_data_request *request, km_cached_key **key) {
    if (!operation_of(call)->key_use)
        return km_authorize(call, call->method->id);

    *key = remembered_key(call, request);
    if (*key) {
        call->key_name = request->key;
        return KM_SUCCESS;
    }

    KM_TRY(km_name_check(request->key, "key"));
    call->key_name = request->key;
    return km_authorize(call, grant_for(call, request));
}

static KM_RESULT prepare(km_call *call, km_data_request *request, km_cached_key **key) {
    const km_operation *operation = operation_of(call);
    call->key_version = 0;
    KM_TRY(km_data_request_decode(call->method->id, call->request, request));
    KM_TRY(authorize(call, request, key));
    if (call->pipeline->usage_log)
        KM_TRY(km_usage_log_admit(call->pipeline->usage_log));
    if (!km_data_request_has_envelope(operation, request))
        return KM_SUCCESS;
    if (request->key_version && !operation->produces)
        return km_fail(KM_INVALID, "the %s names its own version, so key_version goes only with raw",
                       operation->consumes.name);

    km_span envelope = operation->consumes.field == KM_REQUEST_SIGNATURE ? request->signature : request->input;
    km_span body;
    return km_envelope_open(envelope, operation->consumes.name, &call->key_version, &body);
}

static void continue_after_cache(km_call *call, km_cached *cached, km_data_request *request) {
    if (!cached) {
        look_up_key(call);
        return;
    }
    km_cached_key *key = KM_CONTAINER(cached, km_cached_key, cached);
    if (call->caller->principal == call->principal)
        km_caller_remember_key(call->caller, key, grant_for(call, request));
    continue_with_key(call, key, request, false);
}

// The keys that are found here need no reference yet: keys leave the cache only in other callbacks of the loop.
void km_data_path_find_keys(km_pipeline *pipeline) {
    size_t count = pipeline->key_lookups.count;
    if (count == 0)
        return;

    // The batch is copied, because a call that fails may have its front submit more.
    km_key_lookup_batch key_lookups;
    km_cached_key_id rooms[KM_CACHE_MANY];
    km_span ids[KM_CACHE_MANY];
    km_cached *found[KM_CACHE_MANY];
    for (size_t i = 0; i < count; i++) {
        key_lookups.calls[i] = pipeline->key_lookups.calls[i];
        key_lookups.requests[i] = pipeline->key_lookups.requests[i];
        ids[i] = id_in_cache(key_lookups.calls[i], &rooms[i]);
    }
    pipeline->key_lookups.count = 0;

    km_cache_get_many(pipeline->keys, ids, count, found);
    for (size_t i = 0; i < count; i++)
        if (found[i])
            km_prefetch(KM_CONTAINER(found[i], km_cached_key, cached)->primary->lease, 2 * sizeof(uint64_t));
    for (size_t i = 0; i < count; i++)
        continue_after_cache(key_lookups.calls[i], found[i], &key_lookups.requests[i]);
}

static void add_to_key_lookups(km_call *call, const km_data_request *request) {
    km_key_lookup_batch *key_lookups = &call->pipeline->key_lookups;
    call->job.cost_ns = OTHER_KEY_COST_NS;
    key_lookups->calls[key_lookups->count] = call;
    key_lookups->requests[key_lookups->count] = *request;
    key_lookups->count++;
    if (key_lookups->count == KM_CACHE_MANY)
        km_data_path_find_keys(call->pipeline);
}

void km_data_path_enter(km_call *call) {
    km_data_request request;
    km_cached_key *key = NULL;
    km_status status = prepare(call, &request, &key);
    if (status.code == KM_DENIED) {
        km_call_deny(call, status);
    } else if (status.code != KM_OK) {
        km_call_fail(call, status);
    } else if (key) {
        continue_with_key(call, key, &request, false);
    } else if (operation_of(call)->key_use) {
        add_to_key_lookups(call, &request);
    } else {
        estimate(call, &request);
        dispatch(call);
    }
}
