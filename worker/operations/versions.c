// The tasks that make a key version, give it out, or destroy it.
#include "worker/operations/versions.h"

#include "common/base/clock.h"
#include "common/crypto/import_wrap.h"
#include "common/crypto/key_der.h"
#include "worker/keyring/cluster_key.h"
#include "worker/keys/material.h"

// An import of a history returns after this long with the versions that it has, so that other tasks get their turn.
#define IMPORT_TURN_US (250 * KM_US_PER_MS)

// All that can be refused is refused first, so that a refusal leaves no key behind in an HSM.
km_status km_new_version_check(const km_worker_job *job, const Pb__WrappedVersion *version, const km_key_type **type) {
    const km_backend_instance *instance = job->workspace->instance;
    if (!version || version->version_id.len != KM_ID_BYTES || version->key_id.len != KM_ID_BYTES ||
        version->number == 0)
        return km_fail(KM_INVALID, "a new version needs its id, its key's id and a number");
    KM_TRY(km_backend_instance_check_version(instance, version));
    KM_TRY(km_key_type_find(km_span_of(version->type), type));
    KM_TRY(km_backend_instance_check_operation(instance, *type, job->row));
    if (version->exportable && instance->backend->is_hsm)
        return km_fail(KM_INVALID, "a key on a card cannot be exportable");
    if (!version->is_object == (job->operation == PB__TASK__TASK_MAKE_OBJECT))
        return km_fail(KM_INVALID, "an object has only the version that it was created with");
    return km_version_check_flags(version, *type);
}

km_status km_new_version_wrap(km_worker_job *job, const Pb__WrappedVersion *version, const km_key_type *type,
                              const km_material *material, km_arena *arena, Pb__NewVersion **out) {
    KM_AUTO(km_buffer) wrapped = {0};
    KM_TRY(km_keyring_wrap(job->workspace->thread.keyring, version, material, &wrapped));

    Pb__NewVersion *made = km_pb_new(arena, &pb__new_version__descriptor);
    made->wrapped = km_pb_bytes(km_arena_copy(arena, km_buffer_span(&wrapped)));
    made->public_key = km_pb_bytes(km_arena_copy(arena, km_buffer_span(&material->public_key)));
    made->size_bytes = type->max_key_bytes ? (uint32_t)material->key.len : 0;
    *out = made;
    return KM_SUCCESS;
}

km_status km_op_generate(km_worker_job *job) {
    KM_AUTO(km_arena) arena = {0};
    Pb__GenerateTask *task = NULL;
    KM_TRY(km_unpack(&pb__generate_task__descriptor, job->bytes, &arena, &task));
    km_new_key wanted = {.version = task->version, .size_bytes = task->size_bytes, .adopt_object = task->adopt_object};
    KM_TRY(km_new_version_check(job, task->version, &wanted.type));
    if (task->version->public_only)
        return km_fail(KM_INVALID, "a version that is only a public key is imported, not generated");
    if (wanted.size_bytes != 0 && !wanted.type->max_key_bytes)
        return km_fail(KM_INVALID, "only the type hmac takes a size; %s has its own", wanted.type->name);

    KM_AUTO(km_material) material = {0};
    KM_TRY(job->workspace->instance->backend->generate(&job->workspace->thread, &wanted, &material));
    if (job->workspace->instance->backend->is_hsm && wanted.type->is_asymmetric) {
        KM_OPENSSL(EVP_PKEY) public_key = NULL;
        KM_TRY(km_public_key_from_der(km_buffer_span(&material.public_key), &public_key));
        KM_TRY(km_key_type_check(public_key, wanted.type));
    }

    Pb__NewVersion *made = NULL;
    KM_TRY(km_new_version_wrap(job, task->version, wanted.type, &material, &arena, &made));
    km_pack(made, job->out);
    return KM_SUCCESS;
}

// The import key is unwrapped for each import and never cached, so no other job can reach it.
static KM_RESULT open_import_key(km_worker_job *job, km_arena *arena, EVP_PKEY **out) {
    km_span record = {0};
    KM_TRY(km_workspace_record(job->workspace, job->version, &record));
    Pb__WrappedVersion *version = NULL;
    KM_TRY(km_unpack(&pb__wrapped_version__descriptor, record, arena, &version));
    KM_AUTO(km_secret) der = {0};
    KM_TRY(km_cluster_key_unwrap(job->workspace->thread.keyring, KM_IMPORT_KEY, version, &der));
    return km_private_key_from_der(km_secret_span(&der), out);
}

typedef struct {
    km_worker_job *job;
    km_import_unwrapper *unwrapper;
    km_import_check check;
    km_arena *arena;
} import_context;

typedef KM_RESULT unwrap_function(km_import_unwrapper *unwrapper, km_span wrapped, km_buffer *out);

static KM_RESULT read_material(const import_context *run, const Pb__FurtherImport *item, unwrap_function *unwrap,
                               const km_key_type *type, km_material *out) {
    KM_AUTO(km_material) sent = {0};
    if (!item->version->public_only)
        KM_TRY(unwrap(run->unwrapper, km_pb_span(item->wrapped_key), &sent.key));
    if (item->wrapped_hmac_key.len > 0)
        KM_TRY(unwrap(run->unwrapper, km_pb_span(item->wrapped_hmac_key), &sent.hmac_key));

    km_span hmac_key = km_buffer_span(&sent.hmac_key);
    if (item->version->public_only)
        return km_material_import_public(type, km_pb_span(item->public_key), hmac_key, out);
    return km_material_import(type, km_buffer_span(&sent.key), hmac_key, run->check, out);
}

// The HMAC key moves only within one version of one key, and never to where it could be exported if it cannot now.
static KM_RESULT take_over_hmac_key(const import_context *run, const Pb__WrappedVersion *old,
                                    const Pb__WrappedVersion *version, km_material *material) {
    if (!old->public_only || old->number != version->number || !old->exportable != !version->exportable ||
        !km_span_equal(km_pb_span(old->key_id), km_pb_span(version->key_id)))
        return km_fail(KM_INVALID, "only the same version, if it is only a public key, can be given its private key");

    KM_AUTO(km_material) kept = {0};
    KM_TRY(km_keyring_unwrap(run->job->workspace->thread.keyring, old, &kept));
    if (!km_span_equal(km_buffer_span(&kept.public_key), km_buffer_span(&material->public_key)))
        return km_fail(KM_INVALID, "the private key does not belong to the public key of version %u", old->number);
    km_buffer_truncate(&material->hmac_key, 0);
    km_buffer_append(&material->hmac_key, km_buffer_span(&kept.hmac_key));
    return KM_SUCCESS;
}

// `completes` is ImportTask's, and may be NULL.
static KM_RESULT import_version(const import_context *run, const Pb__FurtherImport *item, unwrap_function *unwrap,
                                const Pb__WrappedVersion *completes, Pb__NewVersion **out) {
    const km_key_type *type = NULL;
    KM_TRY(km_new_version_check(run->job, item->version, &type));
    KM_AUTO(km_material) material = {0};
    KM_TRY(read_material(run, item, unwrap, type, &material));
    if (completes)
        KM_TRY(take_over_hmac_key(run, completes, item->version, &material));
    return km_new_version_wrap(run->job, item->version, type, &material, run->arena, out);
}

static KM_RESULT import_further(const import_context *run, const Pb__ImportTask *task, Pb__ImportResult *result) {
    int64_t until_us = km_now_us() + IMPORT_TURN_US;
    result->further = KM_ARENA_NEW(run->arena, Pb__NewVersion *, task->n_further);
    for (size_t i = 0; i < task->n_further && km_now_us() < until_us; i++, result->n_further++) {
        const Pb__FurtherImport *item = task->further[i];
        km_status status = import_version(run, item, km_import_unwrapper_open_next, NULL, &result->further[i]);
        if (status.code != KM_OK)
            return km_fail(status.code, "version %u: %.220s", item->version ? item->version->number : 0,
                           status.message);
    }
    return KM_SUCCESS;
}

km_status km_op_import(km_worker_job *job) {
    KM_AUTO(km_arena) arena = {0};
    Pb__ImportTask *task = NULL;
    KM_TRY(km_unpack(&pb__import_task__descriptor, job->bytes, &arena, &task));
    const km_hash_type *hash = km_hash_type_by_id((uint32_t)task->hash);
    if (!hash)
        return km_fail(KM_INVALID, "the hash of the import's wrapping is not supported");

    KM_OPENSSL(EVP_PKEY) import_key = NULL;
    KM_TRY(open_import_key(job, &arena, &import_key));
    KM_AUTO(km_import_unwrapper) unwrapper = {.import_key = import_key, .hash = hash};
    const import_context run = {.job = job,
                                .unwrapper = &unwrapper,
                                .check = task->n_further > 0 ? KM_IMPORT_CHECK_QUICK : KM_IMPORT_CHECK_FULL,
                                .arena = &arena};

    Pb__FurtherImport first = PB__FURTHER_IMPORT__INIT;
    first.version = task->version;
    first.wrapped_key = task->wrapped_key;
    first.wrapped_hmac_key = task->wrapped_hmac_key;
    first.public_key = task->public_key;
    Pb__NewVersion *made = NULL;
    KM_TRY(import_version(&run, &first, km_import_unwrapper_open, task->completes, &made));

    Pb__ImportResult result = PB__IMPORT_RESULT__INIT;
    result.wrapped = made->wrapped;
    result.public_key = made->public_key;
    result.size_bytes = made->size_bytes;
    KM_TRY(import_further(&run, task, &result));
    km_pack(&result, job->out);
    return KM_SUCCESS;
}

km_status km_op_export(km_worker_job *job) {
    KM_TRY(km_operation_take_key(job, job->version));
    // The wrap authenticates this flag, so neither a coordinator nor the database can turn it on.
    if (!job->key->exportable)
        return km_fail(KM_PRECONDITION, "the key was not made exportable, and that cannot be changed");
    KM_AUTO(km_arena) arena = {0};
    Pb__ExportKeyRequest *request = NULL;
    KM_TRY(km_unpack(&pb__export_key_request__descriptor, job->bytes, &arena, &request));
    if (job->key->public_only && !job->key->is_object && !request->hmac_key)
        return km_unwrapped_key_refuse_public(job->key, "be exported");

    Pb__ExportKeyResponse response = PB__EXPORT_KEY_RESPONSE__INIT;
    response.material = km_pb_bytes(request->hmac_key ? km_unwrapped_key_hmac_key(job->key)
                                                      : km_material_exported(&job->key->material));
    response.key_version = job->key->number;
    response.type = job->key->type->name;
    km_pack(&response, job->out);
    return KM_SUCCESS;
}

km_status km_op_destroy(km_worker_job *job) {
    km_workspace *workspace = job->workspace;
    KM_TRY(km_workspace_key(workspace, job->version, &job->key));
    return workspace->instance->backend->destroy ? workspace->instance->backend->destroy(&workspace->thread, job->key)
                                                 : KM_SUCCESS;
}
